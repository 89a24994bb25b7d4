// The Pinned Target, and what can be done to it.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { newId, plain } from "../common/text.js";
import { methodPreview } from "./method-preview.js";
import { facts, folderName, labelled, paneName, stateTag } from "./parts.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Answer, Pane, Pin} from "../common/types.js" */

/**
 * What the user has typed for each pane, and what came of their last action there. Words meant for an agent
 * must never be found where one key would run them in a shell.
 * @type {Map<string, {text: string, answer?: Answer, success?: string}>}
 */
const drafts = new Map();

/** @param {Pin | null} pin */
function draftFor(pin) {
  const key = JSON.stringify([pin?.terminal_id, pin?.agent]);
  const draft = drafts.get(key) ?? { text: "" };
  drafts.set(key, draft);
  return draft;
}

/**
 * Build the section for the pinned pane.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function target(worker) {
  /** @type {Pin | null} */
  let pin = null;
  let mode = "";
  let busy = false;
  let draft = draftFor(null);

  const head = h("div", { class: "stack" });
  const modes = h("div", { class: "modes", role: "group" });
  const output = h("div", { class: "stack" });
  const outcome = outcomeLine();
  const preview = methodPreview(worker, () => pin?.pane_id);
  const text = h("textarea", {
    rows: 3,
    id: "target-text",
    oninput() {
      draft.text = text.value;
    },
    onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(),
  });
  const send = button("send", "", submit, { class: "primary" });
  const form = h("div", { class: "stack" }, text);
  const inspect = button("inspect", t("target.inspect"), async () => {
    const answer = await act("inspect");
    if (!answer?.ok) return;
    const rows = Object.entries(answer.details);
    redraw(output, facts(rows.map(([name, value]) => [t(`detail.${name}`), value])));
  });
  const tail = button("tail", t("target.tail"), async () => {
    const answer = await act("tail");
    if (!answer?.ok) return;
    const screen = h("pre", { tabindex: 0 }, plain(answer.text) || t("target.noOutput"));
    redraw(output, screen);
    screen.scrollTop = screen.scrollHeight;
  });
  const buttons = h("div", { class: "row" }, inspect, tail, h("span", { class: "grow" }), send);
  const controls = h("div", { class: "stack" }, modes, form, preview.element, buttons, output);

  /**
   * Send one request at a time, each with a key of its own. Nothing is ever sent again by itself.
   * The answer is null if the user has pinned another pane meanwhile.
   * @param {string} action
   * @param {{text: string}} [params]
   */
  async function act(action, params) {
    if (busy) return null;
    const own = draft;
    busy = true;
    controls.ariaBusy = "true";
    const answer = await worker.ask("act", {
      action,
      terminalId: pin?.terminal_id,
      key: newId("cc_"),
      ...params,
    });
    busy = false;
    controls.ariaBusy = null;
    Object.assign(own, { answer, success: params && t(`target.${action}.done`) });
    if (answer.ok && own.text === params?.text) own.text = "";
    showDraft();
    return own === draft ? answer : null;
  }

  function showDraft() {
    if (text.value !== draft.text) text.value = draft.text;
    outcome.report(draft.answer ?? { ok: true }, draft.success);
  }

  /** @returns {Promise<void>} */
  async function submit() {
    if (text.value.trim()) await act(mode, { text: text.value });
    else text.focus();
  }

  /** @param {string} chosen */
  function choose(chosen) {
    mode = chosen;
    const offered = pin?.agent ? ["prompt", "steer", "method"] : ["run", "method"];
    const choice = (/** @type {string} */ name) =>
      button(`mode:${name}`, t(`target.${name}.tab`), () => choose(name), {
        "aria-pressed": String(name === mode),
      });
    redraw(modes, ...offered.map(choice));
    form.hidden = send.hidden = mode === "method";
    preview.element.hidden = mode !== "method";
    if (mode === "method") return void preview.load();
    send.textContent = text.ariaLabel = t(`target.${mode}.send`);
    text.placeholder = t(`target.${mode}.hint`);
  }

  const draw = whenChanged(
    (/** @type {{pin: Pin | null, pane?: Pane, online: boolean}} */ { pin, pane, online }) => {
      controls.hidden = !pin || Boolean(pin.stale) || !online;
      if (!pin) return redraw(head, h("p", { class: "muted" }, t("target.none")));
      redraw(
        head,
        h(
          "div",
          { class: "line" },
          labelled(paneName(pin), pin.title && pin.agent, folderName(pane)),
          pin.stale ? h("span", { class: "tag warn" }, t("target.stale")) : pane && stateTag(pane),
          button("unpin", t("target.unpin"), () => worker.ask("unpin"), { class: "link" }),
        ),
        pin.stale && h("p", { class: "note warn" }, t(`target.${pin.stale}`)),
        !pin.stale && !online && h("p", { class: "muted" }, t("target.unchecked")),
      );
    },
  );

  return {
    element: titled("target", h("div", { class: "card stack" }, head, controls, outcome.element)),
    update({ pin: next, snapshot }) {
      pin = next;
      if (draftFor(pin) !== draft) {
        draft = draftFor(pin);
        choose(pin?.agent ? "prompt" : "run");
        redraw(output);
        showDraft();
      }
      const pane = snapshot?.panes.find(({ terminal_id }) => terminal_id === pin?.terminal_id);
      draw({ pin, pane, online: Boolean(pane) });
    },
  };
}
