// A site is on exactly while the user has granted access to it.

import { patternOf, SITES } from "../sites/index.js";

/** @import {Site} from "../sites/index.js" */

const LOADER = "content/loader.js";

/** @type {Set<Site>} */
const granted = new Set();
let syncing = Promise.resolve();

/** @param {Site} site */
export const siteIsOn = (site) => granted.has(site);

/** Bring the registered content scripts in line with the permissions. */
export function syncSites() {
  syncing = syncing.then(sync).catch(console.error);
  return syncing;
}

async function sync() {
  const registered = (await chrome.scripting.getRegisteredContentScripts()).map(({ id }) => id);
  for (const site of SITES) {
    const matches = [patternOf(site)];
    const on = await chrome.permissions.contains({ origins: matches });
    if (on) granted.add(site);
    else granted.delete(site);
    if (!site.optional || on === registered.includes(site.id)) continue;
    if (on) await chrome.scripting.registerContentScripts([{ id: site.id, matches, js: [LOADER] }]);
    else await chrome.scripting.unregisterContentScripts({ ids: [site.id] });
  }
}

/**
 * Start the content script in open tabs, so that those from before the extension was installed, or the site
 * turned on, need no reload.
 */
export async function enterOpenTabs() {
  await syncSites();
  for (const site of granted) {
    for (const { id: tabId } of await chrome.tabs.query({ url: patternOf(site), discarded: false })) {
      if (tabId !== undefined)
        chrome.scripting.executeScript({ target: { tabId }, files: [LOADER] }).catch(() => {});
    }
  }
}
