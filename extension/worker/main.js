// The service worker. Chrome may stop it at any moment; whatever must outlast that is in the store.

import { nudge } from "./conductor.js";
import { forgetOldRecords } from "./features/binding.js";
import { noticeClosedTab } from "./features/handoff.js";
import { pageApi } from "./page-api.js";
import { admitPage, pageEvents } from "./pages.js";
import { admitPanel } from "./panels.js";
import { runtime } from "./runtime.js";
import { enterOpenTabs, syncSites } from "./site-access.js";
import { store } from "./store.js";
import { readActiveTabs } from "./tabs.js";

const started = Promise.all([store.load(), syncSites(), readActiveTabs()]).then(() => {
  for (const source of [store, runtime, pageEvents]) source.addEventListener("change", nudge);
  return forgetOldRecords().catch(console.error);
});

/** @param {() => Promise<unknown>} work */
const thenNudge = (work) => () => void started.then(work).then(nudge, console.error);

chrome.runtime.onConnect.addListener((port) => {
  // The other end speaks only after `ready`, so nothing is lost while the store loads.
  let closed = false;
  port.onDisconnect.addListener(() => {
    closed = true;
  });
  void started.then(() => {
    if (closed) return;
    if (port.sender?.origin === location.origin) admitPanel(port, nudge);
    else if (!admitPage(port, pageApi)) return port.disconnect();
    port.postMessage({ name: "ready" });
    runtime.connect();
  });
});

chrome.tabs.onActivated.addListener(thenNudge(readActiveTabs));
chrome.tabs.onReplaced.addListener(thenNudge(readActiveTabs));
chrome.windows.onFocusChanged.addListener(thenNudge(readActiveTabs));
chrome.tabs.onRemoved.addListener((tabId) =>
  thenNudge(() => noticeClosedTab(tabId).then(forgetOldRecords))(),
);
chrome.permissions.onAdded.addListener(thenNudge(enterOpenTabs));
chrome.permissions.onRemoved.addListener(thenNudge(syncSites));
chrome.runtime.onInstalled.addListener(thenNudge(enterOpenTabs));

void chrome.sidePanel.setPanelBehavior({ openPanelOnActionClick: true });
void chrome.action.setBadgeBackgroundColor({ color: "#0b7a62" });
