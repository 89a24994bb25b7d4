// Which tab is in front. Chrome says so; a page's own word on it is not taken.

export const activeTabs = {
  /** @type {Map<number, number | undefined>} */
  byWindow: new Map(),
  /** @type {number | undefined} In the window that had the focus last. */
  foremost: undefined,
};

/** Ask Chrome which tabs are in front, and update `activeTabs`. */
export async function readActiveTabs() {
  const [all, [foremost]] = await Promise.all([
    chrome.tabs.query({ active: true }),
    chrome.tabs.query({ active: true, lastFocusedWindow: true }),
  ]);
  activeTabs.byWindow = new Map(all.map((tab) => [tab.windowId, tab.id]));
  activeTabs.foremost = foremost?.id;
}
