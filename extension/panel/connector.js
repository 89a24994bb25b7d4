// Approving a connector by typing the code from its sign-in page. What is said here comes from the
// runtime's offer, which the terminal shows too.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, setUnavailable } from "../common/dom.js";
import { offerText, t } from "../common/i18n.js";
import { plain } from "../common/text.js";
import { SCOPES } from "../rules/bridge.js";
import { ago, facts, labelledBox, scopePicker } from "./parts.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Offer} from "../common/types.js" */

/**
 * Draw the plain choices, with the single scopes folded away beneath them.
 * @param {Offer} offer
 */
function accessPicker({ choices, preselected }) {
  const scopes = SCOPES.filter((scope) => choices.some((choice) => choice.scopes.includes(scope)));
  const picker = scopePicker(scopes, choices.find(({ id }) => id === preselected)?.scopes ?? []);
  const warnings = h("div", { class: "stack", id: "connector-warnings" });
  const rows = choices.map((choice) => {
    const { id, title, meaning, recommended, unavailable } = choice;
    const onchange = () => picker.choose(choice.scopes);
    const radio = h("input", {
      type: "radio",
      name: "access",
      value: id,
      disabled: Boolean(unavailable),
      onchange,
    });
    const name = offerText({ code: `${id}.title`, text: title });
    const detail = offerText(unavailable ?? { code: `${id}.meaning`, text: meaning });
    return {
      choice,
      radio,
      row: labelledBox(radio, recommended ? t("connector.recommended", { name }) : name, detail),
    };
  });

  /** Keep the choice and its warnings true to the scopes that are ticked. */
  function follow() {
    const ticked = picker.chosen();
    for (const { choice, radio } of rows) radio.checked = String(choice.scopes) === String(ticked);
    const unconfined = ticked.includes("exec") || ticked.includes("agents");
    const said = unconfined ? choices.flatMap((choice) => choice.warnings) : [];
    redraw(warnings, ...said.map((warning) => h("p", { class: "note warn small" }, offerText(warning))));
  }

  const element = h(
    "fieldset",
    { class: "stack small", onchange: follow },
    h("legend", {}, t("connector.access")),
    ...rows.map(({ row }) => row),
    scopes.length > 1 && h("details", {}, h("summary", {}, t("connector.scopes")), picker.element),
  );
  follow();
  return { element, warnings, chosen: picker.chosen };
}

/**
 * Draw the roots that the connector would get, each of which can be left out.
 * @param {Offer} offer
 */
function rootPicker({ roots, root_notes: notes }) {
  const limit = h("input", { type: "checkbox", id: "connector-limit" });
  const boxes = roots.map(({ path }) => h("input", { type: "checkbox", value: path, checked: true }));
  const more = h("p", { class: "muted" }, notes.map(offerText).join(" "));
  const follow = (/** @type {Event} */ event) => {
    // Leaving a root out is a limit; lifting the limit brings every root back.
    if (event.target !== limit) limit.checked = true;
    else if (!limit.checked) for (const box of boxes) box.checked = true;
    more.hidden = limit.checked;
  };
  const element = h(
    "fieldset",
    { class: "stack small", onchange: follow },
    h("legend", {}, t("connector.roots")),
    ...boxes.map((box, index) =>
      labelledBox(box, plain(box.value), roots[index]?.from_pane ? t("connector.fromPane") : ""),
    ),
    roots.length ? labelledBox(limit, "", t("connector.onlyThese")) : h("p", {}, t("connector.noRoots")),
    more,
  );
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return { element, chosen: () => (limit.checked ? { limit_roots: true, roots: ticked() } : {}) };
}

/**
 * Build the section in which a code is looked up and its request decided.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function connector(worker) {
  const request = h("div", { class: "stack ruled", id: "connector-request" });
  const outcome = outcomeLine();
  const code = h("input", {
    id: "connector-code",
    class: "code grow",
    inputmode: "numeric",
    autocomplete: "off",
    maxlength: 12,
    placeholder: t("connector.code"),
    "aria-label": t("connector.code"),
    oninput: () => redraw(request),
    onkeydown: (event) => event.key === "Enter" && find(),
  });
  const lookUp = button("find", t("connector.find"), find);

  async function find() {
    const typed = code.value;
    const found = await worker.ask("connector.find", { code: typed });
    const answer = found.ok && !found.offer ? { ok: false, code: "runtime_too_old" } : found;
    if (!outcome.report(answer) || typed !== code.value) return redraw(request);
    /** @type {Offer} */
    const offer = found.offer;
    const [access, roots] = [accessPicker(offer), rootPicker(offer)];
    const decide = async (/** @type {boolean} */ approve) => {
      const limits = { scopes: access.chosen(), ...roots.chosen() };
      const decision = await worker.ask("connector.decide", {
        code: typed,
        request_id: found.request_id,
        approve,
        ...limits,
      });
      if (!outcome.report(decision, t(approve ? "connector.approved" : "connector.denied"))) return;
      redraw(request);
      code.value = "";
      code.focus();
    };
    redraw(
      request,
      facts([
        [t("connector.client"), found.client_name],
        [t("connector.identity"), offerText(offer.identity)],
        [t("connector.redirect"), found.redirect_host],
        [t("connector.asked"), [ago(found.age_ms), found.address].filter(Boolean).join(" · ")],
      ]),
      access.element,
      roots.element,
      access.warnings,
      h("p", { class: "note warn small" }, offerText(offer.caution)),
      h(
        "div",
        { class: "row" },
        h("span", { class: "grow" }),
        button("deny", t("connector.deny"), () => decide(false)),
        button("approve", t("connector.approve"), () => decide(true), { class: "primary" }),
      ),
    );
  }

  return {
    element: titled(
      "connector",
      h("div", { class: "card stack" }, h("div", { class: "line" }, code, lookUp), request, outcome.element),
    ),
    update: ({ snapshot }) => setUnavailable(lookUp, !snapshot && t("why.runtime_unavailable")),
  };
}
