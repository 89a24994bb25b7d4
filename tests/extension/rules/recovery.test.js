import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULTS } from "../../../extension/common/settings.js";
import { watch, weigh } from "../../../extension/rules/recovery.js";
import { revive } from "../../../extension/rules/revival.js";
import { readConversation } from "../../../extension/sites/chatgpt-server.js";
import { picker, reply, user, view } from "./samples.js";

const history = [user("u0", "Hello"), reply("a0")];
const timedOut = view({ turns: [...history, user("u1")], problem: "send_failed", retryable: true });
const cutShort = view({
  turns: [...history, user("u1"), reply("a1", "Half")],
  problem: "stream_lost",
  retryable: true,
});
const server = (...messages) => ({
  kind: "conversation",
  messages: [...history, ...messages],
  streaming: false,
});
const whole = server(user("u1"), { ...reply("a1", "Half and the rest"), final: true });

/** An hour, a second at a time. Gives each action with its time in seconds, and how it ended. */
function run(pageAt, evidenceAt) {
  const actions = [];
  let state = null;
  for (let second = 0; second < 3600; second++) {
    const [page, now] = [pageAt.call?.(null) ?? pageAt, second * 1000];
    let step = watch(state, page, now, DEFAULTS);
    if (step.action === "probe") {
      actions.push(`probe@${second}`);
      step = weigh(step.state, evidenceAt.call?.(null, second) ?? evidenceAt, page, now, DEFAULTS);
    }
    if (["reload", "resend"].includes(step.action)) actions.push(step.action);
    state = JSON.parse(JSON.stringify(step.state));
  }
  return [...actions, state?.stopped];
}

test("a newer reply on the server is one reload, and then a handoff is suggested", () => {
  assert.deepEqual(run(cutShort, whole), ["probe@0", "reload", "probe@15", "budget_spent"]);
  assert.deepEqual(run(timedOut, whole).slice(0, 2), ["probe@0", "reload"]);
});

test("a resend needs the message to be absent twice running, and happens once", () => {
  assert.deepEqual(run(timedOut, server()), ["probe@0", "probe@15", "resend", "probe@30", "budget_spent"]);
  const late = (second) => (second ? server(user("u1")) : server());
  assert.deepEqual(run(timedOut, late), ["probe@0", "probe@15", "no_newer_reply"]);
});

test("anything short of proof stops", () => {
  const ends = (page, evidence) => run(page, evidence).filter((action) => !action?.startsWith("probe"));
  assert.deepEqual(ends(timedOut, { kind: "unknown" }), ["no_evidence"]);
  assert.deepEqual(ends(timedOut, server(user("renumbered"))), ["no_newer_reply"]);
  assert.deepEqual(ends(timedOut, server(user("u9", "From another tab"))), ["no_evidence"]);
  assert.deepEqual(ends(timedOut, { ...server(), messages: [user("x"), reply("y")] }), ["no_evidence"]);
  assert.deepEqual(ends(cutShort, server()), ["no_evidence"]);
  assert.deepEqual(ends(cutShort, server(user("u1"), reply("a1", "Half"))), ["no_newer_reply"]);
  assert.deepEqual(ends({ ...timedOut, retryable: false }, server()), ["not_on_server"]);
  assert.deepEqual(ends(timedOut, { ...server(), streaming: true }), ["budget_spent"]);
});

test("429 backs off 30, 60 and 120 s, or as long as the server asks", () => {
  const limited = (retryAfterMs) => run(timedOut, { kind: "rate_limited", retryAfterMs });
  assert.deepEqual(limited(0), ["probe@0", "probe@30", "probe@90", "probe@210", "rate_limited"]);
  assert.deepEqual(limited(500_000).slice(0, 2), ["probe@0", "probe@500"]);
  assert.equal(run({ ...timedOut, problem: "rate_limited" }, whole)[0], "probe@30");
});

test("a stalled or missing reply is asked about after its wait; a stuck mark on a whole reply is let go", () => {
  assert.equal(run({ ...cutShort, problem: null, streaming: true }, whole)[0], "probe@60");
  assert.equal(run({ ...timedOut, problem: null }, whole)[0], "probe@30");
  const stuck = { ...cutShort, problem: null, unfinished: true };
  assert.deepEqual(run(stuck, server(user("u1"), { ...reply("a1", "Half"), final: true })), [
    "probe@30",
    null,
  ]);
  assert.deepEqual(run(view(), whole), [undefined]);
});

test("nothing is done over a draft, a running tool or a permission card", () => {
  for (const veto of [{ draft: true }, { tool: true }, { permission: { app: "x" } }]) {
    assert.ok(!run({ ...cutShort, ...veto }, whole).includes("reload"));
    assert.equal(revive(null, view(veto), 1e6, 1e6, DEFAULTS).action, "hold");
  }
  assert.equal(revive(null, timedOut, 1e6, 1e6, DEFAULTS).action, "hold");
});

test("whatever the page and the server do, one message gets at most one reload and one resend", () => {
  const pages = [
    timedOut,
    cutShort,
    { ...timedOut, draft: true },
    { ...timedOut, turns: [...timedOut.turns, user("u2")] },
  ];
  const answers = [
    server(),
    server(),
    whole,
    { ...server(), streaming: true },
    { kind: "rate_limited", retryAfterMs: 0 },
  ];
  const seen = new Set();
  for (let seed = 1; seed <= 40; seed++) {
    const pick = picker(seed * 7919);
    const deeds = run(
      () => pick(pages),
      () => pick(answers),
    ).filter((action) => /^re/.test(action));
    assert.equal(new Set(deeds).size, deeds.length, `seed ${seed}`);
    for (const deed of deeds) seen.add(deed);
  }
  assert.equal(seen.size, 2);
});

test("a page that hangs is reloaded twice, a minute apart, and then left", () => {
  const actions = [];
  let state = null;
  for (const second of [10, 100, 130, 160, 300]) {
    const step = revive(state, view(), second * 1000, second * 1000, DEFAULTS);
    state = step.state;
    actions.push(step.action);
  }
  assert.deepEqual(actions, ["none", "reload", "hold", "reload", "stop"]);
});

test("the server's answer is read only if it reaches the current message", () => {
  const call = {
    id: "m",
    author: { role: "assistant" },
    content: { parts: ["{}"] },
    recipient: "api_tool",
    status: "finished_successfully",
  };
  const expected = [{ id: "m", role: "assistant", text: "", final: false }];
  assert.deepEqual(readConversation({ current_node: "m", messages: [call] }).messages, expected);
  assert.deepEqual(
    readConversation({ current_node: "m", mapping: { m: { message: call, parent: "m" } } }).messages,
    expected,
  );
  for (const body of [null, 4, {}, { messages: [null] }, { current_node: "later", messages: [call] }]) {
    assert.equal(readConversation(body).kind, "unknown");
  }
});
