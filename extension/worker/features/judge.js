import { boundIds } from "../../rules/binding.js";
import { isOpen } from "../../rules/inbox.js";
import { judgeRequest, nextJudgement, verdictOf } from "../../rules/judge.js";
import { runtime } from "../runtime.js";
import { store } from "../store.js";
import { maySpeak, say } from "./delivery.js";
import { compose } from "./wakes.js";

/** @import {Conversation} from "../conversation.js" */

/** Chrome stops a worker whose request goes unanswered for 30 s. */
const TIMEOUT_MS = 25_000;

/**
 * Ask the judge whether the last reply stopped short, and send "continue" if it did.
 * @param {Conversation} conversation
 */
export async function judgeReply(conversation) {
  const { page, chat, view, scope, working } = conversation;
  if (!store.settings.judgeUrl || !conversation.auto || !conversation.can("judge")) return false;
  // While agents work, a reply that stops is waiting for them, and a wake will follow.
  const delegated = runtime.snapshot?.tasks.some(
    (task) => isOpen(task) && boundIds(scope).includes(task.workspace_id),
  );
  if (!page.sawReply || working.length || delegated || !maySpeak(conversation)) return false;
  const text = compose("continueTemplate", conversation);
  const { state, action } = nextJudgement(chat.judge, view, text);
  await conversation.update({ judge: state });
  if (action === "continue") await say(conversation, text, { wanted: () => conversation.auto });
  // Not awaited: a slow judge must not hold back the queue or a wake.
  if (action === "ask" && state) askJudge(conversation, state.replyId).catch(console.error);
  return action === "continue";
}

/**
 * Ask the judge, and store its verdict. A failure counts as "done", and leaves a notice.
 * @param {Conversation} conversation
 * @param {string} replyId
 */
async function askJudge(conversation, replyId) {
  const { url, body } = judgeRequest(store.settings, conversation.view);
  const key = store.judgeKey ? { Authorization: `Bearer ${store.judgeKey}` } : undefined;
  const verdict = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...key },
    body: JSON.stringify(body),
    credentials: "omit",
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  })
    .then(async (response) => (response.ok ? verdictOf(await response.json()) : null))
    .catch(() => null);
  const { judge, notice } = conversation.chat;
  if (judge?.replyId !== replyId) return;
  const remaining = notice === "judge_failed" ? null : notice;
  await conversation.update({
    judge: { ...judge, verdict: verdict ?? "done" },
    notice: verdict ? remaining : "judge_failed",
  });
}
