// What each page is told to draw. It learns of its own conversation and of nothing else.

import { useLanguage } from "../common/i18n.js";
import { boundAgents, boundIds } from "../rules/binding.js";
import { awaitedReply } from "../rules/bridge.js";
import { handoffIsDue, tokensIn } from "../rules/handoff.js";
import { isForgotten } from "../rules/queue.js";
import { currentRecovery } from "../rules/recovery.js";
import { conversationIn } from "./conversation.js";
import { autoRefusal } from "./features/binding.js";
import { isInDoubt, outgoingState } from "./features/delivery.js";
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
 * Say what matters most at the moment, and what the user can do about it.
 * @param {Conversation} conversation
 * @param {number} waiting
 * @returns {Display["status"]}
 */
function statusOf(conversation, waiting) {
  return troubleIn(conversation) ?? activityIn(conversation, waiting) ?? restingStatus(conversation);
}

/**
 * Name what holds the conversation up, if anything does.
 * @param {Conversation} conversation
 * @returns {Display["status"] | null}
 */
function troubleIn(conversation) {
  const { chat, view, phase, now, auto } = conversation;
  const recovery = auto ? currentRecovery(chat.recovery, view, now, store.settings) : null;
  if (store.fault) return { tone: "warn", key: `why.${store.fault}` };
  if (phase === "unrecognised") return { tone: "warn", key: "why.unrecognised" };
  if (chat.movedTo) return { tone: "quiet", key: "why.handed_off" };
  if (isInDoubt(conversation)) return { tone: "warn", key: `status.${outgoingState(conversation)}` };
  if (inTransfer(conversation)) {
    const step = store.transfer?.step;
    const held = step === "summary" && view.draft && phase === "settled";
    return { tone: "busy", key: held ? "status.draft" : `status.handoff.${step}` };
  }
  if (recovery?.stopped) return { tone: "warn", key: `status.stopped.${recovery.stopped}` };
  if (recovery && view.draft) return { tone: "busy", key: "status.draft" };
  if (recovery) return { tone: "busy", key: recovery.throttled ? "status.throttled" : "status.recovering" };
  if (phase === "broken") return { tone: "warn", key: "status.broken" };
  if (runtime.state === "unavailable") return { tone: "warn", key: "status.noRuntime" };
  if (runtime.state !== "live") return { tone: "busy", key: `link.${runtime.state}` };
  return chat.bridge?.stopped ? { tone: "warn", key: `status.bridge.${chat.bridge.stopped}` } : null;
}

/**
 * Name what is going on in the conversation, or waits for it, if anything does.
 * @param {Conversation} conversation
 * @param {number} waiting
 * @returns {Display["status"] | null}
 */
function activityIn(conversation, waiting) {
  const { chat, view, phase, now, auto, place } = conversation;
  const callsWait = phase === "settled" && bridgeIsRunning(conversation);
  const wantsToSend = chat.queue.length > 0 || callsWait || (auto && waiting > 0);
  if (view.draft && wantsToSend && !chat.outgoing) return { tone: "busy", key: "status.draft" };
  if (bridgeIsRunning(conversation)) {
    return { tone: "busy", key: "status.bridge.round", values: { count: (chat.bridge?.rounds ?? 0) + 1 } };
  }
  if (isForgotten(chat.queue, now)) return { tone: "warn", key: "status.oldQueue" };
  if (view.permission) return { tone: "warn", key: "status.permission" };
  if (chat.outgoing && !view.streaming) return { tone: "busy", key: "status.sending" };
  if (phase === "replying") return { tone: "busy", key: "status.replying" };
  if (!waiting) return null;
  const key = auto && place.chatId ? "status.waiting" : "status.waitingForClick";
  return { tone: "good", key, values: { count: waiting } };
}

/**
 * Say how an idle conversation stands with Herdr.
 * @param {Conversation} conversation
 * @returns {Display["status"]}
 */
function restingStatus(conversation) {
  const { chat, chatKey, place, now, auto, working, scope } = conversation;
  const bindings = scope?.workspaces ?? [];
  const herdr = runtime.snapshot?.herdr;
  const blocked = boundAgents(scope, runtime.snapshot).filter(({ status }) => status === "blocked");
  if (herdr !== "live" && (bindings.length || !chat.bridge))
    return { tone: "warn", key: `status.herdr.${herdr}` };
  if (bindings.some(({ successor }) => typeof successor === "string"))
    return { tone: "warn", key: "status.doubt" };
  if (working.length) return { tone: "busy", key: "status.working", values: { count: working.length } };
  if (blocked.length) return { tone: "warn", key: "status.blocked", values: { count: blocked.length } };
  if (tokensIn(chat) >= store.settings.handoffTokens && !(auto && handoffIsDue(chat, now, store.settings))) {
    return { tone: "warn", key: "status.long" };
  }
  if (chat.bridge) return { tone: "good", key: "status.bridge.on" };
  if (!bindings.length) return { tone: "quiet", key: "status.unbound" };
  if (!boundIds(scope).length) return { tone: "warn", key: "status.closed" };
  if (!place.chatId) return { tone: "good", key: "status.unbegun" };
  if (scope?.target !== chatKey) return { tone: "quiet", key: "status.elsewhere" };
  return { tone: "good", key: auto ? "status.ready" : "status.readyForClick" };
}

/**
 * Describe what a conversation's page draws.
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
    inDoubt: isInDoubt(conversation) ? (chat.outgoing?.text ?? "").slice(0, PREVIEW_CHARACTERS) : null,
    handoff: { refusal: whyNoHandoff(conversation), running: inTransfer(conversation) },
    queue: conversation.can("queue") ? chat.queue.map(({ text }) => text.slice(0, PREVIEW_CHARACTERS)) : null,
    bridge: chat.bridge && { needsPrimer: !chat.bridge.primed, running: bridgeIsRunning(conversation) },
  };
}

/**
 * Tell each page what to draw, and put the count of waiting results on the toolbar badge.
 * @param {boolean} dormant
 */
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
