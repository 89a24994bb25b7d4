// Lets Pyodide's loader run at a Worker's top level, where there is no I/O, timer or randomness.
// Imported first, so that it is in place before Pyodide's modules are evaluated.
import { env } from "cloudflare:workers";
import interpreter from "pyodide.asm.wasm";
import stdlib from "python_stdlib.zip";

// Pyodide compiles small modules as it runs, so these three stay.
const compile = (bytes) => env.UNSAFE_EVAL.newWasmModule(bytes);
WebAssembly.Module = new Proxy(WebAssembly.Module, { construct: (_, [bytes]) => compile(bytes) });
WebAssembly.compile = async (bytes) => compile(bytes);
WebAssembly.instantiateStreaming = async (_, imports) => ({
  module: interpreter,
  instance: await WebAssembly.instantiate(interpreter, imports),
});

const { fetch, setTimeout, process, MessageChannel } = globalThis;
Object.assign(globalThis, {
  process: undefined,
  MessageChannel: undefined,
  window: {},
  location: "file:///",
  fetch: async () => ({ ok: true, arrayBuffer: async () => stdlib }),
  setTimeout: (callback, delay) => (delay ? setTimeout(callback, delay) : queueMicrotask(callback)),
});
crypto.getRandomValues = (array) => array.fill(7);

export function restore() {
  Object.assign(globalThis, { fetch, setTimeout, process, MessageChannel });
  delete globalThis.window;
  delete globalThis.location;
  delete crypto.getRandomValues;
}
