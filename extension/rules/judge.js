// The optional judge: a model of the user's that says whether a reply stopped short.

import { clip, signatureOf } from "../common/text.js";
import { lastReply, lastUserTurn } from "./turn.js";

/** @import {Chat, View} from "../common/types.js" */

export const MAX_CONTINUES = 5;
const MIN_REPLY = 60;

const INSTRUCTION =
  "You read one exchange between a user and an assistant, given as JSON data. Answer CONTINUE if the " +
  "assistant stopped with work left that it can do without the user. Answer DONE if it finished, asked " +
  "the user something, or is waiting for something. Answer with that one word.";

/**
 * Decide whether to ask the judge about the last reply, to send "continue", or neither.
 * @param {Chat["judge"]} state
 * @param {View} view
 * @param {string} continueText
 * @returns {{state: Chat["judge"], action: "none" | "ask" | "continue"}}
 */
export function nextJudgement(state, view, continueText) {
  const reply = lastReply(view);
  if (!reply || reply.text.length < MIN_REPLY) return { state, action: "none" };
  if (state?.replyId === reply.id) {
    if (state.verdict !== "continue") return { state, action: "none" };
    return { state: { ...state, verdict: "done", streak: state.streak + 1 }, action: "continue" };
  }
  const continued = signatureOf(lastUserTurn(view)?.text ?? "") === signatureOf(continueText);
  const streak = continued ? (state?.streak ?? 0) : 0;
  if (streak >= MAX_CONTINUES) return { state, action: "none" };
  return { state: { replyId: reply.id, verdict: "asked", streak }, action: "ask" };
}

/**
 * Build the chat-completions request that shows the judge the last exchange.
 * @param {{judgeUrl: string, judgeModel: string}} settings `judgeUrl` is the API's base or its full path.
 * @param {View} view
 */
export function judgeRequest({ judgeUrl, judgeModel }, view) {
  const url = new URL(judgeUrl);
  const base = url.pathname.replace(/\/+$/, "") || "/v1";
  url.pathname = base.endsWith("/chat/completions") ? base : `${base}/chat/completions`;
  const exchange = {
    user: clip(lastUserTurn(view)?.text ?? "", 1500),
    assistant: clip(lastReply(view)?.text ?? "", 6000),
  };
  const messages = [
    { role: "system", content: INSTRUCTION },
    { role: "user", content: JSON.stringify(exchange) },
  ];
  return { url: url.href, body: { model: judgeModel, temperature: 0, messages } };
}

/**
 * Read the verdict in the judge's response. Only a plain "continue" is one, and the judge's own words never
 * reach the conversation.
 * @param {any} response
 */
export function verdictOf(response) {
  const content = response?.choices?.[0]?.message?.content;
  if (typeof content !== "string") return null;
  return /^\W*continue\W*$/i.test(content.replace(/<think>[\s\S]*?<\/think>/g, "")) ? "continue" : "done";
}
