// Whether the runtime and Herdr can be reached, and what to check if not.

import { button, h, redraw, whenChanged } from "../common/dom.js";
import { t } from "../common/i18n.js";

/** @import {Section} from "../common/app.js" */
/** @import {WorkerLine} from "../common/channel.js" */
/** @import {Model} from "../worker/panels.js" */

/** @param {Model} model */
function linkOf({ link, snapshot }) {
  if (link.state === "unavailable") return { tone: "bad", key: "link.unavailable" };
  if (link.state !== "live") return { tone: "warn", key: `link.${link.state}` };
  if (snapshot?.herdr === "reconnecting") return { tone: "warn", key: "link.herdrSilent" };
  return snapshot?.herdr === "absent"
    ? { tone: "warn", key: "link.noHerdr" }
    : { tone: "good", key: "link.live" };
}

/**
 * Build the panel's header.
 * @param {WorkerLine} worker
 * @returns {Section}
 */
export function header(worker) {
  const status = h("div", { class: "line small muted", role: "status", id: "link" });
  const refresh = button(
    "refresh",
    t("panel.refresh"),
    async () => {
      refresh.ariaDisabled = "true";
      await worker.ask("refresh");
      refresh.ariaDisabled = null;
      dispatchEvent(new Event("refreshed"));
    },
    { class: "link" },
  );
  const element = h(
    "header",
    { class: "line" },
    h("img", { src: "../icons/icon.svg", alt: "", width: 28, height: 28 }),
    h("div", { class: "grow" }, h("h1", {}, t("panel.title")), status),
    refresh,
    button("options", t("options.title"), () => chrome.runtime.openOptionsPage(), { class: "link" }),
  );
  const draw = whenChanged((/** @type {ReturnType<typeof linkOf>} */ { tone, key }) =>
    redraw(status, h("span", { class: `dot ${tone}` }), t(key)),
  );
  return { element, update: (model) => draw(linkOf(model)) };
}

/**
 * @param {Model} model
 * @returns {{text: string, command?: string} | null}
 */
function adviceFor({ link, storageFault, settings }) {
  if (storageFault) return { text: t(`why.${storageFault}`) };
  if (link.state !== "unavailable" || !link.reason) return null;
  const commands = {
    host_missing: "herdr-mcp native-host install",
    host_forbidden: "herdr-mcp native-host status",
    host_failed: "herdr-mcp native-host install",
    runtime_down: "herdr-mcp status",
    version_mismatch: "herdr-mcp extension standalone install",
  };
  const values = { id: chrome.runtime.id, socket: link.socket, address: settings.runtimeAddress };
  return { text: t(`advice.${link.reason}`, values), command: commands[link.reason] };
}

/**
 * Tell a new user what to do next, until a workspace has been bound.
 * @returns {Section}
 */
export function firstSteps() {
  const element = h("div", { class: "stack", id: "first-steps" });
  const draw = whenChanged((/** @type {string | null} */ step) =>
    redraw(
      element,
      step && h("p", { class: "note busy" }, h("b", {}, t("first.title")), " ", t(`first.${step}`)),
    ),
  );
  return { element, update: (model) => draw(nextStep(model)) };
}

/** @param {Model} model */
function nextStep({ everBound, snapshot, page }) {
  if (everBound || !snapshot) return null; // without the runtime, `trouble` says what to do
  if (snapshot.herdr !== "live" || !snapshot.workspaces.length) return "herdr";
  return page ? "bind" : "chat";
}

/**
 * Say what to run when the runtime can't be reached.
 * @returns {Section}
 */
export function trouble() {
  const element = h("div", { class: "stack", id: "trouble", role: "alert" });
  const draw = whenChanged((/** @type {ReturnType<typeof adviceFor>} */ advice) =>
    redraw(
      element,
      advice && h("p", { class: "note bad" }, advice.text, advice.command && h("code", {}, advice.command)),
    ),
  );
  return { element, update: (model) => draw(adviceFor(model)) };
}
