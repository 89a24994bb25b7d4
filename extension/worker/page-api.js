// All that a content script may ask. The conversation is always the sender's own, and nothing here names
// a pane, a path, a workspace or a tool.

import { refusal } from "../common/channel.js";
import { conversationIn } from "./conversation.js";
import { setAuto } from "./features/binding.js";
import { prime, stopBridgeLoop } from "./features/bridge.js";
import { resolveDoubt } from "./features/delivery.js";
import { cancelHandoff, pauseForHandoff, startHandoff } from "./features/handoff.js";
import { addToQueue, clearQueue, retryQueue } from "./features/queue.js";
import { checkHerdr, sendContinue } from "./features/wakes.js";

/** @import {Handlers} from "../common/channel.js" */
/** @import {Conversation} from "./conversation.js" */
/** @import {Page} from "./pages.js" */

const MAX_PAUSE_MS = 5000;

/** @typedef {(conversation: Conversation, params: any) => unknown} Request */

/**
 * Wrap a request so that it is refused during and after a handoff.
 * @param {Request} request
 * @returns {Request}
 */
const unlessHandingOff = (request) => (conversation, params) => {
  if (!pauseForHandoff(conversation)) return request(conversation, params);
  return refusal(conversation.chat.movedTo ? "handed_off" : "transfer_running");
};

/** @type {Record<string, Request>} */
const REQUESTS = {
  auto: (conversation, { on }) => setAuto(conversation, on === true),
  continue: unlessHandingOff(sendContinue),
  check: unlessHandingOff(checkHerdr),
  handoff: startHandoff,
  cancelHandoff,
  queue: (conversation, { text }) => addToQueue(conversation, text),
  retryQueue,
  clearQueue,
  resolve: (conversation, { again }) => resolveDoubt(conversation, again === true),
  dismiss: (conversation) => conversation.update({ notice: null }),
  prime: (conversation, { text }) => prime(conversation, text),
  stopBridge: stopBridgeLoop,
};

/**
 * Make the handlers for one page's requests.
 * @param {Page} page
 * @returns {Handlers}
 */
export function pageApi(page) {
  /** @type {Handlers} */
  const handlers = {
    pause: ({ ms }) => new Promise((resolve) => setTimeout(resolve, Math.min(ms, MAX_PAUSE_MS))),
    openPanel: () => chrome.sidePanel.open({ tabId: page.tabId }),
  };
  for (const [name, request] of Object.entries(REQUESTS)) {
    handlers[name] = (params) => {
      const conversation = conversationIn(page.tabId);
      return conversation ? request(conversation, params) : refusal("unrecognised");
    };
  }
  return handlers;
}
