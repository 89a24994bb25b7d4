import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULTS, settingFault } from "../../../extension/common/settings.js";
import { autoIsOn, bind, boundIds, refreshBindings } from "../../../extension/rules/binding.js";
import { migrate } from "../../../extension/rules/migrations.js";
import { pinTo, recheck } from "../../../extension/rules/pin.js";
import { expired, keysOf, newScope } from "../../../extension/rules/records.js";
import { chat, pane, scope, snapshot } from "./samples.js";

test("storage is migrated step by step, and a later release's is refused", () => {
  const steps = [(data) => data, (data) => ({ ...data, a: 1 }), (data) => ({ ...data, b: data.a + 1 })];
  assert.deepEqual(migrate({ version: 1, kept: true }, steps), { version: 3, kept: true, a: 1, b: 2 });
  assert.deepEqual(migrate({ version: 3, a: 9 }, steps), { version: 3, a: 9 });
  assert.equal(migrate({ version: 4 }, steps), null);
});

test("what the first release stored opens whole", () => {
  const stored = {
    version: 1,
    settings: { language: "ja" },
    "chat:chatgpt/c/1": { queue: [{ id: "q", text: "a", at: 1 }] },
  };
  const { version: _, ...kept } = stored;
  assert.partialDeepStrictEqual(migrate(stored), kept);
});

test("a Project's conversations share a scope, whose Auto needs the global switch", () => {
  const [a, b] = ["1", "2"].map((chatId) => keysOf("chatgpt", { chatId, projectId: "p" }, 7));
  assert.deepEqual([a.scopeKey === b.scopeKey, a.chatKey === b.chatKey], [true, false]);
  const on = scope({ auto: true });
  assert.equal(autoIsOn(a.scopeKey, on, DEFAULTS), false);
  assert.equal(autoIsOn(a.scopeKey, on, { projectAuto: true }), true);
  assert.equal(autoIsOn(a.chatKey, on, DEFAULTS), true);
  assert.equal(autoIsOn(a.chatKey, newScope("c", null, 0), DEFAULTS), false);
});

test("a binding follows a rename and a restart, and asks before it passes to a reused id", () => {
  const herdr = (label, changes) =>
    snapshot({ workspaces: [{ workspace_id: "w1", label }], panes: [pane(changes)] });
  const bound = bind(scope({ workspaces: [] }), "w1", herdr("app"), 0);
  const after = (seen, start = bound) => {
    const [{ label, closed, successor }] = refreshBindings(start, seen).workspaces;
    return [label, closed, successor];
  };
  assert.deepEqual(after(herdr("renamed", { cwd: "/elsewhere" })), ["renamed", false, null]);
  assert.deepEqual(after(snapshot({ herdr: "absent", workspaces: [] })), ["app", false, null]);
  assert.deepEqual(after(snapshot({ workspaces: [] })), ["app", true, null]);
  assert.deepEqual(after(herdr("app", { terminal_id: "t2" })), ["app", false, null]);
  assert.deepEqual(after(herdr("blog", { terminal_id: "t2" })), ["app", true, "blog"]);
  assert.deepEqual(after(herdr("app", { terminal_id: "t2", cwd: "/other" })), ["app", true, "app"]);
  // The first release's binding has only a label to go by.
  assert.deepEqual(boundIds(refreshBindings(scope(), herdr("app"))), ["w1"]);
  assert.deepEqual(after(herdr("blog"), scope()), ["app", true, "blog"]);
});

test("a pin goes stale when its pane is gone or holds something else, and stays stale", () => {
  const pin = pinTo(pane({ session: "s1" }));
  const staleWith = (changes) => recheck(pin, snapshot({ panes: [pane(changes)] })).stale;
  assert.deepEqual([staleWith({ session: "s1", focused: true }), staleWith({ session: null })], [null, null]);
  for (const other of [{ terminal_id: "t2" }, { agent: null }, { session: "s2" }])
    assert.equal(staleWith(other), "pane_replaced");
  assert.equal(recheck(pin, snapshot({ herdr: "absent" })).stale, null);
  const stale = recheck(pin, snapshot());
  assert.equal(recheck(stale, snapshot({ panes: [pane({ session: "s1" })] })).stale, "pane_missing");
});

test("retention never takes queued text or a bound conversation", () => {
  const chats = [
    ["idle", chat()],
    ["queued", chat({ queue: [{ text: "a" }] })],
    ["bound", chat()],
  ];
  const scopes = [
    ["kept", scope({ target: "bound" })],
    ["unused", scope({ target: "idle", workspaces: [] })],
  ];
  const days = 24 * 3600 * 1000;
  assert.deepEqual(expired(chats, scopes, 89 * days), { chats: [], scopes: [] });
  assert.deepEqual(expired(chats, scopes, 91 * days), { chats: ["idle"], scopes: ["unused"] });
});

test("each default is valid, and a bad setting names its fault", () => {
  for (const [name, value] of Object.entries(DEFAULTS)) assert.equal(settingFault(name, value), null, name);
  for (const [name, value, fault] of [
    ["probeSeconds", Number.NaN, "out_of_range"],
    ["probeSeconds", "5", "bad_setting"],
    ["toString", "", "bad_setting"],
    ["language", "xx", "bad_setting"],
    ["wakeTemplate", "Look", "needs_results"],
    ["judgeUrl", "http://example.com", "needs_https"],
    ["judgeUrl", "https://me:key@example.com", "needs_https"],
    ["runtimeAddress", "https://example.com", "needs_loopback"],
  ]) {
    assert.equal(settingFault(name, value), fault, `${name} ${value}`);
  }
});
