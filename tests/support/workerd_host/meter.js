// Counts what Cloudflare bills. Module state is shared by the Worker and its Durable Object and outlives
// eviction, so reading it wakes nothing.
const counts = {
  worker_requests: 0,
  object_requests: 0,
  websocket_messages: 0,
  rows_read: 0,
  rows_written: 0,
  alarms_set: 0,
  wakes: 0,
  busy_ms: 0, // time with a handler running or a timer pending: the object can't hibernate then
};
const timers = new Set();
let holds = 0;
let heldSince = 0;

function hold() {
  if (holds++ === 0) heldSince = Date.now();
}

function release() {
  if (--holds === 0) counts.busy_ms += Date.now() - heldSince;
}

export const report = () => ({ ...counts, timers: timers.size, handlers: holds - timers.size });

export function count(name) {
  counts[name]++;
}

export async function busyWith(work) {
  hold();
  try {
    return await work();
  } finally {
    release();
  }
}

export function watchTimers() {
  const { setTimeout, clearTimeout } = globalThis;
  const end = (timer) => timers.delete(timer) && release();
  globalThis.setTimeout = (callback, delay) => {
    if (!delay) return setTimeout(callback, 0); // a turn of Python's event loop
    const timer = setTimeout(() => {
      end(timer);
      callback();
    }, delay);
    timers.add(timer);
    hold();
    return timer;
  };
  globalThis.clearTimeout = (timer) => {
    end(timer);
    clearTimeout(timer);
  };
}

export function watchStorage(storage) {
  const { sql } = storage;
  const exec = sql.exec.bind(sql);
  sql.exec = (...query) => {
    const cursor = exec(...query);
    // These are SQLite's own figures, and final once the caller has read the rows.
    queueMicrotask(() => {
      counts.rows_read += cursor.rowsRead;
      counts.rows_written += cursor.rowsWritten;
    });
    return cursor;
  };
  for (const [method, name] of [
    ["setAlarm", "alarms_set"],
    ["put", "rows_written"],
    ["delete", "rows_written"],
  ]) {
    const original = storage[method].bind(storage);
    storage[method] = (...args) => {
      count(name);
      return original(...args);
    };
  }
}
