// The only way the extension makes markup: strings become text nodes and are never parsed.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Make an element. `onclick` and the like add listeners, which ignore events that a script made up.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), (event) => event.isTrusted && value(event));
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/** @type {Map<HTMLElement, Child[]>} Drawings that wait for a pressed button to be let go. */
const postponed = new Map();

for (const type of ["pointerup", "pointercancel", "keyup"]) {
  addEventListener(
    type,
    () => {
      if (!postponed.size) return;
      // In a task of its own, since the click comes after this event.
      void scheduler.postTask(() => {
        for (const [parent, children] of [...postponed]) redraw(parent, ...children);
      });
    },
    { capture: true },
  );
}

/**
 * Replace what is in `parent`. The keyboard's focus stays on the control with the same `data-key`.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function redraw(parent, ...children) {
  postponed.delete(parent);
  if (parent.querySelector("button:active")) return void postponed.set(parent, children); // or its click is lost
  const focused = /** @type {Document | ShadowRoot} */ (parent.getRootNode()).activeElement;
  const key = parent.contains(focused) && focused?.getAttribute("data-key");
  parent.replaceChildren(...present(children));
  const again = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/**
 * Wrap `draw` so that it is skipped when its input is as it was last time.
 * @template Input
 * @param {(input: Input) => void} draw
 * @returns {(input: Input) => void}
 */
export function whenChanged(draw) {
  let last = "";
  return (input) => {
    const next = JSON.stringify(input);
    if (next === last) return;
    last = next;
    draw(input);
  };
}

/**
 * Make a button. `key` lets it keep the focus through a `redraw`.
 * @param {string} key
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Parameters<typeof h>[1]} [attributes]
 */
export function button(key, label, onclick, attributes = {}) {
  return h("button", { type: "button", "data-key": key, onclick, ...attributes }, label);
}

/**
 * Grey a control out and say why. It stays focusable, so that pressing it gives the reason without a mouse.
 * @param {HTMLElement} control
 * @param {string | false} reason
 */
export function setUnavailable(control, reason) {
  control.ariaDisabled = reason ? "true" : null;
  control.title = reason || "";
}

/**
 * Make a switch.
 * @param {string} key
 * @param {string} label
 * @param {boolean} on
 * @param {(on: boolean) => unknown} onChange
 * @param {Parameters<typeof h>[1]} [attributes]
 */
export function toggle(key, label, on, onChange, attributes = {}) {
  const state = { class: "switch", role: "switch", "aria-checked": String(on) };
  return button(key, label, () => onChange(!on), { ...state, ...attributes });
}
