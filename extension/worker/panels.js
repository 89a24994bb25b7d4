// The Control Center and Options: what they are shown, and what they may ask.

import { Channel, refusal } from "../common/channel.js";
import { DEFAULTS, settingFault } from "../common/settings.js";
import { bind, unbind } from "../rules/binding.js";
import { pinTo } from "../rules/pin.js";
import { conversationIn } from "./conversation.js";
import { displayOf } from "./display.js";
import { setAuto } from "./features/binding.js";
import { setBridge } from "./features/bridge.js";
import { waitingResults } from "./features/inbox.js";
import { runtime } from "./runtime.js";
import { store } from "./store.js";
import { activeTabs } from "./tabs.js";

/** @import {Handlers} from "../common/channel.js" */
/** @import {Conversation} from "./conversation.js" */

/** @typedef {ReturnType<typeof modelFor>} Model */

/** @type {Map<Channel, {windowId?: number, shown?: string}>} */
const panels = new Map();

export const hasPanels = () => panels.size > 0;

/**
 * Describe a conversation for the Control Center.
 * @param {Conversation} conversation
 */
function describePage(conversation) {
  const { site, place, chat, chatKey, scope, tabId } = conversation;
  return {
    tabId,
    chatKey,
    site: site.name,
    kind: `${place.projectId ? "project" : "plain"}.${place.chatId ? "chat" : "new"}`,
    ref: chat.ref,
    continuityId: scope?.continuityId ?? null,
    bound: chat.movedTo ? [] : (scope?.workspaces ?? []),
    bridgeScopes: conversation.can("bridge") ? (chat.bridge?.scopes ?? []) : null,
    display: displayOf(conversation, waitingResults().get(chatKey)?.length ?? 0),
  };
}

/**
 * Gather all that a panel in this window shows.
 * @param {number | undefined} windowId
 */
function modelFor(windowId) {
  const conversation = conversationIn(activeTabs.byWindow.get(windowId ?? -1));
  const { snapshot, state, reason, socket } = runtime;
  return {
    settings: store.settings,
    hasJudgeKey: Boolean(store.judgeKey),
    storageFault: store.fault,
    link: { state, reason, socket },
    snapshot: snapshot && { ...snapshot, tasks: snapshot.tasks.map((task) => ({ ...task, output: "" })) },
    page: conversation ? describePage(conversation) : null,
    pin: store.pin ?? null,
    everBound: store.scopes.some(([, scope]) => scope.workspaces.length || scope.unbound?.length),
  };
}

/** Send each panel its model, if that has changed. */
export function showOnPanels() {
  for (const [channel, panel] of panels) {
    const model = modelFor(panel.windowId);
    const next = JSON.stringify(model);
    if (next !== panel.shown) channel.tell("model", model);
    panel.shown = next;
  }
}

/**
 * Wrap a request that acts on a conversation. The request is for the conversation that the panel showed, not
 * for one that the tab has since moved to.
 * @param {(conversation: Conversation, params: any) => unknown} request
 */
const onPage = (request) => (/** @type {any} */ params) => {
  const conversation = conversationIn(params.tabId);
  return conversation && conversation.chatKey === params.chatKey
    ? request(conversation, params)
    : refusal("changed_meanwhile");
};

/**
 * Check one setting and store it.
 * @param {{name: keyof typeof DEFAULTS, value: unknown}} change
 */
function saveSetting({ name, value }) {
  const fault = settingFault(name, value);
  if (fault) return refusal(fault);
  // A default is not stored, so that a later release's better one applies.
  const chosen = Object.entries({ ...store.chosenSettings, [name]: value });
  const settings = Object.fromEntries(chosen.filter(([key]) => key !== name || value !== DEFAULTS[name]));
  // A key is for the service that it was entered for.
  const elsewhere =
    name === "judgeUrl" && URL.parse(String(value))?.origin !== URL.parse(store.settings.judgeUrl)?.origin;
  return store.write({ settings, ...(elsewhere && store.settings.judgeUrl ? { judgeKey: null } : {}) });
}

/** @type {Handlers} */
const REQUESTS = {
  bind: onPage(async (conversation, { workspaceId, label }) => {
    const { snapshot } = runtime;
    // The label is the one that the user saw, in case Herdr has restarted since.
    const live = snapshot?.workspaces.find(({ workspace_id }) => workspace_id === workspaceId);
    if (!snapshot || !live || live.label !== label) return refusal("changed_meanwhile");
    await conversation.update({ movedTo: null }); // binding again takes a handed-off conversation back into use
    const target = conversation.place.chatId ? { target: conversation.chatKey } : {};
    return conversation.updateScope((scope) => ({
      ...bind(scope, workspaceId, snapshot, conversation.now),
      ...target,
      activeAt: conversation.now,
    }));
  }),
  unbind: onPage((conversation, { workspaceId }) =>
    conversation.updateScope((scope) => unbind(scope, workspaceId)),
  ),
  auto: onPage((conversation, { on }) => setAuto(conversation, on)),
  bridge: onPage((conversation, { scopes }) => setBridge(conversation, scopes)),
  pin({ terminalId }) {
    const pane = runtime.snapshot?.panes.find(({ terminal_id }) => terminal_id === terminalId);
    return pane ? store.write({ pin: pinTo(pane) }) : refusal("changed_meanwhile");
  },
  unpin: () => store.write({ pin: null }),
  act({ terminalId, ...action }) {
    const { pin } = store;
    if (!pin || pin.stale || pin.terminal_id !== terminalId) return refusal("stale_target");
    const { pane_id, terminal_id, agent, session } = pin;
    return runtime.ask("act", { ...action, target: { pane_id, terminal_id, agent, session } });
  },
  refresh() {
    runtime.connect();
    return runtime.ask("refresh");
  },
  setting: saveSetting,
  judgeKey: ({ key }) =>
    /^[!-~]{0,1000}$/.test(key) ? store.write({ judgeKey: key || null }) : refusal("bad_key"),
  ...Object.fromEntries(
    [
      "activity",
      "review",
      "review.diff",
      "review.plan",
      "review.undo",
      "review.stop",
      "review.decide",
      "review.pause",
      "methods",
      "preview",
      "connector.find",
      "connector.decide",
    ].map((operation) => [operation, (/** @type {object} */ params) => runtime.ask(operation, params)]),
  ),
};

/**
 * Accept the port of the Control Center or Options.
 * @param {chrome.runtime.Port} port
 * @param {() => void} onChange
 */
export function admitPanel(port, onChange) {
  const hello = (/** @type {{windowId?: number}} */ { windowId }) => {
    panels.set(channel, { windowId });
    onChange();
  };
  /** @type {Parameters<typeof saveSetting>[0] | null} What is being typed in Options, and not yet saved. */
  let unsaved = null;
  const editing = (/** @type {typeof unsaved} */ change) => {
    unsaved = change;
  };
  const channel = new Channel(port, { ...REQUESTS, hello, editing }, () => {
    panels.delete(channel);
    if (unsaved) Promise.resolve(saveSetting(unsaved)).catch(console.error);
  });
}
