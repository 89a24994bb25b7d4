// Runs the features whenever anything changes, and once a second while a page or a panel is open.

import { useLanguage } from "../common/i18n.js";
import { conversationAt, conversations } from "./conversation.js";
import { showOnPages } from "./display.js";
import { allowOnce } from "./features/allow-once.js";
import {
  adoptNewConversations,
  followActiveTab,
  followHerdr,
  keepWaitingTabsLoaded,
  touchOpenConversations,
} from "./features/binding.js";
import { runBridge } from "./features/bridge.js";
import { awaitDelivery, followDelivery } from "./features/delivery.js";
import { advanceTransfer, handOffWhenFull, pauseForHandoff } from "./features/handoff.js";
import { acknowledgeShown, observeAgents, reportTurns } from "./features/inbox.js";
import { judgeReply } from "./features/judge.js";
import { sendQueue } from "./features/queue.js";
import { recover, reviveSilentPages } from "./features/recovery.js";
import { reportProgress, wake } from "./features/wakes.js";
import { allPages } from "./pages.js";
import { hasPanels, showOnPanels } from "./panels.js";
import { runtime } from "./runtime.js";
import { store } from "./store.js";

/** @import {Conversation} from "./conversation.js" */

/**
 * The steps that begin each pass. Each makes its first change to the store before it awaits anything, so this
 * is their order.
 */
const UPKEEP = [
  adoptNewConversations,
  touchOpenConversations,
  followActiveTab,
  followHerdr,
  observeAgents,
  acknowledgeShown,
  reportTurns,
  keepWaitingTabsLoaded,
  reviveSilentPages,
];

/**
 * The features, in order of precedence. The first to answer true has the conversation's next turn, or is
 * waiting for it.
 * @type {((conversation: Conversation) => boolean | Promise<boolean>)[]}
 */
const FEATURES = [
  followDelivery,
  allowOnce,
  pauseForHandoff,
  recover,
  awaitDelivery,
  runBridge,
  sendQueue,
  handOffWhenFull,
  wake,
  judgeReply,
  reportProgress,
];

const TICK_MS = 1000;

/** @type {Map<string, {again: boolean}>} */
const running = new Map();
let nudged = false;
let timer = 0;

/** Ask for a pass. Requests in the same tick share one. */
export function nudge() {
  if (nudged) return;
  nudged = true;
  queueMicrotask(() => {
    nudged = false;
    pass();
  });
}

/** Run the upkeep and each conversation's features, redraw, and set the time of the next pass. */
function pass() {
  useLanguage(store.settings.language);
  // The host is registered for another build of this extension: that one acts on the pages.
  const dormant = runtime.reason === "host_forbidden";
  if (!dormant && store.fault !== "storage_too_new") {
    for (const step of UPKEEP) step().catch(console.error);
    for (const { chatKey } of conversations()) {
      if (store.chat(chatKey)) void oneAtATime(chatKey, () => converse(chatKey));
    }
    if (store.transfer) void oneAtATime("transfer", advanceTransfer);
  }
  showOnPages(dormant);
  showOnPanels();
  clearTimeout(timer);
  if (allPages().length || hasPanels() || store.transfer) timer = setTimeout(nudge, untilNextPass());
}

/**
 * Return the milliseconds until the next pass. A reply counts as finished the moment its page has been still
 * for long enough.
 */
function untilNextPass() {
  const settling = conversations().filter(({ phase }) => phase === "settling");
  return Math.min(TICK_MS, ...settling.map(({ view, site, now }) => view.changedAt + site.quietMs - now + 5));
}

/**
 * Offer a conversation to each feature in turn, until one takes it.
 * @param {string} chatKey
 */
async function converse(chatKey) {
  for (const feature of FEATURES) {
    const conversation = conversationAt(chatKey);
    if (!conversation || (await feature(conversation))) return;
  }
}

/**
 * Run `work` unless work with this key is running. A request that arrives while the work runs makes it run
 * once more.
 * @param {string} key
 * @param {() => Promise<void>} work
 */
async function oneAtATime(key, work) {
  const current = running.get(key);
  if (current) {
    current.again = true;
    return;
  }
  const state = { again: true };
  running.set(key, state);
  while (state.again) {
    state.again = false;
    await work().catch(console.error);
  }
  running.delete(key);
}
