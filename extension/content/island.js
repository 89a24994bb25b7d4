// Our controls in someone else's page. The shadow root is closed, so the site can't read or restyle them.

import { h } from "../common/dom.js";

const sheets = ["common/theme.css", "content/page.css"].map((path) => {
  const sheet = new CSSStyleSheet();
  void fetch(chrome.runtime.getURL(path)).then(async (response) => sheet.replaceSync(await response.text()));
  return sheet;
});

/**
 * Make an element with a styled shadow root, which is removed when `signal` aborts.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function island(name, signal) {
  const host = h("div", { "data-herdr-mcp": name });
  const body = h("div", { class: name });
  const root = host.attachShadow({ mode: "closed" });
  root.adoptedStyleSheets = sheets;
  root.append(body);
  // The sites move the focus to their composer on any key that reaches them.
  host.addEventListener("keydown", (event) => event.stopPropagation());
  const weak = new WeakRef(host);
  signal.addEventListener("abort", () => weak.deref()?.remove());
  return { host, body };
}
