// Keeping the inbox in step with the runtime, in both directions.

import { boundIds } from "../../rules/binding.js";
import { observe, toAcknowledge, unheard } from "../../rules/inbox.js";
import { recipientOf } from "../../rules/routing.js";
import { conversationAt, conversations } from "../conversation.js";
import { runtime } from "../runtime.js";
import { store } from "../store.js";

/** @import {Result} from "../../common/types.js" */

const ACKNOWLEDGE_RETRY_MS = 30_000;

/** @type {Map<string, number>} */
let acknowledged = new Map();
let reportedTurns = "";

/** Update the inbox from the agents of every bound workspace. */
export async function observeAgents() {
  if (!runtime.snapshot) return;
  const watched = store.scopes.flatMap(([, scope]) => boundIds(scope));
  await store.write({ inbox: observe(store.inbox, runtime.snapshot, watched, Date.now(), store.settings) });
}

/** Tell the runtime which tasks a site has taken, so that it lets go of them. */
export async function acknowledgeShown() {
  const now = Date.now();
  acknowledged = new Map(
    [...acknowledged].filter(([, at]) => runtime.snapshot && now - at < ACKNOWLEDGE_RETRY_MS),
  );
  const tasks = runtime.snapshot ? toAcknowledge(store.inbox, runtime.snapshot) : [];
  const due = tasks.filter((task) => !acknowledged.has(`${task.task_id}@${task.revision}`));
  if (!due.length) return;
  for (const task of due) acknowledged.set(`${task.task_id}@${task.revision}`, now);
  await runtime.ask("acknowledge", {
    revisions: Object.fromEntries(due.map((task) => [task.task_id, task.revision])),
  });
}

/**
 * Tell the runtime which conversations are mid-turn. It gives a task with no ref to the one bound
 * conversation that is.
 */
export async function reportTurns() {
  const turns = conversations()
    .filter(({ phase, chat }) => phase === "replying" && chat.ref && !chat.movedTo)
    .map(({ chat, scope }) => ({ ref: chat.ref, workspace_ids: boundIds(scope) }));
  const next = runtime.snapshot ? JSON.stringify(turns) : "";
  if (next === reportedTurns) return;
  reportedTurns = next;
  await runtime.ask("turns", { turns });
}

/**
 * Group the results that no conversation has heard of.
 * @returns {Map<string | null, Result[]>} By the conversation that should hear of them.
 */
export function waitingResults() {
  const results = unheard(store.inbox, runtime.snapshot);
  if (!results.length) return new Map();
  const { chats } = store;
  const candidates = store.scopes.flatMap(([, scope]) =>
    scope.target
      ? [{ chatKey: scope.target, scope, listening: Boolean(conversationAt(scope.target)?.auto) }]
      : [],
  );
  return Map.groupBy(results, (result) => recipientOf(result, chats, candidates, (key) => store.scope(key)));
}
