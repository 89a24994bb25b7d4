// Each site is one adapter. The rest of the extension offers only what an adapter declares.

import { chatgpt } from "./chatgpt.js";
import { claude } from "./claude.js";
import { deepseek } from "./deepseek.js";
import { zai } from "./zai.js";

/** @import {Place, Problem} from "../common/types.js" */
/** @import {Evidence} from "../rules/recovery.js" */

/**
 * @typedef {"wakes" | "queue" | "recovery" | "judge" | "allowOnce" | "handoff" | "autoHandoff" | "bridge"} Capability
 */

/**
 * @typedef {object} Selectors
 * @property {string} composer
 * @property {string} send
 * @property {string} user One message of the user's.
 * @property {string} assistant One message of the model's.
 * @property {string} [body] The words within a message, where the rest of it is decoration.
 * @property {string} [skip] Reasoning, and anything else that is not the message.
 * @property {string} [streaming]
 * @property {string} [unfinished]
 * @property {string} [tool]
 * @property {string} [attachment]
 * @property {string} [offstage] Pages that the site keeps hidden in the document.
 * @property {string} [error]
 * @property {string} [reconnecting]
 * @property {string} [retry]
 * @property {string} [permission]
 */

/**
 * @typedef {object} Site
 * @property {string} id
 * @property {string} name
 * @property {string} origin
 * @property {boolean} optional The user grants access to it in Options.
 * @property {Capability[]} can
 * @property {number} quietMs How long the page must be still before a reply counts as finished.
 * @property {Selectors} selectors
 * @property {(url: URL) => Place | null} locate Null for a page that is no conversation.
 * @property {(message: Element) => string | null | undefined} messageId
 * @property {(projectId: string | null) => string} [startUrl] Where a new conversation begins.
 * @property {(banner: string) => Problem} [problemIn]
 * @property {{title: RegExp[], allowOnce: string[]}} [permissionWords]
 * @property {(chatId: string) => Promise<Evidence>} [askServer]
 */

/** @type {Site[]} */
export const SITES = [chatgpt, zai, deepseek, claude];

/**
 * Find the adapter for a URL's origin, if there is one.
 * @param {string | undefined} url
 */
export function siteAt(url) {
  const origin = URL.parse(url ?? "")?.origin;
  return SITES.find((site) => site.origin === origin);
}

/**
 * Return the Chrome match pattern that covers a site.
 * @param {Site} site
 */
export const patternOf = (site) => `${site.origin}/*`;
