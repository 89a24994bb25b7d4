// The review screen: Pause, the commands that are running, what was changed, and the latest calls.

import { outcomeLine, titled } from "../common/app.js";
import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { plain } from "../common/text.js";
import { changes, toolName } from "./changes.js";
import { exactly } from "./exact-text.js";
import { ago, labelled } from "./parts.js";
import { requests } from "./requests.js";
import { ReviewState } from "./review-state.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Call, Command} from "./review-state.js" */

/** @typedef {(operation: string, params: object) => Promise<void>} Act */

/**
 * Build the review's two sections. They are apart because what waits for the owner belongs at the top of the
 * panel.
 * @param {WorkerLine} worker
 * @returns {{requests: Section, activity: Section}}
 */
export function review(worker) {
  const element = titled("activity");
  const state = new ReviewState(worker, () => element.isConnected);
  const outcome = outcomeLine();
  /** @type {Act} */
  const act = async (operation, params) => {
    outcome.report(await worker.ask(operation, params));
    await state.load();
  };
  element.append(pause(state, act), outcome.element, running(state, act), changes(state), calls(state));
  return {
    requests: requests(state),
    activity: { element, update: ({ snapshot }) => state.setOnline(Boolean(snapshot)) },
  };
}

/**
 * @param {ReviewState} state
 * @param {Act} act
 */
function pause(state, act) {
  const element = h("div", { class: "stack", id: "pause" });
  const draw = whenChanged((/** @type {boolean | null} */ paused) => {
    if (paused === null) return redraw(element);
    const flip = () => act("review.pause", { paused: !paused });
    redraw(
      element,
      h(
        "div",
        { class: `line ${paused ? "note warn" : "card"}` },
        h("span", { class: `grow small${paused ? "" : " muted"}` }, t(paused ? "pause.on" : "pause.off")),
        button("pause", t(paused ? "pause.resume" : "pause.pause"), flip, { class: paused && "primary" }),
      ),
    );
  });
  state.listen((review) => draw(review?.paused ?? null));
  return element;
}

/**
 * @param {ReviewState} state
 * @param {Act} act
 */
function running(state, act) {
  const element = h("div", { class: "stack", id: "running" });
  /** @param {Command & {when: string}} command */
  const row = ({ session_id, command, connector, folder, sandboxed, when }) => {
    const facts = [connector, when, folder.split("/").at(-1), sandboxed && t("review.sandboxed")];
    const detail = plain(facts.filter(Boolean).join(" · "));
    return h(
      "li",
      { class: "line" },
      h(
        "span",
        { class: "grow" },
        h("code", { class: "command", title: command }, "$ ", ...exactly(command)),
        h("span", { class: "detail", title: folder }, detail),
      ),
      button(`stop:${session_id}`, t("review.stop"), () => act("review.stop", { session_id }), {
        class: "danger",
      }),
    );
  };
  const draw = whenChanged((/** @type {(Command & {when: string})[]} */ commands) => {
    const heading = h(
      "div",
      { class: "line" },
      h("span", { class: "dot busy" }),
      h("b", {}, t("review.running")),
    );
    const card = h("div", { class: "card list" }, heading, h("ul", {}, ...commands.map(row)));
    redraw(element, commands.length > 0 && card);
  });
  state.listen((review) =>
    draw(
      review?.running.map((command) => ({ ...command, when: ago(Date.now() - command.started_ms) })) ?? [],
    ),
  );
  return element;
}

/**
 * The audit log's latest calls, reads and refusals included.
 * @param {ReviewState} state
 */
function calls(state) {
  const list = h("ul");
  const summary = h("summary", { class: "small" }, t("review.calls"));
  const element = h("details", { id: "calls" }, summary, h("div", { class: "card list" }, list));
  /** @param {Call & {when: string}} call */
  const row = ({ tool, target, connector, outcome, when }) => {
    const name = [toolName(tool), target?.split("/").at(-1)].filter(Boolean).join(" · ");
    const fine = outcome === "ok" || outcome === "replayed";
    return h(
      "li",
      { class: "line", title: target },
      labelled(name, connector, when),
      !fine && h("span", { class: `tag ${outcome === "running" ? "busy" : "warn"}` }, outcome),
    );
  };
  const draw = whenChanged((/** @type {(Call & {when: string})[]} */ shown) => {
    element.hidden = !shown.length;
    redraw(list, ...shown.map(row));
  });
  state.listen((review) =>
    draw(review?.calls.map((call) => ({ ...call, when: ago(Date.now() - call.at_ms) })) ?? []),
  );
  return element;
}
