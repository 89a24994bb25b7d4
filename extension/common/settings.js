// What Options can set, with each default and bound.

export const TIMINGS = {
  settleSeconds: { initial: 4, min: 0, max: 600 },
  progressMinutes: { initial: 20, min: 0, max: 1440 },
  confirmSeconds: { initial: 15, min: 1, max: 600 },
  replySeconds: { initial: 30, min: 1, max: 3600 },
  stallSeconds: { initial: 60, min: 1, max: 3600 },
  probeSeconds: { initial: 15, min: 0.2, max: 600 },
  handoffSeconds: { initial: 120, min: 1, max: 3600 },
  handoffTokens: { initial: 80_000, min: 1000, max: 2_000_000 },
};

/** Each template's fields. A template left empty is the language's own. */
export const TEMPLATES = {
  wakeTemplate: ["results", "roster", "ref"],
  progressTemplate: ["results", "roster", "ref"],
  checkTemplate: ["roster", "ref"],
  continueTemplate: ["ref"],
};

const SWITCHES_AND_TEXT = {
  language: "auto",
  projectAuto: false,
  allowOnce: false,
  connectorName: "herdr-mcp",
  judgeUrl: "",
  judgeModel: "",
  runtimeAddress: "http://127.0.0.1:8772",
};

/**
 * @typedef {typeof SWITCHES_AND_TEXT & Record<keyof typeof TIMINGS, number>
 *   & Record<keyof typeof TEMPLATES, string>} Settings
 */

export const DEFAULTS = /** @type {Settings} */ ({
  ...SWITCHES_AND_TEXT,
  ...Object.fromEntries(Object.entries(TIMINGS).map(([name, { initial }]) => [name, initial])),
  ...Object.fromEntries(Object.keys(TEMPLATES).map((name) => [name, ""])),
});

const MAX_TEXT = 4000;

/** @param {URL} url */
const isLoopback = (url) => ["127.0.0.1", "localhost", "[::1]"].includes(url.hostname);

/**
 * Say why `value` can't be saved as the setting `name`, or return null if it can.
 * @param {string} name
 * @param {unknown} value
 */
export function settingFault(name, value) {
  if (!Object.hasOwn(DEFAULTS, name)) return "bad_setting";
  if (typeof value !== typeof DEFAULTS[/** @type {keyof Settings} */ (name)]) return "bad_setting";
  if (typeof value === "number") {
    const { min, max } = TIMINGS[/** @type {keyof typeof TIMINGS} */ (name)];
    return value >= min && value <= max ? null : "out_of_range";
  }
  if (typeof value !== "string") return null;
  if (value.length > MAX_TEXT) return "too_long";
  if (name === "language") return ["auto", "en", "zh", "ja"].includes(value) ? null : "bad_setting";
  if (name === "wakeTemplate" && value && !value.includes("{results}")) return "needs_results";
  const url = URL.parse(value);
  const web = url && !url.username && !url.password && ["http:", "https:"].includes(url.protocol);
  if (name === "runtimeAddress") return web && isLoopback(url) ? null : "needs_loopback";
  if (name === "judgeUrl" && value) {
    return web && (url.protocol === "https:" || isLoopback(url)) ? null : "needs_https";
  }
  return null;
}
