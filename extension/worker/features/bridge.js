import { refusal } from "../../common/channel.js";
import { awaitedReply, followUser, newBridge, nextRound, SCOPES, stopBridge } from "../../rules/bridge.js";
import { correctionText, primerText, resultsText } from "../../rules/bridge-text.js";
import { runtime } from "../runtime.js";
import { maySpeak, say } from "./delivery.js";

/** @import {Answer} from "../../common/types.js" */
/** @import {ToolCall} from "../../rules/tool-calls.js" */
/** @import {Conversation} from "../conversation.js" */

/**
 * Set the scopes that a conversation's bridge has. Only the Control Center can ask this. No scopes turns the
 * bridge off.
 * @param {Conversation} conversation
 * @param {string[]} chosen
 */
export function setBridge(conversation, chosen) {
  if (!conversation.can("bridge")) return refusal("not_allowed");
  const scopes = SCOPES.filter((scope) => chosen.includes(scope));
  return conversation.update({ bridge: scopes.length ? newBridge(scopes) : null });
}

/** @param {Conversation} conversation */
export async function stopBridgeLoop(conversation) {
  const { bridge } = conversation.chat;
  if (bridge) await conversation.update({ bridge: stopBridge(bridge, "user", conversation.now) });
}

/** @param {Conversation} conversation */
function grantOf({ chat, site }) {
  return { ref: chat.ref, site: site.name, scopes: chat.bridge?.scopes ?? [] };
}

/**
 * Send the user's first message with the catalog in front of it.
 * @param {Conversation} conversation
 * @param {unknown} task
 */
export async function prime(conversation, task) {
  if (!conversation.chat.bridge || typeof task !== "string") return refusal("not_allowed");
  const catalog = await runtime.ask("bridge.catalog", { grant: grantOf(conversation) });
  if (!catalog.ok) return catalog;
  return say(conversation, primerText(catalog.tools, task), {
    receipt: { bridge: "primer" },
    replacing: task,
  });
}

/**
 * Take the bridge's next step: run the latest reply's calls and send their results, or a correction.
 * @param {Conversation} conversation
 */
export async function runBridge(conversation) {
  const { chat, view, place, phase, now } = conversation;
  if (!chat.bridge?.primed || !conversation.can("bridge")) return false;
  const followed = followUser(chat.bridge, view);
  if (!place.chatId || phase !== "settled") {
    await conversation.update({ bridge: followed });
    return true; // the reply's calls come before a wake
  }
  const round = nextRound(followed, view, chat.ref, now);
  await conversation.update({ bridge: round.state });
  if (round.action === "none") return Boolean(round.state.stopped); // a wake must not undo a stop
  if (!maySpeak(conversation) || !runtime.snapshot) return true;

  const wanted = () => {
    const { bridge } = conversation.chat;
    const current = conversation.again();
    return Boolean(
      bridge?.since === round.state.since && current && awaitedReply(bridge, current.view, current.now),
    );
  };
  if (round.action === "correct") {
    // A reply that has only paused looks like one with an unclosed brace.
    if (conversation.now - view.changedAt < 2 * conversation.site.quietMs) return true;
    await say(conversation, correctionText(round.fault), { receipt: { bridge: "correction" }, wanted });
    return true;
  }
  const outcomes = await runCalls(conversation, round.calls, wanted);
  if (outcomes) await say(conversation, resultsText(outcomes), { receipt: { bridge: "results" }, wanted });
  return true;
}

/**
 * Run the calls in order, since a later one may depend on an earlier. Return null if interrupted; the keys
 * make it safe to begin the round again.
 * @param {Conversation} conversation
 * @param {(ToolCall & {key: string})[]} calls
 * @param {() => boolean} wanted
 */
async function runCalls(conversation, calls, wanted) {
  /** @type {{tool: string, answer: Answer}[]} */
  const outcomes = [];
  for (const { tool, args, key } of calls) {
    if (!wanted()) return null;
    const answer = await runtime.ask("bridge.call", {
      grant: grantOf(conversation),
      tool,
      arguments: args,
      key,
    });
    if (answer.code === "uncertain" || answer.code === "runtime_unavailable") return null;
    outcomes.push({ tool, answer });
  }
  return wanted() ? outcomes : null;
}
