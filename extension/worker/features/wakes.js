// The messages that carry the workstation's news into a conversation.

import { refusal } from "../../common/channel.js";
import { t } from "../../common/i18n.js";
import { fill } from "../../common/text.js";
import { boundAgents, boundIds, comesFrom, seenIn } from "../../rules/binding.js";
import { isOnScreen, paneResult } from "../../rules/inbox.js";
import { progressIsDue, screensDigest } from "../../rules/progress.js";
import { describeResults, describeRoster, MAX_RESULTS } from "../../rules/wake-text.js";
import { runtime } from "../runtime.js";
import { store } from "../store.js";
import { maySpeak, say } from "./delivery.js";
import { waitingResults } from "./inbox.js";

/** @import {Result} from "../../common/types.js" */
/** @import {TEMPLATES} from "../../common/settings.js" */
/** @import {Conversation} from "../conversation.js" */

/** @param {Conversation} conversation */
const waitingFor = ({ chatKey }) => waitingResults().get(chatKey) ?? [];

/**
 * Fill one of the message templates for a conversation.
 * @param {keyof typeof TEMPLATES} template
 * @param {Conversation} conversation
 * @param {Result[]} [results]
 */
export function compose(template, { chat, scope }, results = []) {
  return fill(store.settings[template] || t(`default.${template}`), {
    results: describeResults(results, workspacesOf(results)),
    roster: describeRoster(boundAgents(scope, runtime.snapshot)),
    ref: chat.ref,
  });
}

/**
 * List the open workspaces whose labels fit these results. One that only has a result's id doesn't.
 * @param {Result[]} results
 */
function workspacesOf(results) {
  const { snapshot } = runtime;
  return (snapshot?.workspaces ?? []).filter(({ workspace_id: id }) => {
    const live = snapshot && seenIn({ id, label: "", boundAt: 0, closed: false }, snapshot);
    return results.every((result) => result.workspaceId !== id || (live && comesFrom(result, live)));
  });
}

/**
 * Add its screen to a result. With no task, the screen is all there is to tell.
 * @param {Result} result
 */
async function withOutput(result) {
  if (result.taskId || !isOnScreen(result, runtime.snapshot)) return result;
  const tail = await runtime.ask("tail", { pane_id: result.paneId });
  return { ...result, output: tail.ok ? tail.text : "" };
}

/**
 * Send the oldest waiting results as one message.
 * @param {Conversation} conversation
 * @param {() => boolean} stillWanted
 */
async function sendResults(conversation, stillWanted) {
  const results = await Promise.all(waitingFor(conversation).slice(0, MAX_RESULTS).map(withOutput));
  const resultIds = results.map(({ id }) => id);
  const wanted = () =>
    stillWanted() && resultIds.every((id) => waitingFor(conversation).some((result) => result.id === id));
  return say(conversation, compose("wakeTemplate", conversation, results), {
    receipt: { resultIds },
    wanted,
  });
}

/**
 * Send a conversation its waiting results, if Auto is on.
 * @param {Conversation} conversation
 */
export async function wake(conversation) {
  if (!conversation.auto || !conversation.place.chatId || !waitingFor(conversation).length) return false;
  if (maySpeak(conversation)) await sendResults(conversation, () => conversation.auto);
  return true;
}

/**
 * Send the working agents' screens, if a report is due and they have changed.
 * @param {Conversation} conversation
 */
export async function reportProgress(conversation) {
  const { chat, chatKey, scope, now, working } = conversation;
  if (!conversation.auto || !conversation.place.chatId || scope?.target !== chatKey) return false;
  const since = working.map((pane) => store.inbox.rounds[pane.terminal_id]?.since ?? now);
  if (!progressIsDue(chat.progress, since, now, store.settings) || !maySpeak(conversation)) return false;
  const results = await Promise.all(
    working.slice(0, MAX_RESULTS).map((pane) => withOutput(paneResult(pane, now))),
  );
  const digest = screensDigest(results.map(({ output }) => output));
  await conversation.update({ progress: { at: now, digest } });
  if (digest === chat.progress.digest) return false;
  await say(conversation, compose("progressTemplate", conversation, results), {
    wanted: () => conversation.auto,
  });
  return true;
}

/**
 * Send what is waiting, or else how the agents stand. This is the HUD's Check Herdr.
 * @param {Conversation} conversation
 */
export function checkHerdr(conversation) {
  if (!runtime.snapshot) return refusal("runtime_unavailable");
  if (waitingFor(conversation).length) return sendResults(conversation, () => true);
  if (!boundIds(conversation.scope).length) return refusal("not_bound");
  return say(conversation, compose("checkTemplate", conversation));
}

/**
 * Send the "continue" message, giving the conversation a ref first if it has none.
 * @param {Conversation} conversation
 */
export async function sendContinue(conversation) {
  await conversation.update({});
  return say(conversation, compose("continueTemplate", conversation));
}
