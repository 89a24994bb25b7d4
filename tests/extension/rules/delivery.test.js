import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULTS } from "../../../extension/common/settings.js";
import { deliveryState, pressed } from "../../../extension/rules/delivery.js";
import { batchOf, enqueue, isForgotten, without } from "../../../extension/rules/queue.js";
import { isMidTurn, phaseOf } from "../../../extension/rules/turn.js";
import { chatgpt } from "../../../extension/sites/chatgpt.js";
import { deepseek } from "../../../extension/sites/deepseek.js";
import { reply, user, view } from "./samples.js";

const tab = (tabId, ...turns) => ({ tabId, view: view({ turns }) });
const earlier = [user("u1", "continue"), reply("a1")];

test("a message counts as shown only as a new turn with its words", () => {
  const outgoing = pressed("continue", {}, tab(1, ...earlier), 0);
  const state = (page, now = 0) => deliveryState(outgoing, [page], now, DEFAULTS);
  assert.equal(state(tab(1, ...earlier)), "pressed");
  assert.equal(state(tab(1, ...earlier, user("u2", "something else"))), "pressed");
  assert.equal(state(tab(1, ...earlier, reply("a2", "continue"))), "pressed");
  assert.equal(state(tab(1, ...earlier), 15_000), "uncertain");
  assert.equal(state(tab(2, ...earlier, user("u2", "continue")), 1e9), "shown");
});

test("a duplicate tab that is behind can't confirm with an older message", () => {
  const outgoing = pressed("continue", {}, tab(1, ...earlier), 0);
  assert.equal(deliveryState(outgoing, [tab(2, user("u0", "continue"))], 0, DEFAULTS), "pressed");
});

test("an earlier wake doesn't pass for a lost one when the site renumbers or scrolls its messages", () => {
  const wake = (words) => `${"All wakes begin alike. ".repeat(6)}${words}`;
  const outgoing = pressed(wake("second"), {}, tab(1, user("-1", "Hi"), user("-2", wake("first"))), 0);
  const state = (...texts) =>
    deliveryState(outgoing, [tab(1, ...texts.map((text, n) => user(`${n}`, text)))], 0, DEFAULTS);
  assert.equal(state("Hi", wake("first")), "pressed");
  assert.equal(state(wake("older")), "pressed");
  assert.equal(state("Long ago", wake("second")), "pressed");
  assert.equal(state("Hi", wake("first"), wake("second")), "shown");
  assert.equal(state(wake("second")), "shown");
});

test("where a site gives no sign of replying, a reply that is still changing is the turn", () => {
  const midTurn = (site, changes) => isMidTurn({ site, phase: "settling", view: view(changes) });
  assert.deepEqual(
    [midTurn(deepseek), midTurn(deepseek, { turns: [] }), midTurn(chatgpt)],
    [true, false, false],
  );
});

test("a site's rendering of spaces, lists and fences doesn't hide a message", () => {
  for (const [sent, shown] of [
    ["1. a\n\n```\nb\n```", "a b"],
    ["👍", " 👍\n"],
    ["42", "42"],
  ]) {
    assert.equal(
      deliveryState(pressed(sent, {}, tab(1), 0), [tab(1, user("u", shown))], 0, DEFAULTS),
      "shown",
    );
  }
  assert.equal(
    deliveryState(pressed("42", {}, tab(1), 0), [tab(1, user("u", "43"))], 0, DEFAULTS),
    "pressed",
  );
});

test("a tool run, a permission card and an awaited reply are still the turn", () => {
  const phase = (changes, now = 5000) => phaseOf(view(changes), now, 400, DEFAULTS);
  for (const sign of [
    { streaming: true },
    { tool: true },
    { permission: { app: null } },
    { problem: "reconnecting" },
  ]) {
    assert.equal(phase(sign, 1e9), "replying");
  }
  for (const sign of [{ unfinished: true }, { turns: [user("u")] }]) {
    assert.deepEqual([phase(sign), phase(sign, 30_000)], ["replying", "settled"]);
  }
  assert.deepEqual([phase({}, 399), phase({}, 400)], ["settling", "settled"]);
  assert.deepEqual(
    [phase({ problem: "stream_lost" }), phase({ recognised: false })],
    ["broken", "unrecognised"],
  );
});

const entry = (id, text = id, at = 0) => ({ id, text, at });

test("the queue is one message, and only what was sent leaves it", () => {
  const { text, queueIds } = batchOf([entry("a"), entry("b")]);
  assert.equal(text, "a\n\nb");
  assert.deepEqual(without([entry("a"), entry("b"), entry("c")], queueIds), [entry("c")]);
});

test("the queue takes 20 entries and 24,000 characters, and no more", () => {
  const many = Array.from({ length: 19 }, (_, n) => entry(`${n}`));
  assert.equal(enqueue(many, entry("x")).length, 20);
  assert.equal(enqueue([...many, entry("x")], entry("y")), null);
  assert.equal(enqueue([entry("a", "🎉".repeat(23_999))], entry("b")).length, 2);
  assert.equal(enqueue([entry("a", "x".repeat(24_000))], entry("b")), null);
});

test("a week-old queue waits for a click, unless the user has added to it", () => {
  const later = 8 * 24 * 3600 * 1000;
  assert.equal(isForgotten([entry("a")], later), true);
  assert.equal(isForgotten([entry("a"), entry("b", "b", later)], later), false);
});
