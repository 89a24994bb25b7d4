// The wording of results. Whatever an agent or a label says is quoted, so the model reads it as data.

import { clip, fenced, plain } from "../common/text.js";

/** @import {Pane, Result, Snapshot} from "../common/types.js" */

export const MAX_RESULTS = 8;
const OUTPUT_CHARACTERS = 4000;

/** @param {string | null | undefined} text */
const quoted = (text) =>
  JSON.stringify(
    plain(text ?? "")
      .slice(0, 80)
      .toWellFormed(),
  );

/**
 * Word each result as a heading and its quoted output, cut to its share of the space.
 * @param {Result[]} results
 * @param {Snapshot["workspaces"]} workspaces
 */
export function describeResults(results, workspaces) {
  const share = Math.floor(OUTPUT_CHARACTERS / results.length);
  return results
    .map(({ taskId, paneId, workspaceId, agent, state, output }) => {
      const label = workspaces.find((workspace) => workspace.workspace_id === workspaceId)?.label;
      const subject = taskId ?? "agent";
      const head = `${subject}: ${state} (${quoted(agent)} in pane ${paneId}, workspace ${quoted(label ?? workspaceId)})`;
      const text = plain(output).trim();
      return text ? `${head}\n${fenced(clip(text, share))}` : head;
    })
    .join("\n\n");
}

/**
 * Word the agents as a quoted list, one a line.
 * @param {Pane[]} agents
 */
export function describeRoster(agents) {
  const lines = agents.map(
    (pane) => `${pane.pane_id} ${quoted(pane.agent)} ${quoted(pane.title)}: ${pane.status}`,
  );
  return fenced(clip(lines.join("\n") || "(no agents)", 2000));
}
