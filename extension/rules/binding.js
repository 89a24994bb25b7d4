// A binding is to a workspace's id. The label is for show, and for noticing that Herdr reused an id.

import { isProjectKey } from "./records.js";

/** @import {Scope, Snapshot} from "../common/types.js" */

/**
 * @param {Scope} scope
 * @param {{workspace_id: string, label: string}} workspace
 * @param {number} now
 * @returns {Scope}
 */
export function bind(scope, { workspace_id: id, label }, now) {
  if (boundIds(scope).includes(id)) return scope;
  return {
    ...scope,
    workspaces: [...unbind(scope, id).workspaces, { id, label, boundAt: now, closed: false }],
  };
}

/**
 * @param {Scope} scope
 * @param {string} id
 * @returns {Scope}
 */
export function unbind(scope, id) {
  return { ...scope, workspaces: scope.workspaces.filter((bound) => bound.id !== id) };
}

/** @param {Scope | undefined} scope */
export function boundIds(scope) {
  return (scope?.workspaces ?? []).filter((bound) => !bound.closed).map((bound) => bound.id);
}

/**
 * Labels follow Herdr. A workspace that was seen closed comes back only under the same label.
 * @param {Scope} scope
 * @param {Snapshot} snapshot
 * @returns {Scope}
 */
export function refreshBindings(scope, snapshot) {
  if (snapshot.herdr !== "live") return scope;
  const workspaces = scope.workspaces.map((bound) => {
    const live = snapshot.workspaces.find((workspace) => workspace.workspace_id === bound.id);
    if (!live || (bound.closed && live.label !== bound.label)) return { ...bound, closed: true };
    return { ...bound, label: live.label, closed: false };
  });
  return { ...scope, workspaces };
}

/**
 * @param {string} scopeKey
 * @param {Scope | undefined} scope
 * @param {{projectAuto: boolean}} settings
 */
export function autoIsOn(scopeKey, scope, settings) {
  return Boolean(scope?.auto) && (!isProjectKey(scopeKey) || settings.projectAuto);
}

/**
 * @param {Scope | undefined} scope
 * @param {Snapshot | null} snapshot
 */
export function boundAgents(scope, snapshot) {
  const ids = boundIds(scope);
  return (snapshot?.panes ?? []).filter((pane) => pane.agent && ids.includes(pane.workspace_id));
}

/**
 * @param {Scope | undefined} scope
 * @param {Snapshot | null} snapshot
 */
export function workingAgents(scope, snapshot) {
  return boundAgents(scope, snapshot).filter((pane) => pane.status === "working");
}
