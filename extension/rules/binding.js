// Which Herdr workspaces a conversation is bound to.
//
// Herdr reuses a workspace's id after a restart, so the id alone proves nothing. A binding also remembers
// the workspace's terminals, whose ids are never reused, and its label and project folders, which a
// restart keeps. If neither fits, the binding waits for the user to say.

import { isProjectKey } from "./records.js";

/** @import {Binding, Result, Scope, Snapshot} from "../common/types.js" */

const MAX_TERMINALS = 200;
const MAX_UNBOUND = 20;

/**
 * Bind a scope to the workspace that has this id now.
 * @param {Scope} scope
 * @param {string} id
 * @param {Snapshot} snapshot
 * @param {number} now
 * @returns {Scope}
 */
export function bind(scope, id, snapshot, now) {
  if (boundIds(scope).includes(id)) return scope;
  const binding = seenIn({ id, label: "", boundAt: now, closed: false }, snapshot);
  return {
    ...scope,
    workspaces: [...scope.workspaces.filter((bound) => bound.id !== id), binding],
    unbound: (scope.unbound ?? []).filter((ended) => ended.id !== id || ended.closed),
  };
}

/**
 * End a binding. It is remembered, so that the tasks which the conversation started there go quiet too.
 * @param {Scope} scope
 * @param {string} id
 * @returns {Scope}
 */
export function unbind(scope, id) {
  const ended = scope.workspaces.filter((bound) => bound.id === id);
  return {
    ...scope,
    workspaces: scope.workspaces.filter((bound) => bound.id !== id),
    unbound: [...(scope.unbound ?? []), ...ended].slice(-MAX_UNBOUND),
  };
}

/**
 * List the ids of the bound workspaces that are open.
 * @param {Scope | undefined} scope
 */
export function boundIds(scope) {
  return (scope?.workspaces ?? []).filter((bound) => !bound.closed).map((bound) => bound.id);
}

/**
 * Bring a scope's bindings up to date with Herdr.
 * @param {Scope} scope
 * @param {Snapshot} snapshot
 * @returns {Scope}
 */
export function refreshBindings(scope, snapshot) {
  if (snapshot.herdr !== "live") return scope;
  const follow = (/** @type {Binding} */ bound) => {
    const live = snapshot.workspaces.find((workspace) => workspace.workspace_id === bound.id);
    if (live && isSameWorkspace(bound, live.label, snapshot)) return seenIn(bound, snapshot);
    return { ...bound, closed: true, successor: live?.label ?? null };
  };
  return { ...scope, workspaces: scope.workspaces.map(follow), unbound: (scope.unbound ?? []).map(follow) };
}

/**
 * Say whether a result comes from this very workspace, and not from another that had its id.
 * @param {Result} result
 * @param {Binding} bound
 */
export function comesFrom({ workspaceId, terminalId, folder }, { id, terminals, folders = [] }) {
  if (workspaceId !== id) return false;
  // An earlier release recorded neither, in a binding or in a result.
  return !terminalId || !terminals || terminals.includes(terminalId) || folders.includes(folder ?? "");
}

/**
 * Record the workspace that has the binding's id as the one that is bound.
 * @param {Binding} bound
 * @param {Snapshot} snapshot
 * @returns {Binding}
 */
export function seenIn(bound, snapshot) {
  const label = snapshot.workspaces.find(({ workspace_id }) => workspace_id === bound.id)?.label ?? "";
  const panes = panesOf(bound, snapshot);
  const terminals = new Set([...(bound.terminals ?? []), ...panes.map((pane) => pane.terminal_id)]);
  const folders = new Set(panes.map((pane) => pane.folder ?? pane.cwd));
  const marks = { terminals: [...terminals].slice(-MAX_TERMINALS), folders: [...folders] };
  return { ...bound, ...marks, label, closed: false, successor: null };
}

/**
 * Say whether the workspace that has a binding's id now is the one that was bound.
 * @param {Binding} bound
 * @param {string} label That of the workspace which has the binding's id now.
 * @param {Snapshot} snapshot
 */
function isSameWorkspace(bound, label, snapshot) {
  const { terminals, folders } = bound;
  const panes = panesOf(bound, snapshot);
  if (panes.some((pane) => terminals?.includes(pane.terminal_id))) return true;
  if (label !== bound.label) return false;
  return !folders || (panes.length > 0 && panes.every((pane) => folders.includes(pane.folder ?? pane.cwd)));
}

/**
 * @param {Binding} bound
 * @param {Snapshot} snapshot
 */
const panesOf = ({ id }, { panes }) => panes.filter((pane) => pane.workspace_id === id);

/**
 * Say whether Auto is on. A Project needs the switch in Options too.
 * @param {string} scopeKey
 * @param {Scope | undefined} scope
 * @param {{projectAuto: boolean}} settings
 */
export function autoIsOn(scopeKey, scope, settings) {
  return Boolean(scope?.auto) && (!isProjectKey(scopeKey) || settings.projectAuto);
}

/**
 * List the panes of the bound workspaces in which an agent runs.
 * @param {Scope | undefined} scope
 * @param {Snapshot | null} snapshot
 */
export function boundAgents(scope, snapshot) {
  const ids = boundIds(scope);
  return (snapshot?.panes ?? []).filter((pane) => pane.agent && ids.includes(pane.workspace_id));
}

/**
 * List those of the bound agents that are working.
 * @param {Scope | undefined} scope
 * @param {Snapshot | null} snapshot
 */
export function workingAgents(scope, snapshot) {
  return boundAgents(scope, snapshot).filter((pane) => pane.status === "working");
}
