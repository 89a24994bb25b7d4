// Text that the user saved for after the current turn.

/** @import {QueueEntry} from "../common/types.js" */

export const MAX_ENTRIES = 20;
export const MAX_CHARACTERS = 24_000;
const FRESH_MS = 7 * 24 * 3600 * 1000;

/**
 * Return the queue with the entry added, or null if it doesn't fit.
 * @param {QueueEntry[]} queue
 * @param {QueueEntry} entry
 */
export function enqueue(queue, entry) {
  const next = [...queue, entry];
  const characters = next.reduce((sum, { text }) => sum + [...text].length, 0);
  return next.length > MAX_ENTRIES || characters > MAX_CHARACTERS ? null : next;
}

/**
 * Join everything queued into one message.
 * @param {QueueEntry[]} queue
 */
export function batchOf(queue) {
  return { text: queue.map(({ text }) => text).join("\n\n"), queueIds: queue.map(({ id }) => id) };
}

/**
 * @param {QueueEntry[]} queue
 * @param {string[]} ids
 */
export function without(queue, ids) {
  return queue.filter(({ id }) => !ids.includes(id));
}

/**
 * Say whether everything in the queue is over a week old. Opening an old conversation shouldn't send what was
 * queued in it long ago; a click does.
 * @param {QueueEntry[]} queue
 * @param {number} now
 */
export function isForgotten(queue, now) {
  return queue.length > 0 && queue.every(({ at }) => now - at > FRESH_MS);
}
