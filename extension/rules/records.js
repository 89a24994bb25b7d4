// The keys of scopes and conversations, their first values, and how long they are kept.

/** @import {Chat, Place, Scope} from "../common/types.js" */

const KEEP_MS = 90 * 24 * 3600 * 1000;

/**
 * Work out the storage keys of a page's conversation and scope. A conversation with no id yet belongs to its
 * tab.
 * @param {string} siteId
 * @param {Place} place
 * @param {number} tabId
 */
export function keysOf(siteId, { chatId, projectId }, tabId) {
  const chatKey = chatId ? `${siteId}/c/${chatId}` : `${siteId}/tab/${tabId}`;
  return { chatKey, scopeKey: projectId ? `${siteId}/project/${projectId}` : chatKey };
}

/** @param {string} key */
export const isProjectKey = (key) => key.includes("/project/");

/** @param {string} key */
export const isTabKey = (key) => key.includes("/tab/");

/**
 * @param {string} ref
 * @param {number} now
 * @returns {Chat}
 */
export function newChat(ref, now) {
  return {
    ref,
    inheritedRefs: [],
    movedTo: null,
    touchedAt: now,
    queue: [],
    outgoing: null,
    notice: null,
    progress: { at: 0, digest: "" },
    recovery: null,
    revival: null,
    judge: null,
    permissions: null,
    sizes: {},
    autoHandoff: { attempts: 0, at: 0 },
    bridge: null,
  };
}

/**
 * @param {string} continuityId
 * @param {string | null} target
 * @param {number} now
 * @returns {Scope}
 */
export function newScope(continuityId, target, now) {
  return { workspaces: [], auto: false, target, activeAt: now, continuityId };
}

/**
 * List the keys to forget. Unsent text and a bound conversation are never among them.
 * @param {[string, Chat][]} chats
 * @param {[string, Scope][]} scopes
 * @param {number} now
 */
export function expired(chats, scopes, now) {
  const unused = scopes.filter(([, scope]) => !scope.workspaces.length && now - scope.activeAt > KEEP_MS);
  const targets = new Set(scopes.filter((entry) => !unused.includes(entry)).map(([, scope]) => scope.target));
  const idle = chats.filter(
    ([key, chat]) =>
      !chat.queue.length && !chat.outgoing && !targets.has(key) && now - chat.touchedAt > KEEP_MS,
  );
  return { chats: idle.map(([key]) => key), scopes: unused.map(([key]) => key) };
}
