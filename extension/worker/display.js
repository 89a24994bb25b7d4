// What each page is told to draw. It learns of its own conversation and of nothing else.

import { useLanguage } from "../common/i18n.js";
import { boundIds } from "../rules/binding.js";
import { awaitedReply } from "../rules/bridge.js";
import { handoffIsDue, tokensIn } from "../rules/handoff.js";
import { isForgotten } from "../rules/queue.js";
import { currentRecovery } from "../rules/recovery.js";
import { conversationIn } from "./conversation.js";
import { autoRefusal } from "./features/binding.js";
import { outgoingState } from "./features/delivery.js";
import { whyNoHandoff } from "./features/handoff.js";
import { waitingResults } from "./features/inbox.js";
import { allPages } from "./pages.js";
import { runtime } from "./runtime.js";
import { store } from "./store.js";

/** @import {Display} from "../common/types.js" */
/** @import {Conversation} from "./conversation.js" */

const PREVIEW_CHARACTERS = 200;

/** @type {string | undefined} */
let badge;

/** @param {Conversation} conversation */
const inTransfer = ({ chatKey, tabId }) =>
  store.transfer?.sourceChat === chatKey || store.transfer?.targetTab === tabId;

/** @param {Conversation} conversation */
function bridgeIsRunning({ chat: { bridge }, phase, view, now }) {
  if (!bridge?.primed || bridge.stopped) return false;
  return phase === "replying" || (!bridge.latest?.answered && Boolean(awaitedReply(bridge, view, now)));
}

/**
 * The one thing that matters most at the moment.
 * @param {Conversation} conversation
 * @param {number} waiting
 * @returns {Display["status"]}
 */
function statusOf(conversation, waiting) {
  const { chat, view, phase, now, auto, working, scope } = conversation;
  const recovery = auto ? currentRecovery(chat.recovery, view, now, store.settings) : null;
  const queued = chat.queue.length > 0;
  if (store.fault) return { tone: "warn", key: `why.${store.fault}` };
  if (phase === "unrecognised") return { tone: "warn", key: "why.unrecognised" };
  if (chat.movedTo) return { tone: "quiet", key: "why.handed_off" };
  if (outgoingState(conversation) === "uncertain") return { tone: "warn", key: "status.uncertain" };
  if (inTransfer(conversation)) {
    const step = store.transfer?.step;
    const held = step === "summary" && view.draft && phase === "settled";
    return { tone: "busy", key: held ? "status.draft" : `status.handoff.${step}` };
  }
  if (recovery?.stopped) return { tone: "warn", key: `status.stopped.${recovery.stopped}` };
  if (recovery)
    return {
      tone: "busy",
      key: view.draft ? "status.draft" : recovery.throttled ? "status.throttled" : "status.recovering",
    };
  if (phase === "broken") return { tone: "warn", key: "status.broken" };
  if (runtime.state === "unavailable") return { tone: "warn", key: "link.unavailable" };
  if (runtime.state !== "live") return { tone: "busy", key: `link.${runtime.state}` };
  if (chat.bridge?.stopped) return { tone: "warn", key: `status.bridge.${chat.bridge.stopped}` };
  const callsWait = phase === "settled" && bridgeIsRunning(conversation);
  if (view.draft && (queued || callsWait || (auto && waiting))) return { tone: "busy", key: "status.draft" };
  if (bridgeIsRunning(conversation)) {
    return { tone: "busy", key: "status.bridge.round", values: { count: (chat.bridge?.rounds ?? 0) + 1 } };
  }
  if (isForgotten(chat.queue, now)) return { tone: "warn", key: "status.oldQueue" };
  if (chat.outgoing) return { tone: "busy", key: "status.sending" };
  if (view.permission) return { tone: "warn", key: "status.permission" };
  if (phase === "replying") return { tone: "busy", key: "status.replying" };
  if (working.length) return { tone: "busy", key: "status.working", values: { count: working.length } };
  if (waiting) return { tone: "good", key: "status.waiting", values: { count: waiting } };
  if (tokensIn(chat) >= store.settings.handoffTokens && !(auto && handoffIsDue(chat, now, store.settings))) {
    return { tone: "warn", key: "status.long" };
  }
  if (chat.bridge) return { tone: "good", key: "status.bridge.on" };
  return boundIds(scope).length
    ? { tone: "good", key: "status.ready" }
    : { tone: "quiet", key: "status.unbound" };
}

/**
 * @param {Conversation} conversation
 * @param {number} waiting
 * @returns {Display}
 */
export function displayOf(conversation, waiting) {
  const { chat, scope } = conversation;
  return {
    language: useLanguage(store.settings.language),
    status: statusOf(conversation, waiting),
    workspaces: chat.movedTo
      ? []
      : (scope?.workspaces ?? []).filter(({ closed }) => !closed).map(({ label, id }) => label || id),
    auto: conversation.auto,
    autoRefusal: autoRefusal(conversation),
    waiting,
    notice: chat.notice,
    uncertain: outgoingState(conversation) === "uncertain",
    handoff: { refusal: whyNoHandoff(conversation), running: inTransfer(conversation) },
    queue: conversation.can("queue") ? chat.queue.map(({ text }) => text.slice(0, PREVIEW_CHARACTERS)) : null,
    bridge: chat.bridge && { needsPrimer: !chat.bridge.primed, running: bridgeIsRunning(conversation) },
  };
}

/** @param {boolean} dormant */
export function showOnPages(dormant) {
  const waiting = waitingResults();
  for (const page of allPages()) {
    const conversation = !dormant && conversationIn(page.tabId);
    page.show(conversation ? displayOf(conversation, waiting.get(conversation.chatKey)?.length ?? 0) : null);
  }
  const total = [...waiting].reduce((sum, [chatKey, results]) => sum + (chatKey ? results.length : 0), 0);
  const text = total ? String(total) : "";
  if (text !== badge) void chrome.action.setBadgeText({ text });
  badge = text;
}
