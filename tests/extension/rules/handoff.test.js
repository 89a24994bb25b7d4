import assert from "node:assert/strict";
import { test } from "node:test";
import { DEFAULTS } from "../../../extension/common/settings.js";
import { estimateTokens } from "../../../extension/common/text.js";
import { advance, commit, handoffIsDue, handoffRefusal } from "../../../extension/rules/handoff.js";
import { seedText, summaryIn, summaryRequest } from "../../../extension/rules/packet.js";
import { chat, reply, scope, user, view } from "./samples.js";

const transfer = { id: "ht1", stepAt: 0, sourceChat: "old", projectId: "p", targetTab: 2 };
const request = user("u1", summaryRequest("ht1", "Summarise"));
const summary = reply("a1", "<<<HERDR_HANDOFF_V1 id=ht1>>>\nThe plan\n<<<END_HERDR_HANDOFF_V1>>>");
const seed = user(
  "u",
  seedText({ id: "ht1", continuityId: "hc", instruction: "", summary: "The plan", facts: {} }),
);
const page = (chatKey, tabId, chatId, turns, more) => ({
  chatKey,
  tabId,
  place: { chatId, projectId: "p" },
  view: view({ turns }),
  phase: "settled",
  ...more,
});
const source = (turns, more) => page("old", 1, "1", turns, more);

function next(step, pages, { now = 0, sending = false } = {}) {
  const { action, reason, summary } = advance({ ...transfer, step }, pages, sending, now, DEFAULTS);
  return [action, reason ?? summary].filter(Boolean).join(" ");
}

test("the summary is asked for once, and must be whole", () => {
  assert.equal(next("summary", [source([reply("a0")])]), "ask");
  assert.equal(next("summary", [source([reply("a0")], { phase: "broken" })]), "ask");
  assert.equal(next("summary", [source([reply("a0")])], { sending: true }), "wait");
  assert.equal(
    next("summary", [source([request, summary], { phase: "replying" })], { now: 200_000 }),
    "wait",
  );
  assert.equal(next("summary", [source([request, summary])]), "pack The plan");
  assert.equal(
    next("summary", [source([request, reply("a1", summary.text.slice(0, 36))])]),
    "abandon no_summary",
  );
  assert.equal(next("summary", [source([request], { phase: "broken" })]), "abandon no_summary");
  assert.equal(next("summary", [], { now: 120_000 }), "abandon no_summary");
  assert.equal(summaryIn(request.text, "ht1"), null);
  assert.equal(summaryIn(summary.text, "ht2"), null);
});

test("a reply that took minutes doesn't use up the step as it ends", () => {
  const after = (turns, phase, now) =>
    next("summary", [source([], { phase, view: view({ turns, changedAt: 200_000 }) })], { now });
  assert.equal(after([request, summary], "settling", 200_100), "wait");
  assert.equal(after([reply("a0")], "settled", 200_400), "ask");
  assert.equal(after([reply("a0")], "settled", 320_000), "abandon no_summary");
  assert.equal(after([request, summary], "replying", 600_000), "abandon no_summary");
});

test("the seed goes once, into an empty new chat of the same Project", () => {
  const blank = page("tab", 2, null, []);
  assert.equal(next("opening", []), "open");
  assert.equal(next("seeding", [blank]), "seed");
  assert.equal(next("seeded", [blank]), "wait");
  assert.equal(next("seeding", [{ ...blank, tabId: 3 }]), "wait");
  assert.equal(next("seeding", [page("other", 2, "9", [user("u")])]), "wait");
  assert.equal(next("seeding", [{ ...blank, place: { chatId: null, projectId: null } }]), "wait");
  assert.equal(next("seeded", [blank], { now: 120_000 }), "abandon seed_unseen");
});

test("the commit needs the seed, as the user's message, in a new conversation with an id", () => {
  assert.equal(next("seeded", [page("new", 5, "2", [seed])], { now: 1e9 }), "commit");
  assert.equal(next("seeded", [page("tab", 2, null, [seed])]), "wait");
  assert.equal(next("seeded", [source([seed])]), "wait");
  assert.equal(next("seeded", [page("new", 2, "2", [reply("a", seed.text)])]), "wait");
  assert.equal(
    next("seeded", [page("new", 2, "2", [seed], { place: { chatId: "2", projectId: "q" } })]),
    "abandon wrong_project",
  );
});

test("the commit moves the queue in order, the refs and the target, and keeps Auto and the continuity id", () => {
  const before = {
    source: chat({ ref: "r2", inheritedRefs: ["r1"], queue: ["a", "b"], bridge: { scopes: ["exec"] } }),
    target: chat({ ref: "r3", queue: ["c"] }),
    scope: scope({ auto: true }),
  };
  const after = commit(before, { chatKey: "new", url: "u" }, 0);
  assert.deepEqual(after.target, chat({ ref: "r3", queue: ["a", "b", "c"], inheritedRefs: ["r1", "r2"] }));
  assert.deepEqual([after.source.queue, after.source.movedTo], [[], "u"]);
  assert.deepEqual(after.scope, { ...before.scope, target: "new" });
});

test("each obstacle to a handoff has its reason", () => {
  const fine = {
    supported: true,
    place: { chatId: "1" },
    phase: "settled",
    chat: chat(),
    working: 0,
    online: true,
  };
  assert.equal(handoffRefusal(fine), null);
  const reasons = [{ supported: false }, { working: 1 }, { transfer }, { online: false }, { place: {} }];
  assert.deepEqual(
    reasons.map((obstacle) => handoffRefusal({ ...fine, ...obstacle })),
    ["handoff_unsupported", "agent_busy", "transfer_running", "runtime_unavailable", "no_conversation"],
  );
});

test("an automatic handoff is due at 80,000 tokens, twice at most, a minute apart", () => {
  const due = (tokens, attempts, now = 60_000) =>
    handoffIsDue(chat({ sizes: { a: 70_000, b: tokens }, autoHandoff: { attempts, at: 0 } }), now, DEFAULTS);
  assert.deepEqual(
    [due(9999, 0), due(10_000, 0), due(10_000, 1, 59_000), due(10_000, 2)],
    [false, true, false, false],
  );
  assert.deepEqual([estimateTokens("x".repeat(400)), estimateTokens("語".repeat(400))], [100, 400]);
});
