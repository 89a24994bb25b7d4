// Records for the tests to vary.

import { newChat, newScope } from "../../../extension/rules/records.js";

export const user = (id, text = "Do it") => ({ id, role: "user", text });
export const reply = (id, text = "Done") => ({ id, role: "assistant", text });

export const view = (changes) => ({
  url: "https://chatgpt.com/c/1",
  openedAt: 0,
  recognised: true,
  born: false,
  draft: false,
  streaming: false,
  unfinished: false,
  tool: false,
  permission: null,
  problem: null,
  retryable: false,
  turns: [user("u0", "Hello"), reply("a0")],
  submitted: null,
  sizes: {},
  changedAt: 0,
  ...changes,
});

export const pane = (changes) => ({
  pane_id: "w1:p1",
  terminal_id: "t1",
  workspace_id: "w1",
  title: "",
  cwd: "/code",
  focused: false,
  agent: "claude",
  session: null,
  status: "idle",
  ...changes,
});

export const task = (changes) => ({
  task_id: "task1",
  pane_id: "w1:p1",
  workspace_id: "w1",
  state: "completed",
  revision: 3,
  agent: "claude",
  output: "Finished",
  browser_session_ref: null,
  updated_ms: 0,
  ...changes,
});

export const snapshot = (changes) => ({
  version: "1",
  herdr: "live",
  workspaces: [{ workspace_id: "w1", label: "app", focused: false }],
  panes: [],
  tasks: [],
  ...changes,
});

export const chat = (changes) => ({ ...newChat("bsr_1", 0), ...changes });

export const scope = (changes) => ({
  ...newScope("hc_1", "chatgpt/c/1", 0),
  workspaces: [{ id: "w1", label: "app", boundAt: 0, closed: false }],
  ...changes,
});

/** Park and Miller's generator: the same picks on every run. */
export function picker(seed) {
  let state = seed;
  return (choices) => {
    state = (state * 48271) % 2147483647;
    return choices[state % choices.length];
  };
}
