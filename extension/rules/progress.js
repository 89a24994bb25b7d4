// Progress messages: at most one an interval, and only when the agents' screens say something new.

import { digestOf } from "../common/text.js";

/** @import {Chat} from "../common/types.js" */

/**
 * Say whether a whole interval of work has passed since the last progress message.
 * @param {Chat["progress"]} progress
 * @param {number[]} workingSince When each bound agent that is working began.
 * @param {number} now
 * @param {{progressMinutes: number}} settings
 */
export function progressIsDue(progress, workingSince, now, { progressMinutes }) {
  if (!progressMinutes || !workingSince.length) return false;
  return now - Math.max(progress.at, Math.min(...workingSince)) >= progressMinutes * 60_000;
}

/**
 * Hash the letters at the end of each screen. Spinners, clocks and token counts are not news.
 * @param {string[]} screens
 */
export function screensDigest(screens) {
  return digestOf(screens.map((screen) => screen.replace(/\P{L}/gu, "").slice(-1200)).join("\n"));
}
