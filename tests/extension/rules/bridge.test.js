import assert from "node:assert/strict";
import { test } from "node:test";
import { afterSent, followUser, newBridge, nextRound, stopBridge } from "../../../extension/rules/bridge.js";
import { resultsText } from "../../../extension/rules/bridge-text.js";
import { sentFrom } from "../../../extension/rules/delivery.js";
import { findCalls } from "../../../extension/rules/tool-calls.js";
import { picker, reply, user, view } from "./samples.js";

const CALL = '{"tool":"herdr_exec","args":{"command":"make"}}';
const exchange = (asked, answered, n = 1) =>
  view({ turns: [user(`u${n}`, asked), reply(`a${n}`, answered)] });
/** The bridge once the page's last message has been sent, at the time `at`. */
const sent = (bridge, kind, at, page) =>
  afterSent(bridge, kind, at, { turn: page.turns.findLast(({ role }) => role === "user"), view: page });
const primed = sent(newBridge(["exec"]), "primer", 1, exchange("Hi", ""));
const actionOf = (bridge, page, now = 100) => nextRound(followUser(bridge, page), page, "r", now).action;
const joined = (...pages) => view({ turns: pages.flatMap(({ turns }) => turns) });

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
  const page = exchange("Hi", CALL);
  assert.equal(actionOf(sent(newBridge(["exec"]), undefined, 1, page), page), "none");
  for (const other of [exchange(CALL, "No."), view({ turns: [reply("a", CALL), user("u", CALL)] })])
    assert.equal(actionOf(sent(primed, undefined, 2, other), other), "none");
});

test("an old reply's calls don't run when the page ends with it", () => {
  const [old, middle, latest] = [exchange("Go", CALL, 1), exchange("Hm", "", 2), exchange("Go", "Done", 3)];
  const open = sent(primed, undefined, 2, joined(old, middle, latest));
  assert.equal(actionOf(open, exchange("From before the bridge", CALL, 0)), "none");
  assert.equal(actionOf(open, joined(exchange("Hello", "", 0), old)), "none");
  const { state: finished } = nextRound(open, latest, "r", 100);
  assert.equal(actionOf(finished, old), "none");
  assert.equal(actionOf(finished, exchange("Go", `Done\n${CALL}`, 3)), "run", "a reply that only paused");

  const afterResults = sent(primed, "results", 2, exchange("TOOL_RESULT:", "", 2));
  assert.equal(actionOf(afterResults, exchange("Hi", CALL, 7)), "none", "a tab that is behind");
});

test("a round isn't resumed once the journal might have forgotten its keys", () => {
  const hours = (count) => actionOf(primed, exchange("Hi", CALL), count * 3600 * 1000);
  assert.deepEqual([hours(23), hours(25)], ["run", "none"]);
});

test("a key belongs to one call of one message of one conversation, and survives renumbering", () => {
  const keys = (state, page, ref = "r") => nextRound(state, page, ref, 100).calls.map(({ key }) => key);
  const page = exchange("Hi", `${CALL}\n${CALL}`);
  assert.deepEqual(keys(primed, exchange("Hi", `${CALL}\n${CALL}`, 7)), keys(primed, page));
  assert.equal(keys(primed, exchange("Hi", CALL))[0], keys(primed, page)[0], "a reply that grew");
  const sameIdAgain = sent(primed, undefined, 2, page);
  const distinct = [keys(primed, page), keys(primed, page, "other"), keys(sameIdAgain, page)];
  assert.equal(new Set(distinct.flat()).size, 6);
});

function loop(answer) {
  let [state, kind] = [primed, undefined];
  for (let count = 0; ; count++) {
    const page = exchange(count ? "TOOL_RESULT:" : "Hi", answer(count), count);
    const round = nextRound(sent(state, kind, count + 2, page), page, "r", count + 2);
    if (round.action === "none") return [count, round.state.stopped ?? undefined];
    [state, kind] = [round.state, round.action === "run" ? "results" : "correction"];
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

test("a stop lasts until the user writes again, whatever the page shows meanwhile", () => {
  const page = exchange("Hi", CALL);
  const stopped = stopBridge(primed, "user", 10);
  for (const shown of [page, exchange("Hi", CALL, 7), exchange("An older message", CALL, 0)])
    assert.equal(actionOf(stopped, shown), "none");
  const results = exchange("TOOL_RESULT:", CALL, 2);
  assert.equal(actionOf(sent(stopped, "results", 9, results), results), "none", "already on its way");

  const repeated = joined(page, exchange("Hi", CALL, 2));
  assert.equal(actionOf(stopped, { ...repeated, submitted: sentFrom("Hi", page, 9) }), "none");
  assert.equal(actionOf(stopped, { ...page, submitted: sentFrom("Hi", page, 11) }), "none", "not shown yet");
  assert.equal(actionOf(stopped, { ...repeated, submitted: sentFrom("Hi", page, 11) }), "run");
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
