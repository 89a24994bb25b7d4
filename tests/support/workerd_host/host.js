// Runs a Python Worker on workerd without the download that workerd's own Python support needs.
// biome-ignore-all assist/source/organizeImports: the shim must be evaluated before Pyodide
import { restore } from "shim.js";
import * as cloudflareWorkers from "cloudflare:workers";
import loaderSource from "loader.py";
import * as meter from "meter.js";
import createPyodideModule from "pyodide.asm.mjs";
import { loadPyodide } from "pyodide.mjs";
import upload from "upload.zip";

const pyodide = await loadPyodide({
  indexURL: "file:///pyodide/",
  createPyodideModule,
  lockFileContents: { info: { python: "3.14.2", abi_version: "2026_0" }, packages: {} },
  env: { PYTHONHASHSEED: "111" },
});

const statelessContexts = new WeakSet();
pyodide.registerJsModule("_cloudflare_compat_flags", { ...Cloudflare.compatibilityFlags });
pyodide.registerJsModule("_pyodide_entrypoint_helper", {
  cloudflareWorkersModule: cloudflareWorkers,
  doAnImport: (name) => import(name),
  // As in production, a Durable Object's context is left alone, so its waitUntil loses the proxy.
  patchWaitUntil(context) {
    if (!statelessContexts.delete(context)) return;
    const waitUntil = context.waitUntil.bind(context);
    context.waitUntil = (borrowed) => {
      const kept = borrowed.copy?.() ?? borrowed;
      waitUntil(Promise.resolve(kept).finally(() => kept.destroy?.()));
    };
  },
});

// A snapshot can hold a JavaScript value only if it can be found again by name.
function hasGlobalName(value) {
  const names = (scope) =>
    scope ? [...Object.getOwnPropertyNames(scope), ...names(Object.getPrototypeOf(scope))] : [];
  return value === globalThis || names(globalThis).some((name) => globalThis[name] === value);
}

pyodide.unpackArchive(upload, "zip", { extractDir: "/worker" });
pyodide.FS.writeFile("/worker/_loader.py", loaderSource);
pyodide.runPython("import sys; sys.path[:0] = ['/worker', '/worker/python_modules']");
const loader = pyodide.pyimport("_loader");
const callConverted = loader.call_converted;

// The real functions go back first: the Worker's modules may import them by name.
restore();
meter.watchTimers();
const worker = loader.import_worker(cloudflareWorkers.env.MAIN_MODULE, hasGlobalName);
const { Default: PythonDefault, Hub: PythonHub } = worker;

async function settle(awaitable) {
  try {
    return await awaitable;
  } finally {
    awaitable?.destroy?.();
  }
}

export default class extends cloudflareWorkers.WorkerEntrypoint {
  async fetch(request) {
    if (request.url.endsWith("/__host/counters")) {
      return Response.json({ ...meter.report(), python_heap_bytes: pyodide._module.HEAP8.length });
    }
    meter.count("worker_requests");
    statelessContexts.add(this.ctx);
    const instance = PythonDefault(this.ctx, this.env);
    try {
      return await settle(callConverted(instance, "fetch", request, this.env, this.ctx));
    } finally {
      instance.destroy();
    }
  }
}

export class Hub extends cloudflareWorkers.DurableObject {
  #instance;

  constructor(ctx, env) {
    super(ctx, env);
    if (env.EMPTY_HUB) return; // to measure the forwarding Worker alone
    meter.count("wakes");
    meter.watchStorage(ctx.storage);
    this.#instance = PythonHub(ctx, env);
  }

  #callRaw(method, args) {
    return meter.busyWith(() => settle(this.#instance[method].callRelaxed(...args)));
  }

  fetch(request) {
    if (!this.#instance) return request.text().then((text) => new Response(text));
    meter.count("object_requests");
    return meter.busyWith(() => settle(callConverted(this.#instance, "fetch", request)));
  }

  alarm(...args) {
    meter.count("object_requests");
    return this.#callRaw("alarm", args);
  }

  webSocketMessage(...args) {
    meter.count("websocket_messages");
    return this.#callRaw("webSocketMessage", args);
  }

  webSocketClose(...args) {
    return this.#callRaw("webSocketClose", args);
  }

  webSocketError(...args) {
    return this.#callRaw("webSocketError", args);
  }
}
