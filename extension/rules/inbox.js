// What is waiting to be heard. A task waits in the runtime's inbox until a site has taken it. An agent
// that settles with no task behind it (the user prompted it in Herdr) is noticed here, by rounds:
//
//   (none) ──working──▶ round ──idle, done or blocked, and still for a while──▶ result
//
// A round that a task accounted for gives no result, or the conversation would hear of it twice.

/** @import {Inbox, Pane, Result, Snapshot, Task} from "../common/types.js" */

const MAX_SETTLES = 100;
const SETTLE_LIFE_MS = 24 * 3600 * 1000;

/** @type {Inbox} */
export const EMPTY_INBOX = { rounds: {}, settles: [], heard: {} };

/** @param {Task} task */
export const isOpen = (task) => task.state === "submitted" || task.state === "running";

/** @param {Task} task */
const resultId = (task) => `${task.task_id}@${task.revision}`;

/**
 * Make a result from a pane's present state, with no task behind it.
 * @param {Pane} pane
 * @param {number} now
 * @returns {Result}
 */
export function paneResult(
  { pane_id: paneId, workspace_id: workspaceId, terminal_id, agent, status, folder },
  now,
) {
  const id = `${terminal_id}@${now}`;
  return {
    id,
    taskId: null,
    paneId,
    workspaceId,
    terminalId: terminal_id,
    folder,
    agent,
    state: status,
    output: "",
    ref: null,
    at: now,
  };
}

/**
 * Say whether a result's pane still shows its agent. Ids are reused, and an agent may leave a shell.
 * @param {Result} result One with no task behind it.
 * @param {Snapshot | null} snapshot
 */
export function isOnScreen({ id, paneId, agent }, snapshot) {
  const pane = snapshot?.panes.find(({ pane_id }) => pane_id === paneId);
  return Boolean(pane && id.startsWith(`${pane.terminal_id}@`) && pane.agent === agent);
}

/**
 * Follow each watched agent's round, and add a result for each that has settled with no task.
 * @param {Inbox} inbox
 * @param {Snapshot} snapshot
 * @param {string[]} watched The workspaces that anything is bound to.
 * @param {number} now
 * @param {{settleSeconds: number}} settings
 * @returns {Inbox}
 */
export function observe(inbox, snapshot, watched, now, { settleSeconds }) {
  if (snapshot.herdr !== "live") return inbox;
  /** @type {Inbox["rounds"]} */
  const rounds = {};
  let settles = inbox.settles.filter(
    (result) =>
      !inbox.heard[result.id] && watched.includes(result.workspaceId) && now - result.at < SETTLE_LIFE_MS,
  );
  for (const pane of snapshot.panes) {
    if (!pane.agent || !watched.includes(pane.workspace_id)) continue;
    const working = pane.status === "working";
    if (working) settles = settles.filter((result) => result.paneId !== pane.pane_id); // no longer true
    const round =
      inbox.rounds[pane.terminal_id] ?? (working && { since: now, tracked: false, settledAt: null });
    if (!round) continue;
    const tasks = snapshot.tasks.filter((task) => task.pane_id === pane.pane_id);
    const tracked = round.tracked || tasks.some((task) => isOpen(task) || task.updated_ms >= round.since);
    const settledAt = working || pane.status === "unknown" ? null : (round.settledAt ?? now);
    if (settledAt !== null && tracked) continue;
    if (settledAt !== null && now - settledAt >= settleSeconds * 1000) settles.push(paneResult(pane, now));
    else rounds[pane.terminal_id] = { since: round.since, tracked, settledAt };
  }
  const live = new Set(snapshot.tasks.map(resultId));
  const heard = Object.fromEntries(Object.entries(inbox.heard).filter(([id]) => live.has(id)));
  return { rounds, settles: settles.slice(-MAX_SETTLES), heard };
}

/**
 * List the results that no conversation has heard of, oldest first.
 * @param {Inbox} inbox
 * @param {Snapshot | null} snapshot
 * @returns {Result[]}
 */
export function unheard(inbox, snapshot) {
  const tasks = (snapshot?.tasks ?? [])
    .filter((task) => !isOpen(task))
    .map((task) => ({
      id: resultId(task),
      taskId: task.task_id,
      paneId: task.pane_id,
      workspaceId: task.workspace_id,
      terminalId: task.terminal_id,
      folder: task.folder,
      agent: task.agent,
      state: task.state,
      output: task.output,
      ref: task.browser_session_ref,
      at: task.updated_ms,
    }));
  return [...tasks, ...inbox.settles].filter(({ id }) => !inbox.heard[id]).sort((a, b) => a.at - b.at);
}

/**
 * Record that these results were shown in a conversation, or skipped.
 * @param {Inbox} inbox
 * @param {string[]} ids
 * @param {"shown" | "skipped"} how
 * @returns {Inbox}
 */
export function markHeard(inbox, ids, how) {
  return { ...inbox, heard: { ...inbox.heard, ...Object.fromEntries(ids.map((id) => [id, how])) } };
}

/**
 * List the tasks that a site has taken and that the runtime still holds.
 * @param {Inbox} inbox
 * @param {Snapshot} snapshot
 */
export function toAcknowledge(inbox, snapshot) {
  return snapshot.tasks.filter((task) => inbox.heard[resultId(task)] === "shown");
}
