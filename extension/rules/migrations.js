// The extension's storage is a flat map: `version`, `settings`, `judgeKey`, `pin`, `inbox`, `transfer`,
// and one `scope:…` or `chat:…` key for each binding and conversation.

/** @typedef {(stored: Record<string, any>) => Record<string, any>} Migration */

/**
 * Step n takes version n to n + 1. A released step never changes; a new format adds one.
 * @type {Migration[]}
 */
export const MIGRATIONS = [(stored) => stored];

/**
 * Bring stored data up to this release's format. Return null for a later release's, which must be left as it
 * is.
 * @param {Record<string, any>} stored
 * @param {Migration[]} [steps]
 * @returns {Record<string, any> | null}
 */
export function migrate(stored, steps = MIGRATIONS) {
  const version = stored.version ?? 0;
  if (version > steps.length) return null;
  return { ...steps.slice(version).reduce((data, step) => step(data), stored), version: steps.length };
}
