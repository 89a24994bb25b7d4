// What the review screen shows, kept fresh while the panel is in view.

/** @import {WorkerLine} from "../common/channel.js" */

/**
 * @typedef {{repository: string, ref: string, old: string, new: string | null, to_go_back: string}} MovedRef
 * @typedef {{moved_refs?: MovedRef[], not_kept?: string[], no_checkpoint?: string[]}} BeyondUndo
 * @typedef {BeyondUndo & {change_id: string | null, at_ms: number, root: string, tool: string,
 *   connector: string, connector_id?: string, chat_id?: string, command?: string, agent?: string,
 *   exit_code?: number, running?: boolean, undone: boolean, undoes?: string, shared_with?: string[],
 *   may_hold_others_work?: boolean, files: {path: string, action: string}[], files_total?: number}} Change
 * @typedef {{session_id: string, folder: string, command: string, connector: string | null,
 *   sandboxed: boolean | null, started_ms: number}} Command
 * @typedef {{id: string, kind: string, connector: string, connector_id: string, asked_ms: number,
 *   command?: string, folder?: string, stdin?: string, reason?: string, host?: string}} Request
 * @typedef {{id: number, at_ms: number, connector: string, tool: string, target: string | null,
 *   outcome: string}} Call
 * @typedef {{changes: Change[], more: boolean, running: Command[], requests: Request[], paused: boolean,
 *   calls: Call[], version?: string}} Review
 */

const POLL_MS = 2000;
const PAGE = 30;

/** The latest review from the runtime, which the panel's sections share. */
export class ReviewState {
  /** @type {Review | null} Null while the runtime is away. */
  #review = null;
  #limit = PAGE;
  #online = false;
  #queue = Promise.resolve();
  #loading = 0;
  /** @type {((review: Review | null) => void)[]} */
  #listeners = [];

  /**
   * @param {WorkerLine} worker
   * @param {() => boolean} isShown False once the panel has been built anew.
   */
  constructor(worker, isShown) {
    this.worker = worker;
    const poll = setInterval(() => {
      if (!isShown()) clearInterval(poll);
      else if (this.#online && !document.hidden && !this.#loading) void this.load();
    }, POLL_MS);
    addEventListener("refreshed", () => isShown() && this.load({ afresh: true }));
  }

  /** @param {(review: Review | null) => void} listener */
  listen(listener) {
    this.#listeners.push(listener);
    listener(this.#review);
  }

  /** @param {boolean} online */
  setOnline(online) {
    if (online !== this.#online) void this.load({ afresh: true });
    this.#online = online;
  }

  showOlder() {
    this.#limit += PAGE;
    return this.load();
  }

  /** Loads take turns, so that an older answer can't replace a newer. */
  load({ afresh = false } = {}) {
    this.#loading++;
    this.#queue = this.#queue.then(async () => {
      const known = afresh ? null : this.#review?.version;
      const [answer, { entries: calls = [] }] = await Promise.all([
        this.worker.ask("review", { limit: this.#limit, known }),
        this.worker.ask("activity"),
      ]);
      this.#review = answer.ok ? /** @type {Review} */ ({ ...this.#review, ...answer, calls }) : null;
      this.#loading--;
      for (const listener of this.#listeners) listener(this.#review);
    });
    return this.#queue;
  }
}
