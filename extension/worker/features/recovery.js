// Mending a broken turn, and reloading a page that hangs.

import { sighting } from "../../rules/delivery.js";
import { watch, weigh } from "../../rules/recovery.js";
import { revive } from "../../rules/revival.js";
import { conversations } from "../conversation.js";
import { store } from "../store.js";

/** @import {Conversation} from "../conversation.js" */

/**
 * Take the next step in mending a broken turn. A broken turn holds back everything else until it is mended or
 * the user writes again.
 * @param {Conversation} conversation
 */
export async function recover(conversation) {
  if (!conversation.auto || !conversation.can("recovery")) return false;
  const { page, place, view, now } = conversation;
  const watched = watch(conversation.chat.recovery, view, now, store.settings);
  await conversation.update({ recovery: watched.state });
  if (watched.action !== "probe" || !watched.state) return watched.action === "hold";

  const answer = place.chatId ? await page.channel.ask("probe", { chatId: place.chatId }) : null;
  const current = conversation.again();
  if (!current?.auto) return true;
  const evidence = answer?.evidence ?? { kind: "unknown" };
  const { state, action } = weigh(watched.state, evidence, current.view, current.now, store.settings);
  await conversation.update({ recovery: state });
  if (action === "reload") await page.channel.ask("reload", { url: view.url });
  if (action === "resend") await page.channel.ask("retry", { url: view.url });
  return true;
}

/**
 * Reload each page that has stopped answering. This runs beside the other features, since they may be waiting
 * on the very page that hangs.
 */
export async function reviveSilentPages() {
  const { settings } = store;
  for (const conversation of conversations().filter((each) => each.auto && each.can("recovery"))) {
    const { page, view, chat, now, tabId } = conversation;
    if (now - page.heardAt >= settings.probeSeconds * 1000) void page.look();
    if (!page.askedAt || (chat.outgoing && !sighting(chat.outgoing, [conversation]))) continue;
    const { state, action } = revive(chat.revival, view, now - page.askedAt, now, settings);
    if (action === "stop") await conversation.update({ notice: "page_unresponsive" });
    if (action !== "reload") continue;
    await conversation.update({ revival: state });
    await reloadHung(tabId);
  }
}

/**
 * Reload a tab that hangs. A plain reload would wait for the very script that hangs. Discarding the tab ends
 * its process first.
 * @param {number} tabId
 */
async function reloadHung(tabId) {
  if ((await chrome.tabs.get(tabId)).frozen) return; // only asleep: it wakes when the user returns to it
  const discarded = await chrome.tabs.discard(tabId).catch(() => undefined);
  await chrome.tabs.reload(discarded?.id ?? tabId);
}
