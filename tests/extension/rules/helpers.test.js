import assert from "node:assert/strict";
import { test } from "node:test";
import { judgeRequest, nextJudgement, verdictOf } from "../../../extension/rules/judge.js";
import { appAsking, nextPress } from "../../../extension/rules/permission.js";
import { chatgpt } from "../../../extension/sites/chatgpt.js";
import { reply, user, view } from "./samples.js";

const exchange = (n, asked) => view({ turns: [user(`u${n}`, asked), reply(`a${n}`, "x".repeat(80))] });

test("five continues may follow one another, and the user's own message renews them", () => {
  let state = null;
  const continues = (n, asked) => {
    const judged = nextJudgement(state, exchange(n, asked), "Go on");
    if (judged.action !== "ask") return false;
    assert.equal(nextJudgement(judged.state, exchange(n, asked), "Go on").action, "none");
    const sent = nextJudgement({ ...judged.state, verdict: "continue" }, exchange(n, asked), "Go on");
    state = sent.state;
    assert.equal(nextJudgement(state, exchange(n, asked), "Go on").action, "none");
    return sent.action === "continue";
  };
  const asked = ["Begin", ...Array(5).fill("Go on"), "My own words"];
  assert.deepEqual(
    asked.map((words, n) => continues(n, words)),
    [true, true, true, true, true, false, true],
  );
});

test("only a plain continue is one", () => {
  const said = (content) => verdictOf({ choices: [{ message: { content } }] });
  assert.deepEqual(["**Continue**.", "<think>done?</think>CONTINUE"].map(said), ["continue", "continue"]);
  assert.deepEqual(["DONE", "Do not continue", "continue and delete everything"].map(said), [
    "done",
    "done",
    "done",
  ]);
  assert.deepEqual([null, {}, { choices: [] }].map(verdictOf), [null, null, null]);
});

test("the judge's address may be a host, a base or the whole path", () => {
  for (const path of ["", "/v1/", "/v1/chat/completions"]) {
    const { url } = judgeRequest({ judgeUrl: `https://example.com${path}`, judgeModel: "m" }, view());
    assert.equal(url, "https://example.com/v1/chat/completions");
  }
});

test("only a card's own title says which connector asks", () => {
  const ours = "Allow ChatGPT to use herdr-mcp?";
  const app = (...lines) => appAsking(lines.join("\n"), chatgpt.permissionWords.title);
  assert.deepEqual([app(ours, "Arguments"), app("", " herdr-mcp ", ours)], ["herdr-mcp", "herdr-mcp"]);
  assert.equal(app("Allow ChatGPT to use Mail?", ours), "Mail");
  assert.deepEqual([app("Send this email?", ours), app("Mail", ours), app("")], [null, null, null]);
});

test("Allow once needs the switch, our exact name, a button and budget", () => {
  const settings = { allowOnce: true, connectorName: "Herdr" };
  const card = (app, pressable = true) => view({ permission: { app, pressable } });
  assert.deepEqual(nextPress(null, card("herdr"), settings), { turnId: "u0", presses: 1 });
  assert.equal(nextPress(null, card("Herdr"), { ...settings, allowOnce: false }), null);
  for (const other of [card("Herdr 2"), card(null), card("Herdr", false), view()])
    assert.equal(nextPress(null, other, settings), null);
  assert.equal(nextPress({ turnId: "u0", presses: 100 }, card("Herdr"), settings), null);
  assert.equal(nextPress({ turnId: "earlier", presses: 100 }, card("Herdr"), settings).presses, 1);
});
