import { runApp, titled } from "../common/app.js";
import { h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { TEMPLATES, TIMINGS } from "../common/settings.js";
import { SITES } from "../sites/index.js";
import { judgeFields, siteField } from "./access.js";
import { diagnostics } from "./diagnostics.js";
import { switchField, valueField } from "./fields.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Settings} from "../common/settings.js" */

/**
 * Put fields together under one heading.
 * @param {string} name
 * @param {Section[]} fields
 * @returns {Section}
 */
function group(name, fields) {
  return {
    element: titled(name, h("div", { class: "card" }, ...fields.map(({ element }) => element))),
    update(model) {
      for (const field of fields) field.update(model);
    },
  };
}

/** @param {WorkerLine} worker */
function languageField(worker) {
  const names = { auto: t("options.browserLanguage"), en: "English", zh: "简体中文", ja: "日本語" };
  const choices = Object.entries(names).map(([value, name]) => h("option", { value }, name));
  return valueField(worker, "language", h("select", {}, ...choices));
}

/** @param {WorkerLine} worker */
function timingFields(worker) {
  return Object.entries(TIMINGS).map(([name, { min, max }]) => {
    const hint = `${t(`option.${name}.hint`)} (${min}–${max})`;
    return valueField(
      worker,
      /** @type {keyof Settings} */ (name),
      h("input", { type: "number", min, max, step: "any" }),
      { hint },
    );
  });
}

/** @param {WorkerLine} worker */
function templateFields(worker) {
  return Object.entries(TEMPLATES).map(([name, fields]) => {
    const hint = t("options.fields", { fields: fields.map((field) => `{${field}}`).join(" ") });
    const control = h("textarea", { placeholder: t(`default.${name}`) });
    return valueField(worker, /** @type {keyof Settings} */ (name), control, { hint, below: true });
  });
}

await runApp("options.title", (worker) => {
  const about = h(
    "p",
    { class: "muted" },
    `herdr-mcp ${chrome.runtime.getManifest().version} · ${t("options.savedAsYouGo")}`,
  );
  const logo = h("img", { src: "../icons/icon.svg", alt: "", width: 44, height: 44 });
  return {
    header: {
      element: h("header", { class: "line" }, logo, h("div", {}, h("h1", {}, t("options.title")), about)),
      update() {},
    },
    sections: [
      group("general", [languageField(worker)]),
      group("sites", SITES.map(siteField)),
      group("automation", [
        switchField(worker, "projectAuto"),
        switchField(worker, "allowOnce"),
        valueField(worker, "connectorName", h("input", { spellcheck: "false" })),
      ]),
      group("judge", [judgeFields(worker)]),
      group("timings", timingFields(worker)),
      group("templates", templateFields(worker)),
      group("diagnostics", [diagnostics(worker)]),
    ],
  };
});
