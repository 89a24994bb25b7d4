// The HUD: the small panel in a chat page that shows the conversation's status and its controls.

import { button, h, redraw, toggle } from "../common/dom.js";
import { explain, t } from "../common/i18n.js";
import { island } from "./island.js";

/** @import {Answer, Display} from "../common/types.js" */
/** @import {WorkerLine} from "../common/channel.js" */

const NEED_THE_USER = ["why.unrecognised", "status.doubt", "status.closed"];

/** Draws the HUD, and passes the user's clicks to the worker. */
export class Hud {
  #worker;
  #island;
  /** @type {Display | null} */
  #display = null;
  /** @type {Answer | null} Why the user's last request was refused. */
  #refusal = null;
  /** @type {boolean | null} Null until the user has opened or closed it. */
  #open = null;
  // One element for good, or a screen reader would not announce its changes.
  #status = h("span", { class: "status", role: "status" });

  /**
   * @param {WorkerLine} worker
   * @param {AbortSignal} signal
   */
  constructor(worker, signal) {
    this.#worker = worker;
    this.#island = island("hud", signal);
  }

  /** @param {Display | null} display */
  show(display) {
    if (display?.status.key !== this.#display?.status.key) this.#refusal = null;
    this.#display = display;
    this.#draw();
  }

  /**
   * Show why a request was refused, or clear that if it succeeded.
   * @param {Answer} answer
   */
  report(answer) {
    this.#refusal = answer.ok ? null : answer;
    this.#draw();
  }

  /**
   * Make a click handler that sends a request and reports its answer.
   * @param {string} request
   * @param {object} [params]
   */
  #asking(request, params) {
    return async () => this.report(await this.#worker.ask(request, params));
  }

  #draw() {
    const { host, body } = this.#island;
    const display = this.#display;
    if (!display) return host.remove();
    if (!host.isConnected) document.documentElement.append(host);
    const { status, workspaces, waiting, notice, inDoubt, bridge, auto } = display;
    const uncertain = inDoubt !== null;
    const inUse = workspaces.length > 0 || auto || Boolean(bridge) || NEED_THE_USER.includes(status.key);
    const open = this.#open ?? inUse;
    const fold = () => {
      this.#open = !open;
      this.#draw();
    };
    this.#status.textContent = t(status.key, status.values);
    const title = workspaces.join(", ") || "Herdr";
    const refusal = this.#refusal && explain(this.#refusal);
    body.lang = display.language;
    body.classList.toggle("open", open || Boolean(refusal || notice || uncertain));
    redraw(
      body,
      h(
        "button",
        { type: "button", class: "head", "data-key": "fold", "aria-expanded": String(open), onclick: fold },
        h("span", { class: `dot ${status.tone}` }),
        h("span", { class: "name" }, title),
        waiting > 0 &&
          h("span", { class: "badge", title: t("status.waiting", { count: waiting }) }, String(waiting)),
        h("span", { class: "chevron" }),
      ),
      (open || uncertain) && this.#status,
      inDoubt && h("p", { class: "quoted", title: inDoubt }, inDoubt),
      uncertain &&
        h(
          "div",
          { class: "row" },
          button("again", t("hud.sendAgain"), this.#asking("resolve", { again: true })),
          button("skip", t("hud.skip"), this.#asking("resolve", { again: false })),
        ),
      refusal && this.#note(refusal, () => this.report({ ok: true })),
      !refusal && notice && this.#note(explain({ code: notice }), this.#asking("dismiss")),
      bridge?.running && button("stop", t("hud.stop"), this.#asking("stopBridge"), { class: "danger" }),
      ...(open ? this.#controls(display) : []),
    );
  }

  /**
   * @param {string} text
   * @param {() => unknown} dismiss
   */
  #note(text, dismiss) {
    const close = button("dismiss", "×", dismiss, { class: "icon", "aria-label": t("hud.dismiss") });
    return h("div", { class: "note warn", role: "alert" }, h("span", {}, text), close);
  }

  /** @param {Display} display */
  #controls({ auto, handoff }) {
    const unavailable = handoff.refusal && explain({ code: handoff.refusal });
    return [
      h(
        "div",
        { class: "row" },
        button("continue", t("hud.continue"), this.#asking("continue")),
        button("check", t("hud.check"), this.#asking("check")),
        handoff.running
          ? button("cancel", t("hud.cancelHandoff"), this.#asking("cancelHandoff"))
          : // Still focusable and clickable when unavailable, so that the reason can be had without a mouse.
            button("handoff", t("hud.handoff"), this.#asking("handoff"), {
              "aria-disabled": String(Boolean(unavailable)),
              title: unavailable,
            }),
      ),
      h(
        "div",
        { class: "row foot" },
        toggle("auto", t("hud.auto"), auto, (on) => this.#asking("auto", { on })()),
        button("panel", t("panel.title"), this.#asking("openPanel"), { class: "link" }),
      ),
    ];
  }
}
