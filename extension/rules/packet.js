// The two messages of a handoff: the request for a summary, and the seed of the new conversation.

import { clip, fenced, plain } from "../common/text.js";

/** @import {Turn} from "../common/types.js" */

const MAX_SUMMARY = 16_000;
const MAX_FACTS = 7000;
const END = "<<<END_HERDR_HANDOFF_V1>>>";

/** @param {string} id */
const begin = (id) => `<<<HERDR_HANDOFF_V1 id=${id}>>>`;
/** @param {string} id */
const requestMark = (id) => `[HERDR_HANDOFF_REQUEST id=${id}]`;
/** @param {string} id */
const seedMark = (id) => `[HERDR_CONTINUITY_TRANSFER id=${id}]`;

/**
 * Write the message that asks the old conversation for a summary between two markers.
 * @param {string} id
 * @param {string} instruction
 */
export function summaryRequest(id, instruction) {
  return [requestMark(id), instruction, begin(id), "…", END].join("\n");
}

/**
 * Say whether a turn is this transfer's request for a summary.
 * @param {Turn | undefined} turn
 * @param {string} id
 */
export function hasSummaryRequest(turn, id) {
  return turn?.role === "user" && turn.text.includes(requestMark(id));
}

/**
 * Take the summary out of a reply. Return null unless both markers are there: a summary that was cut off
 * would pass for a whole one.
 * @param {string} reply
 * @param {string} id
 */
export function summaryIn(reply, id) {
  // Markdown may take the angle brackets for a tag or a quotation.
  const marked = new RegExp(`HERDR_HANDOFF_V1 id=${id}>*([^]*?)<*END_HERDR_HANDOFF_V1`);
  const summary = marked.exec(reply)?.[1]?.trim() ?? "";
  return /\p{L}/u.test(summary) ? clip(summary, MAX_SUMMARY) : null;
}

/**
 * Write the new conversation's first message, which quotes the summary and the workstation's facts.
 * @param {{id: string, continuityId: string, instruction: string, summary: string, facts: object}} parts
 */
export function seedText({ id, continuityId, instruction, summary, facts }) {
  return [
    seedMark(id),
    `continuity_id: ${continuityId}`,
    instruction,
    "SUMMARY:",
    fenced(plain(summary)),
    "WORKSTATION_FACTS:",
    fenced(clip(plain(JSON.stringify(facts)), MAX_FACTS)),
    "[/HERDR_CONTINUITY_TRANSFER]",
  ].join("\n");
}

/**
 * Say whether a turn is this transfer's first message in the new conversation.
 * @param {Turn} turn
 * @param {string} id
 */
export function hasSeed(turn, id) {
  return turn.role === "user" && turn.text.trimStart().startsWith(seedMark(id));
}
