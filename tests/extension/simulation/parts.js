// The world around the extension: a chat site, its tabs, and a workstation whose Herdr reuses ids.

import { Channel } from "../../../extension/common/channel.js";
import { chatgpt } from "../../../extension/sites/chatgpt.js";
import { view } from "../rules/samples.js";

/** A conversation as the site's server has it. */
export class Conversation {
  messages = [];

  constructor(id) {
    this.id = id;
    this.messages.push(
      { id: `${id}-u`, role: "user", text: "Hello" },
      { id: `${id}-a`, role: "assistant", text: "Hi" },
    );
  }
}

/** A tab: a page that draws a message before it sends it, with the real `Hands` in it. */
export class Tab {
  constructor(world, conversation, id) {
    Object.assign(this, { world, conversation, id });
    world.browser.tabs.add(id);
    this.load();
  }

  load() {
    const { clock, browser } = this.world;
    this.port?.disconnect();
    const turns = structuredClone(this.conversation.messages);
    const page = { turns, openedAt: clock.now, changedAt: clock.now, streaming: false, problem: null };
    Object.assign(this, { page, box: "", display: null });
    const tab = this;
    this.composer = {
      ours: null,
      get text() {
        return tab.box;
      },
      get hasDraft() {
        return tab.box !== "" && tab.box !== this.ours;
      },
      get sendButton() {
        return tab.box && !page.streaming ? { click: () => tab.submit() } : undefined;
      },
      holds: (text) => this.box === text,
      write: (text) => this.#fill(text),
      writeOurs(text) {
        this.ours = text;
        this.write(text);
      },
      onUserInput(listener) {
        tab.beforeInput = listener;
      },
    };
    this.beforeInput = () => {};
    const watcher = { read: () => this.#view(), report: () => this.#report(), noteSubmit() {} };
    const hands = new browser.extension.Hands(chatgpt, this.composer, watcher, this);
    const connect = () => {
      if (this.page !== page) return;
      const handlers = {
        ready: () => [hands.withdraw(), this.#report()],
        look: () => ({ ok: true }),
        type: (params) => hands.type(params),
        press: () => hands.press(),
        withdraw: () => hands.withdraw(),
        reload: () => this.box || this.load(),
        retry: () => page.problem && this.#send(page.turns.pop().text),
        probe: () => ({ ok: true, evidence: this.#evidence() }),
        display: (display) => Object.assign(this, { display }),
      };
      this.port = browser.connect(this.id);
      this.channel = new Channel(this.port, handlers, connect);
    };
    connect();
  }

  close() {
    this.page = null;
    this.port.disconnect();
    this.world.browser.tabs.delete(this.id);
  }

  ask(name, params) {
    return this.channel.ask(name, params);
  }

  /** The person types. */
  type(words) {
    this.beforeInput();
    this.#fill(this.box + words);
  }

  /** The person presses Enter, and gets what was sent. */
  enter() {
    this.beforeInput();
    return this.composer.sendButton ? this.submit() : "";
  }

  submit() {
    const text = this.box;
    this.box = "";
    this.#send(text);
    return text;
  }

  #send(text) {
    const { world, page, conversation } = this;
    const { clock, pick } = world;
    const draw = (changes) =>
      this.page === page && this.#report(Object.assign(page, changes, { changedAt: clock.now }));
    const message = { id: world.newName("m"), role: "user", text };
    const reply = { id: world.newName("r"), role: "assistant", text: "Noted", final: true };
    const fault = world.calm ? "" : pick(["", "", "", "lost", "lost", "answer lost", "swallowed"]);
    world.attempts.push(text);
    if (fault === "swallowed") return this.#report();
    draw({ turns: [...page.turns, message], streaming: true, problem: null });
    if (fault !== "lost") clock.after(pick([10, 150]), () => conversation.messages.push(message, reply));
    if (fault)
      return clock.after(pick([300, 5000, 25_000]), () => draw({ streaming: false, problem: "send_failed" }));
    return clock.after(pick([300, 3000]), () => draw({ streaming: false, turns: [...page.turns, reply] }));
  }

  #evidence() {
    if (!this.world.calm && this.world.pick([true, false])) return { kind: "unknown" };
    return { kind: "conversation", messages: this.conversation.messages, streaming: false };
  }

  #fill(text) {
    this.box = text;
    this.#report();
    if (text && text === this.composer.ours) this.world.onOurTyping(this);
  }

  #view() {
    const url = `https://chatgpt.com/c/${this.conversation.id}`;
    const { page, composer } = this;
    return view({
      ...page,
      url,
      turns: page.turns.slice(-8),
      draft: composer.hasDraft,
      retryable: Boolean(page.problem),
    });
  }

  #report() {
    if (this.page) this.channel.tell("changed", { view: this.#view() });
  }
}

/** The runtime and its Herdr, which has one workspace for each project and numbers them anew at a restart. */
export class Workstation {
  tasks = [];
  #hosts = new Set();

  constructor(world, projects) {
    this.world = world;
    this.restartHerdr(projects);
  }

  restartHerdr(projects) {
    this.workspaces = projects.map((project, index) => ({
      project,
      id: `w${index + 1}`,
      terminal: this.world.newName("term"),
    }));
    this.#push();
  }

  finishTask({ project, id, terminal }, name, ref) {
    const place = { workspace_id: id, pane_id: `${id}:p1`, terminal_id: terminal, folder: project.folder };
    const outcome = {
      state: "completed",
      revision: 1,
      agent: "claude",
      output: name,
      updated_ms: this.world.clock.now,
    };
    this.tasks.push({ task_id: this.world.newName("task"), browser_session_ref: ref, ...place, ...outcome });
    this.#push();
  }

  serve(host) {
    this.#hosts.add(host);
    host.onDisconnect.addListener(() => this.#hosts.delete(host));
    host.onMessage.addListener(({ id, operation, params }) => {
      host.postMessage({ id, answer: { ok: true } });
      if (operation !== "acknowledge") return;
      for (const task of this.tasks.filter(({ task_id }) => task_id in params.revisions))
        this.world.onAcknowledged(task);
      this.tasks = this.tasks.filter(({ task_id }) => !(task_id in params.revisions));
      this.#push();
    });
    this.#push();
  }

  #push() {
    const snapshot = {
      herdr: "live",
      workspaces: this.workspaces.map(({ id, project }) => ({ workspace_id: id, label: project.label })),
      panes: this.workspaces.map(({ id, terminal, project: { folder } }) => ({
        pane_id: `${id}:p1`,
        workspace_id: id,
        terminal_id: terminal,
        agent: "claude",
        status: "idle",
        folder,
      })),
      tasks: this.tasks,
    };
    for (const host of this.#hosts) {
      try {
        host.postMessage({ event: "snapshot", protocol: 1, snapshot });
      } catch {
        this.#hosts.delete(host);
      }
    }
  }
}
