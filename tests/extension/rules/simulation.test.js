// The real service worker, in a simulated browser, through seeded orders of typing, sends that fail late,
// reloads, duplicate tabs, worker restarts, unbinding and Herdr restarts. SEEDS=5000 tries more.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loadExtension } from "../simulation/browser.js";
import { play } from "../simulation/schedule.js";

const SEEDS = Number(process.env.SEEDS ?? 30);

test("no message is lost, sent twice unasked, or sent to the wrong conversation", async () => {
  const extension = await loadExtension();
  const done = { said: 0, results: 0, repeats: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { faults, arrived, repeats } = await play(extension, seed);
    assert.deepEqual(faults, [], `seed ${seed}`);
    done.said += arrived.filter((name) => name.startsWith("said")).length;
    done.results += arrived.filter((name) => name.startsWith("result")).length;
    done.repeats += repeats;
  }
  for (const [what, count] of Object.entries(done)) assert.ok(count > SEEDS / 2, `only ${count} ${what}`);
});

const FLAWS = {
  "a drawn turn counts as proof": ["lost", "rules/delivery.js", "view.openedAt > outgoing.at", "true"],
  "a message in doubt is sent again unasked": [
    "doubled",
    "worker/features/delivery.js",
    "  return Boolean(chat.outgoing);",
    "  if (isInDoubt(arguments[0])) void arguments[0].update({ outgoing: null });\n  return false;",
  ],
  "our text stays in the box while the person types": [
    "mixed",
    "content/hands.js",
    "() => this.#makeWay()",
    "() => {}",
  ],
  "a binding follows a reused id": [
    "misdirected",
    "rules/binding.js",
    "if (label !== bound.label) return false;",
    "return true;",
  ],
  "a label is enough to know a workspace": [
    "misdirected",
    "rules/binding.js",
    "return !folders ||",
    "return true ||",
  ],
  "an old workspace's result goes to its id's new owner": [
    "misdirected",
    "rules/binding.js",
    "return !terminalId ||",
    "return true ||",
  ],
  "a chat's own tasks wake it after Unbind": [
    "misdirected",
    "rules/routing.js",
    "? null : chatKey",
    "? chatKey : chatKey",
  ],
};

for (const [name, [kind, ...flaw]] of Object.entries(FLAWS)) {
  test(`it catches the flaw that ${name}`, async () => {
    const extension = await loadExtension(flaw);
    for (let seed = 1; seed <= 60; seed++) {
      if ((await play(extension, seed)).faults.some((fault) => fault.startsWith(kind))) return;
    }
    assert.fail("no seed showed it");
  });
}
