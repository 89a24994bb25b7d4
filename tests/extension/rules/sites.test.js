import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { LOCALES } from "../../../extension/common/i18n.js";
import { patternOf, SITES, siteAt } from "../../../extension/sites/index.js";

const root = new URL("../../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, root), "utf8");
const sources = readdirSync(new URL("extension", root), { recursive: true })
  .filter((name) => name.endsWith(".js"))
  .map((name) => [name, read(`extension/${name}`)]);

test("each site's addresses give the conversation and the Project", () => {
  const project = `g-p-${"0a".repeat(16)}`;
  for (const [url, place] of [
    ["https://chatgpt.com/?temporary-chat=true", [null, null]],
    ["https://chatgpt.com/c/abc", ["abc", null]],
    ["https://chatgpt.com/c/local-chatgpt%3Aabc", [null, null]],
    [`https://chatgpt.com/g/${project}-a-name/project`, [null, project]],
    [`https://chatgpt.com/g/${project}/c/abc`, ["abc", project]],
    ["https://chatgpt.com/g/g-custom/c/abc", ["abc", null]],
    ["https://chatgpt.com/share/abc", null],
    ["https://chat.z.ai/c/a-b", ["a-b", null]],
    ["https://chat.deepseek.com/a/chat/s/a-b", ["a-b", null]],
    ["https://claude.ai/new", [null, null]],
    ["https://claude.ai/settings", null],
  ]) {
    const found = siteAt(url).locate(new URL(url));
    assert.deepEqual(found && [found.chatId, found.projectId], place, url);
  }
  for (const url of ["https://chatgpt.com.example.com/", "http://chatgpt.com/", undefined])
    assert.equal(siteAt(url), undefined);
});

test("an adapter has what each capability that it declares needs", () => {
  for (const site of SITES) {
    const has = { handoff: site.startUrl, recovery: site.askServer, allowOnce: site.permissionWords };
    for (const [capability, part] of Object.entries(has))
      assert.equal(site.can.includes(capability), Boolean(part));
  }
});

test("the docs' table says what the adapters declare", () => {
  const rows = read("docs/extension.md")
    .split("\n")
    .map((line) =>
      line
        .split("|")
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );
  const heading = rows.find((row) => row[1] === "ChatGPT");
  assert.deepEqual(
    heading.slice(1),
    SITES.map(({ name }) => name),
  );
  for (const [key, label] of Object.entries(LOCALES.en).filter(([key]) => key.startsWith("can."))) {
    const declared = SITES.map(({ can }) => (can.includes(key.slice(4)) ? "yes" : ""));
    assert.deepEqual(rows.find((row) => row[0] === label).slice(1), declared, label);
  }
});

test("the manifest requires ChatGPT alone, and lets no page or other extension connect", () => {
  const manifest = JSON.parse(read("extension/manifest.json"));
  assert.deepEqual(manifest.host_permissions, ["https://chatgpt.com/*"]);
  assert.deepEqual(manifest.web_accessible_resources[0].matches, SITES.map(patternOf));
  assert.equal(manifest.externally_connectable, undefined);
  for (const [name, text] of sources)
    assert.doesNotMatch(text, /on(Message|Connect)External|\.innerHTML|insertAdjacentHTML/, name);
});

test("every language fills the same fields, and every text that the code names exists", () => {
  const fields = (text) => (text.match(/\{\w+\}/g) ?? []).sort();
  for (const [key, text] of Object.entries(LOCALES.en)) {
    for (const locale of Object.values(LOCALES)) assert.deepEqual(fields(locale[key]), fields(text), key);
  }
  const named = sources.flatMap(([, text]) =>
    [...text.matchAll(/(?:\bt\(|key: )"(\w+\.[\w.]+)"/g)].map((match) => match[1]),
  );
  assert.ok(named.length > 50);
  assert.deepEqual(
    named.filter((key) => !LOCALES.en[key]),
    [],
  );
});
