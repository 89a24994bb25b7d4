// Just enough of Chrome to run the extension's real service worker, and to stop it at any moment.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { event, portPair } from "./clock.js";

const EXTENSION = fileURLToPath(new URL("../../../extension/", import.meta.url));
const ORIGIN = "chrome-extension://simulated";

globalThis.chrome = { runtime: {} }; // all that a `Channel` outside the worker reads

/** Bundle the worker and the content script's hands. `flaw` is [file, text, replacement]. */
export async function loadExtension(flaw) {
  const spoil = (builder) =>
    builder.onLoad({ filter: /\.js$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8");
      if (path !== EXTENSION + flaw?.[0]) return { contents: source };
      if (!source.includes(flaw[1])) throw new Error(`${flaw[0]} no longer has: ${flaw[1]}`);
      return { contents: source.replace(flaw[1], flaw[2]) };
    });
  const bundle = async (entry) => {
    const options = {
      bundle: true,
      write: false,
      globalName: "made",
      plugins: [{ name: "spoil", setup: spoil }],
    };
    return (await build({ entryPoints: [EXTENSION + entry], ...options })).outputFiles[0].text;
  };
  const globals = ["chrome", "Date", "setTimeout", "clearTimeout", "location", "navigator", "console"];
  return {
    startWorker: new Function(...globals, await bundle("worker/main.js")),
    Hands: new Function(`${await bundle("content/hands.js")}; return made.Hands`)(),
  };
}

export class Browser {
  storage = {};
  tabs = new Set();
  front = null;
  errors = [];
  #worker = null;

  constructor(world, extension) {
    this.world = world;
    this.extension = extension;
  }

  /** Connect as a content script does or, with no tab, as the Control Center. It starts the worker. */
  connect(tabId) {
    this.#worker ??= this.#start();
    const [ours, theirs] = this.#ports(this.#worker);
    theirs.sender = tabId
      ? { origin: "https://chatgpt.com", frameId: 0, tab: { id: tabId } }
      : { origin: ORIGIN };
    this.#worker.onConnect.fire(theirs);
    return ours;
  }

  stopWorker() {
    const worker = this.#worker;
    this.#worker = null;
    if (!worker) return;
    worker.alive = false;
    for (const port of worker.ports) port.disconnect();
  }

  bringToFront(tabId) {
    this.front = tabId;
    this.#worker?.onActivated.fire();
  }

  #ports(worker) {
    const pair = portPair(this.world.clock, () => this.world.pick([1, 2, 5, 40]));
    worker.ports.push(pair[1]);
    return pair;
  }

  #start() {
    const { clock, pick, workstation } = this.world;
    const worker = { alive: true, ports: [], onConnect: event(), onActivated: event() };
    const later = (action, ms) => clock.after(ms, () => worker.alive && action());
    let lastWriteAt = 0;
    const onDisk = (action) =>
      new Promise((resolve) => {
        lastWriteAt = Math.max(lastWriteAt, clock.now + pick([1, 5, 80]));
        later(() => resolve(action()), lastWriteAt - clock.now);
      });
    const nothing = async () => {};
    const chrome = {
      storage: {
        local: {
          setAccessLevel: nothing,
          get: () => onDisk(() => structuredClone(this.storage)),
          set: (changes) => onDisk(() => Object.assign(this.storage, JSON.parse(JSON.stringify(changes)))),
          remove: (keys) => onDisk(() => keys.map((key) => delete this.storage[key])),
        },
      },
      runtime: {
        onConnect: worker.onConnect,
        onInstalled: event(),
        connectNative: () => {
          const [host, port] = this.#ports(worker);
          workstation.serve(host);
          return port;
        },
      },
      tabs: {
        query: async ({ active }) =>
          [...this.tabs].filter((id) => !active || id === this.front).map((id) => ({ id, windowId: 1 })),
        update: nothing,
        onActivated: worker.onActivated,
        onReplaced: event(),
        onRemoved: event(),
      },
      windows: { onFocusChanged: event() },
      permissions: {
        contains: async ({ origins }) => origins[0].includes("chatgpt"),
        onAdded: event(),
        onRemoved: event(),
      },
      scripting: { getRegisteredContentScripts: async () => [] },
      sidePanel: { setPanelBehavior: nothing },
      action: { setBadgeText: nothing, setBadgeBackgroundColor: nothing },
    };
    const log = { error: (...values) => worker.alive && this.errors.push(values) };
    const time = [{ now: () => clock.now }, later, (id) => clock.cancel(id)];
    this.extension.startWorker(chrome, ...time, { origin: ORIGIN }, { language: "en" }, log);
    return worker;
  }
}
