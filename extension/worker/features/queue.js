// The Queue: text that the user saved for after the current turn.

import { refusal } from "../../common/channel.js";
import { newId } from "../../common/text.js";
import { batchOf, enqueue, isForgotten } from "../../rules/queue.js";
import { store } from "../store.js";
import { isInDoubt, maySpeak, resolveDoubt, say } from "./delivery.js";

/** @import {Conversation} from "../conversation.js" */

/**
 * Add text to the queue. It answers once the text is stored, so that the page may then clear it.
 * @param {Conversation} conversation
 * @param {unknown} text
 */
export async function addToQueue(conversation, text) {
  if (!conversation.can("queue") || typeof text !== "string" || !text.trim()) return refusal("not_allowed");
  if (conversation.chat.movedTo) return refusal("handed_off");
  const queue = enqueue(conversation.chat.queue, { id: newId("q_"), text, at: conversation.now });
  return queue ? conversation.update({ queue }) : refusal("queue_full");
}

/**
 * Empty the queue, and give up on its message if that is in doubt.
 * @param {Conversation} conversation
 */
export function clearQueue(conversation) {
  const { outgoing } = conversation.chat;
  const giveUp = outgoing?.receipt.queueIds && isInDoubt(conversation);
  return conversation.update({ queue: [], outgoing: giveUp ? null : outgoing });
}

/**
 * Send the queue now, on the user's word, even after a broken turn.
 * @param {Conversation} conversation
 */
export async function retryQueue(conversation) {
  if (!conversation.chat.queue.length) return refusal("queue_empty");
  if (store.transfer?.sourceChat === conversation.chatKey) return refusal("transfer_running");
  const inDoubt = conversation.chat.outgoing?.receipt.queueIds && isInDoubt(conversation);
  return inDoubt ? resolveDoubt(conversation, true) : send(conversation);
}

/**
 * Send the queue once the turn has settled. Until then it holds back every automatic message.
 * @param {Conversation} conversation
 */
export async function sendQueue(conversation) {
  const { queue } = conversation.chat;
  if (!queue.length || isForgotten(queue, conversation.now)) return false;
  if (maySpeak(conversation)) await send(conversation);
  return true;
}

/** @param {Conversation} conversation */
function send(conversation) {
  const { text, queueIds } = batchOf(conversation.chat.queue);
  const wanted = () => queueIds.every((id) => conversation.chat.queue.some((entry) => entry.id === id));
  return say(conversation, text, { receipt: { queueIds }, wanted });
}
