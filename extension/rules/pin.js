// The Pinned Target. Once stale it stays so until the user pins again: a pane's id can be reused.

/** @import {Pane, Pin, Snapshot} from "../common/types.js" */

/**
 * Make a pin that remembers who is in this pane now.
 * @param {Pane} pane
 * @returns {Pin}
 */
export function pinTo({ pane_id, terminal_id, agent, session, title }) {
  return { pane_id, terminal_id, agent, session, title, stale: null };
}

/**
 * Bring a pin up to date, and mark it stale if its pane is gone or holds something else.
 * @param {Pin} pin
 * @param {Snapshot} snapshot
 * @returns {Pin}
 */
export function recheck(pin, snapshot) {
  if (pin.stale || snapshot.herdr !== "live") return pin;
  const pane = snapshot.panes.find(({ pane_id }) => pane_id === pin.pane_id);
  if (!pane) return { ...pin, stale: "pane_missing" };
  // An agent may report its session only after its first prompt.
  const otherSession = pin.session && pane.session && pin.session !== pane.session;
  if (pane.terminal_id !== pin.terminal_id || pane.agent !== pin.agent || otherSession) {
    return { ...pin, stale: "pane_replaced" };
  }
  return { ...pinTo(pane), session: pane.session ?? pin.session };
}
