// The settings that need the user's grant of access to another host.

import { button, h } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { settingFault } from "../common/settings.js";
import { patternOf, siteAt } from "../sites/index.js";
import { fieldRow, switchControl } from "./fields.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Site} from "../sites/index.js" */

/**
 * Make the row whose switch grants or removes access to a site.
 * @param {Site} site
 * @returns {Section}
 */
export function siteField(site) {
  const origins = [patternOf(site)];
  const show = async () => {
    control.ariaChecked = String(await chrome.permissions.contains({ origins }));
  };
  const control = switchControl(`site-${site.id}`, async (on) => {
    await (on ? chrome.permissions.request({ origins }) : chrome.permissions.remove({ origins }));
    await show();
  });
  control.disabled = !site.optional;
  const offers = site.can.map((capability) => t(`can.${capability}`)).join(" · ");
  const hint = site.optional ? offers : `${t("options.alwaysOn")} ${offers}`;
  return {
    element: fieldRow(control, { label: `${site.name} (${new URL(site.origin).host})`, hint }).element,
    update: show,
  };
}

/**
 * Make the judge's rows. The address and the key are saved together, by a click, since Chrome asks for access
 * only within one.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function judgeFields(worker) {
  const url = h("input", { id: "judgeUrl", type: "url", placeholder: "https://api.example.com/v1" });
  const model = h("input", { id: "judgeModel", spellcheck: "false" });
  const key = h("input", { id: "judgeKey", type: "password", autocomplete: "off" });
  const save = button("saveJudge", t("options.save"), saveJudge, { class: "primary" });
  const forget = button("forgetJudge", t("options.turnOff"), async () => {
    if (!siteAt(savedUrl)) await chrome.permissions.remove({ origins: [`${new URL(savedUrl).origin}/*`] });
    await worker.ask("setting", { name: "judgeUrl", value: "" });
    outcome.report(await worker.ask("judgeKey", { key: "" }));
  });
  const { outcome, element: keyRow } = fieldRow(key);
  keyRow.append(h("div", { class: "row" }, h("span", { class: "grow" }), forget, save));
  let [savedUrl, savedModel] = ["", ""];

  async function saveJudge() {
    const value = url.value.trim();
    const fault = value ? settingFault("judgeUrl", value) : "needs_https";
    if (fault) return outcome.report({ ok: false, code: fault });
    const granted = await chrome.permissions.request({ origins: [`${new URL(value).origin}/*`] });
    if (!granted) return outcome.report({ ok: false, code: "access_refused" });
    const [modelName, secret] = [model.value.trim(), key.value.trim()];
    let answer = await worker.ask("setting", { name: "judgeUrl", value });
    if (answer.ok) answer = await worker.ask("setting", { name: "judgeModel", value: modelName });
    if (answer.ok && secret) answer = await worker.ask("judgeKey", { key: secret });
    if (outcome.report(answer, t("options.saved"))) key.value = "";
  }

  return {
    element: h(
      "div",
      { oninput: () => outcome.show("warn", t("options.unsaved")) },
      fieldRow(url).element,
      fieldRow(model).element,
      keyRow,
    ),
    update({ settings: { judgeUrl, judgeModel }, hasJudgeKey }) {
      if (savedUrl !== judgeUrl) url.value = judgeUrl;
      if (savedModel !== judgeModel) model.value = judgeModel;
      [savedUrl, savedModel] = [judgeUrl, judgeModel];
      key.placeholder = hasJudgeKey ? t("options.keySaved") : "";
      forget.hidden = !judgeUrl;
    },
  };
}
