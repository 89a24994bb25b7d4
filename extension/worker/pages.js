// The chat pages that are open. The worker sets the pace of their reports, since a page's own timers
// slow to one a minute in a background tab.

import { Channel } from "../common/channel.js";
import { keysOf } from "../rules/records.js";
import { lastUserTurn } from "../rules/turn.js";
import { siteAt } from "../sites/index.js";
import { siteIsOn } from "./site-access.js";

/** @import {Display, Place, View} from "../common/types.js" */
/** @import {Handlers} from "../common/channel.js" */
/** @import {Site} from "../sites/index.js" */

const LOOK_MS = 150;

/** @typedef {{place: Place, view: View, chatKey: string, scopeKey: string}} Report */

/** @type {Set<Page>} */
const connected = new Set();
export const pageEvents = new EventTarget();

/** The worker's end of one content script: its channel and its latest report. */
export class Page {
  /** @type {Report | null} Null while the page shows something other than a conversation. */
  report = null;
  /** This page saw its conversation's model at work, rather than only loading its history. */
  sawReply = false;
  /** When the look that it has not answered was sent. */
  askedAt = 0;
  heardAt = Date.now();
  #lookTimer = 0;
  #shown = "";

  /**
   * @param {chrome.runtime.Port} port
   * @param {Site} site
   * @param {number} tabId
   * @param {(page: Page) => Handlers} api
   */
  constructor(port, site, tabId, api) {
    this.site = site;
    this.tabId = tabId;
    const changed = (/** @type {{view?: View}} */ { view }) => this.#heard(view);
    this.channel = new Channel(port, { ...api(this), changed }, () => {
      clearTimeout(this.#lookTimer);
      connected.delete(this);
      pageEvents.dispatchEvent(new Event("change"));
    });
  }

  /** Ask the page whether it has changed, which also tells whether it is alive. */
  async look() {
    if (this.askedAt) return;
    this.askedAt = Date.now();
    const answer = await this.channel.ask("look");
    this.askedAt = 0;
    this.heardAt = Date.now();
    if (answer.changing) this.#heard(answer.view);
  }

  /**
   * Take in a page's report, and set the time of the next look.
   * @param {View | undefined} view
   */
  #heard(view) {
    clearTimeout(this.#lookTimer);
    this.#lookTimer = setTimeout(() => this.look(), LOOK_MS);
    if (!view) return;
    // Chrome vouches for the origin. The path is the page's to change anyway.
    const place = siteAt(view.url) === this.site ? this.site.locate(new URL(view.url)) : null;
    const previous = this.report;
    this.report = place && { place, view, ...keysOf(this.site.id, place, this.tabId) };
    const stayed = this.report?.chatKey === previous?.chatKey && previous?.view.recognised;
    const asked = stayed && lastUserTurn(view)?.id !== lastUserTurn(previous.view)?.id;
    this.sawReply = Boolean((stayed && this.sawReply) || asked || view.streaming || view.born);
    pageEvents.dispatchEvent(new Event("change"));
  }

  /**
   * Tell the page what to draw, unless it has been told already.
   * @param {Display | null} display
   */
  show(display) {
    const next = JSON.stringify(display);
    if (next !== this.#shown) this.channel.tell("display", display);
    this.#shown = next;
  }
}

/**
 * Accept a content script's port. Return false unless it is a known site's top frame.
 * @param {chrome.runtime.Port} port
 * @param {(page: Page) => Handlers} api
 */
export function admitPage(port, api) {
  const { origin, frameId, tab } = port.sender ?? {};
  const site = siteAt(origin);
  if (!site || frameId !== 0 || tab?.id === undefined) return false;
  for (const page of connected) if (page.tabId === tab.id) connected.delete(page); // its document is gone
  connected.add(new Page(port, site, tab.id, api));
  return true;
}

export function allPages() {
  return [...connected];
}

/**
 * List the pages that show a conversation on a site that is on.
 * @returns {(Page & {report: Report})[]} The one that changed last comes first.
 */
export function chatPages() {
  const pages = /** @type {(Page & {report: Report})[]} */ (
    allPages().filter((page) => page.report && siteIsOn(page.site))
  );
  const freshness = (/** @type {Report} */ { view }) => (view.recognised ? view.changedAt : 0);
  return pages.sort((a, b) => freshness(b.report) - freshness(a.report));
}
