import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULTS } from "../../../extension/common/settings.js";
import {
  deliveryState,
  pressed,
  pressedAgain,
  serverHas,
  sighting,
} from "../../../extension/rules/delivery.js";
import { batchOf, enqueue, isForgotten, without } from "../../../extension/rules/queue.js";
import { isMidTurn, phaseOf } from "../../../extension/rules/turn.js";
import { chatgpt } from "../../../extension/sites/chatgpt.js";
import { deepseek } from "../../../extension/sites/deepseek.js";
import { reply, user, view } from "./samples.js";

const tab = (tabId, ...turns) => ({ tabId, view: view({ turns }) });
const earlier = [user("u1", "continue"), reply("a1")];

const isDrawn = (outgoing, page) => Boolean(sighting(outgoing, [page]));

test("a message counts as drawn only as a new turn with its words", () => {
  const outgoing = pressed("continue", {}, tab(1, ...earlier), 0);
  assert.equal(isDrawn(outgoing, tab(1, ...earlier)), false);
  assert.equal(isDrawn(outgoing, tab(1, ...earlier, user("u2", "something else"))), false);
  assert.equal(isDrawn(outgoing, tab(1, ...earlier, reply("a2", "continue"))), false);
  assert.equal(isDrawn(outgoing, tab(2, ...earlier, user("u2", "continue"))), true);
});

test("a drawn turn is no proof: a reply is, and so is a page that loaded later", () => {
  const outgoing = pressed("continue", {}, tab(1, ...earlier), 0);
  const drawn = [...earlier, user("u2", "continue")];
  for (const [changes, now, state] of [
    [{ turns: earlier }, 0, "pressed"],
    [{ turns: earlier }, 15_000, "uncertain"],
    [{ turns: drawn }, 29_000, "pressed"],
    [{ turns: drawn }, 30_000, "uncertain"],
    [{ turns: [...drawn, reply("a2", " ")], streaming: true }, 1e9, "pressed"],
    [{ turns: [...drawn, reply("a2", "Timed out")], problem: "send_failed" }, 0, "failed"],
    [{ turns: [...drawn, user("u3", "Hello?")] }, 15_000, "uncertain"],
    [{ turns: [...drawn, reply("a2")] }, 0, "taken"],
    [{ turns: drawn, tool: true }, 0, "taken"],
    [{ turns: drawn, openedAt: 1 }, 1e9, "taken"],
  ]) {
    assert.equal(
      deliveryState(outgoing, [{ tabId: 1, view: view(changes) }], now, DEFAULTS),
      state,
      JSON.stringify(changes),
    );
  }
  const afterItsError = tab(1, ...drawn, reply("a2", ""), user("u3", "Hello?"));
  assert.equal(deliveryState({ ...outgoing, failed: true }, [afterItsError], 0, DEFAULTS), "failed");
});

test("a second try isn't taken for the first, and is found where the first is gone", () => {
  const failed = tab(1, ...earlier, user("u2", "go on"));
  const second = pressedAgain(pressed("go on", {}, tab(1, ...earlier), 0), failed, 5);
  assert.deepEqual(
    [isDrawn(second, failed), isDrawn(second, tab(1, ...earlier, user("u3", "go on")))],
    [false, true],
  );
  const server = (...messages) => ({ kind: "conversation", messages });
  assert.deepEqual(
    [server(...earlier), server(...failed.view.turns), { kind: "unknown" }].map((evidence) =>
      serverHas(second, evidence),
    ),
    [false, true, false],
  );
});

test("a duplicate tab that is behind can't confirm with an older message", () => {
  const outgoing = pressed("continue", {}, tab(1, ...earlier), 0);
  assert.equal(isDrawn(outgoing, tab(2, user("u0", "continue"))), false);
});

test("an earlier wake doesn't pass for a lost one when the site renumbers or scrolls its messages", () => {
  const wake = (words) => `${"All wakes begin alike. ".repeat(6)}${words}`;
  const outgoing = pressed(wake("second"), {}, tab(1, user("-1", "Hi"), user("-2", wake("first"))), 0);
  const drawnAmong = (...texts) => isDrawn(outgoing, tab(1, ...texts.map((text, n) => user(`${n}`, text))));
  assert.equal(drawnAmong("Hi", wake("first")), false);
  assert.equal(drawnAmong(wake("older")), false);
  assert.equal(drawnAmong("Long ago", wake("second")), false);
  assert.equal(drawnAmong("Hi", wake("first"), wake("second")), true);
  assert.equal(drawnAmong(wake("second")), true);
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
    assert.equal(isDrawn(pressed(sent, {}, tab(1), 0), tab(1, user("u", shown))), true);
  }
  assert.equal(isDrawn(pressed("42", {}, tab(1), 0), tab(1, user("u", "43"))), false);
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
