import assert from "node:assert/strict";
import { test } from "node:test";
import { afterShown, newBridge, nextRound, stopBridge } from "../../../extension/rules/bridge.js";
import { resultsText } from "../../../extension/rules/bridge-text.js";
import { findCalls } from "../../../extension/rules/tool-calls.js";
import { picker, reply, user, view } from "./samples.js";

const CALL = '{"tool":"herdr_exec","args":{"command":"make"}}';
const primed = afterShown(newBridge(["exec"]), "primer");
const exchange = (asked, answered, n = 1) =>
  view({ turns: [user(`u${n}`, asked), reply(`a${n}`, answered)] });

test("calls are found one a line, across lines or in a list, whatever their strings hold", () => {
  const tricky = { tool: "t", args: { content: '}\n{"tool":"inner"} \\ " ]' } };
  for (const text of [
    JSON.stringify(tricky),
    `Now:\n${JSON.stringify(tricky, null, 2)}\nok`,
    JSON.stringify([tricky]),
  ]) {
    assert.deepEqual(findCalls(text), { calls: [tricky], fault: null });
  }
  assert.equal(findCalls(`${CALL}\n${CALL}`).calls.length, 2);
  assert.deepEqual(findCalls('{"tool":"t"}').calls, [{ tool: "t", args: {} }]);
});

test("a call in a sentence or a quotation, and other JSON, are only words", () => {
  for (const text of [
    `You could send ${CALL} next.`,
    `> ${CALL}`,
    '{"name":"x"}',
    '[{"index":1,"tool":"t","ok":true}]',
    "",
  ]) {
    assert.deepEqual(findCalls(text), { calls: [], fault: null });
  }
});

test("one malformed call stops them all, and the fault says which", () => {
  for (const bad of [
    CALL.slice(0, -1),
    "{'tool': 't'}",
    '{"tool":1}',
    '{"tool":"t","args":[]}',
    '{"tool":"t","arguments":{}}',
  ]) {
    const { calls, fault } = findCalls(`${CALL}\n${bad}`);
    assert.deepEqual([calls, fault.slice(0, 6)], [[], "Call 2"], bad);
  }
  assert.match(findCalls(`${CALL} ${CALL}`).fault, /line of its own/);
  assert.match(findCalls(`${CALL}\n`.repeat(17)).fault, /limit of 16/);
});

test("arbitrary text gives well-formed calls or a fault", () => {
  const pick = picker(42);
  const pieces = [
    CALL,
    '{"tool":',
    '"t"',
    ",",
    '"args":',
    "{",
    "}",
    "[",
    "]",
    '"',
    "\\",
    "\n",
    "\n",
    "null",
    "\ud800",
  ];
  const outcomes = new Set();
  for (let round = 0; round < 5000; round++) {
    const { calls, fault } = findCalls(Array.from({ length: 8 }, () => pick(pieces)).join(""));
    assert.ok(
      fault
        ? !calls.length
        : calls.every(({ tool, args }) => typeof tool === "string" && args.constructor === Object),
    );
    outcomes.add(fault ? "fault" : calls.length > 0);
  }
  assert.equal(outcomes.size, 3);
});

test("only the finished reply's calls run, and none before the catalog was sent", () => {
  assert.equal(nextRound(newBridge(["exec"]), exchange("Hi", CALL), "r").action, "none");
  assert.equal(nextRound(primed, exchange(CALL, "No."), "r").action, "none");
  assert.equal(
    nextRound(primed, view({ turns: [reply("a", CALL), user("u", `TOOL_RESULT:\n${CALL}`)] }), "r").action,
    "none",
  );
});

test("a key belongs to one call of one message of one conversation, and survives renumbering", () => {
  const keys = (state, page, ref = "r") => nextRound(state, page, ref).calls.map(({ key }) => key);
  const page = exchange("Hi", `${CALL}\n${CALL}`);
  const { state } = nextRound(primed, page, "r");
  const renumbered = exchange("Hi", `${CALL}\n${CALL}`, 7);
  assert.deepEqual(keys(primed, page), keys(state, page));
  assert.deepEqual(keys(state, renumbered), keys(state, page));
  assert.equal(keys(primed, exchange("Hi", CALL))[0], keys(state, page)[0], "a reply that grew");
  const distinct = [
    keys(primed, page),
    keys(primed, page, "other"),
    keys(afterShown(state, "results"), renumbered),
  ];
  assert.equal(new Set(distinct.flat()).size, 6);
});

function loop(answer) {
  let state = primed;
  for (let sent = 0; ; sent++) {
    const round = nextRound(state, exchange(sent ? "TOOL_RESULT:" : "Hi", answer(sent), sent), "r");
    if (round.action === "none") return [sent, round.state.stopped?.reason];
    state = afterShown(round.state, round.action === "run" ? "results" : "correction");
  }
}

test("the loop ends at a normal answer, at 25 rounds, or after three corrections running", () => {
  assert.deepEqual(
    loop((n) => (n < 25 ? CALL : "Done")),
    [25, undefined],
  );
  assert.deepEqual(
    loop(() => CALL),
    [25, "rounds"],
  );
  assert.deepEqual(
    loop(() => '{"tool":'),
    [3, "malformed"],
  );
  assert.deepEqual(
    loop((n) => (n % 3 ? '{"tool":' : CALL)),
    [25, "rounds"],
  );
});

test("a stop lasts until the user writes again, even if the site renumbers its messages", () => {
  const page = exchange("Hi", CALL);
  const stopped = stopBridge(nextRound(primed, page, "r").state, page, "user");
  assert.equal(nextRound(stopped, page, "r").action, "none");
  assert.equal(nextRound(stopped, exchange("Hi", CALL, 7), "r").action, "none");
  assert.equal(nextRound(stopped, exchange("TOOL_RESULT:", CALL, 2), "r").action, "none");
  assert.equal(nextRound(stopped, exchange("Go on", CALL, 2), "r").action, "run");
  const repeated = view({ turns: [...page.turns, ...exchange("Hi", CALL, 2).turns] });
  assert.equal(nextRound(stopped, repeated, "r").action, "run");
});

test("results that are too long say so, and stay valid JSON within the limit", () => {
  const text = resultsText([
    { tool: "a", answer: { ok: true, output: '"'.repeat(100_000) } },
    { tool: "b", answer: { ok: false, code: "nope", message: "Why" } },
  ]);
  const [long, failed] = JSON.parse(text.split("\n")[2]);
  assert.deepEqual([long.truncated, text.length < 60_000], [true, true]);
  assert.deepEqual(failed, { index: 2, tool: "b", ok: false, error: "nope", detail: { message: "Why" } });
});
