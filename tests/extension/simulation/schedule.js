// One seeded story of a person, two conversations and a Herdr, and what must hold at its end.

import assert from "node:assert/strict";
import { Channel } from "../../../extension/common/channel.js";
import { picker } from "../rules/samples.js";
import { Browser } from "./browser.js";
import { Clock } from "./clock.js";
import { Conversation, Tab, Workstation } from "./parts.js";

const STEPS = 45;
// Two of them have the same label, as checkouts of one repository do.
const PROJECTS = [
  { label: "app", folder: "/code/app" },
  { label: "app", folder: "/clients/app" },
  { label: "blog", folder: "/blog" },
];
const NAMES = /\b(?:said|result)[a-z]+/g;

class World {
  clock = new Clock();
  conversations = [new Conversation("a"), new Conversation("b")];
  tabs = [];
  calm = false; // nothing fails any more
  attempts = []; // every message that a page set out to send
  queued = new Set(); // what the extension said that it had stored
  repeatsAllowed = new Map(); // by name, how often the person said to send it again
  homes = new Map(); // by name, the conversations that it may reach
  skipped = new Set();
  #bound = new Map(this.conversations.map((conversation) => [conversation, new Set()]));
  #quiet = new Map(this.conversations.map((conversation) => [conversation, new Set()]));
  #projectOf = new Map();
  #count = 0;

  constructor(extension, seed) {
    this.pick = picker(seed * 7919 + 13);
    this.browser = new Browser(this, extension);
    this.workstation = new Workstation(this, PROJECTS);
  }

  /** In letters, since the extension knows a message by its letters. */
  newName(prefix) {
    return prefix + [...String(++this.#count)].map((digit) => "abcdefghij"[digit]).join("");
  }

  onOurTyping(tab) {
    if (this.calm) return;
    const { page } = tab;
    const interruption = this.pick([null, null, null, "type", "enter", "stop"]);
    this.clock.after(this.pick([1, 33, 45, 90]), () => {
      if (tab.page !== page) return;
      if (interruption === "type") this.#type(tab);
      if (interruption === "enter") this.#enter(tab);
      if (interruption === "stop") this.browser.stopWorker();
    });
  }

  onAcknowledged({ output }) {
    if (!this.#arrivals(output).length)
      this.faults.push(`lost: ${output} was acknowledged and is on no server`);
  }

  faults = [];

  async run() {
    for (const conversation of this.conversations) this.#open(conversation);
    await this.clock.pass(1000);
    for (const tab of this.tabs) {
      await this.#bind(tab);
      await this.#asPanel(tab, "auto", { on: this.pick([true, true, false]) });
    }
    const steps = Object.values(this.#steps);
    for (let step = 0; step < STEPS; step++) {
      await this.pick(steps)(this.pick(this.tabs));
      await this.clock.pass(this.pick([0, 20, 100, 600, 2500, 8000]));
    }
    await this.#calmDown();
    this.#check();
  }

  #steps = {
    type: (tab) => this.#type(tab),
    enter: (tab) => this.#enter(tab),
    queue: (tab) => this.#queue(tab),
    queueMore: (tab) => this.#queue(tab),
    finish: (tab) => this.#finish(tab),
    finishMore: (tab) => this.#finish(tab),
    decide: (tab) => this.#decide(tab, this.pick([true, true, true, false])),
    reload: (tab) => tab.load(),
    duplicate: (tab) => {
      const twins = this.tabs.filter(({ conversation }) => conversation === tab.conversation);
      if (twins.length < 2) return this.#open(tab.conversation);
      tab.close();
      this.tabs = this.tabs.filter((other) => other !== tab);
      return undefined;
    },
    stopWorker: () => this.browser.stopWorker(),
    bind: (tab) => this.#bind(tab),
    unbind: (tab) => this.#unbind(tab),
    restartHerdr: () => {
      const turn = this.pick([0, 1, 2]);
      // Sometimes the extension sees none of it, as when the browser is closed.
      if (this.pick([true, false])) this.browser.stopWorker();
      this.workstation.restartHerdr([...PROJECTS.slice(turn), ...PROJECTS.slice(0, turn)]);
    },
  };

  #open(conversation) {
    this.tabs.push(new Tab(this, conversation, ++this.#count));
    this.browser.bringToFront(this.#count);
  }

  #type(tab) {
    const name = this.newName("said");
    this.homes.set(name, new Set([tab.conversation]));
    const before = tab.box === tab.composer.ours ? "" : tab.box;
    tab.type(`${name} `);
    if (tab.box !== `${before}${name} `) this.faults.push(`mixed: the box holds ${JSON.stringify(tab.box)}`);
  }

  #enter(tab) {
    if (tab.box !== tab.composer.ours || tab.box === "") return tab.enter();
    if (tab.enter()) this.faults.push("mixed: the person's Enter sent our text");
    return undefined;
  }

  async #queue(tab) {
    this.#type(tab);
    const { box: text, page } = tab;
    const answer = await this.#answerTo(tab.ask("queue", { text }));
    if (answer?.ok) for (const name of text.match(NAMES)) this.queued.add(name);
    // With no answer they can't know, so they drop it rather than send it twice.
    if (tab.page === page && tab.box.startsWith(text)) tab.composer.write(tab.box.slice(text.length));
  }

  #finish({ conversation }) {
    const workspace = this.pick(this.workstation.workspaces);
    const { id, project } = workspace;
    const name = this.newName("result");
    const ref = this.pick([null, this.browser.storage[`chat:chatgpt/c/${conversation.id}`]?.ref ?? null]);
    const mayHear = (each) =>
      ref
        ? each === conversation && !this.#quiet.get(each).has(id + project.folder)
        : this.#bound.get(each).has(project);
    this.homes.set(name, new Set(this.conversations.filter(mayHear)));
    this.#projectOf.set(name, { project, asker: ref && conversation });
    this.workstation.finishTask(workspace, name, ref);
  }

  async #bind(tab) {
    const { id, project } = this.pick(this.workstation.workspaces);
    const { conversation } = tab;
    this.#bound.get(conversation).add(project);
    this.#quiet.get(conversation).delete(id + project.folder);
    for (const [name, { project: source, asker }] of this.#projectOf) {
      if (source === project && (!asker || asker === conversation)) this.homes.get(name).add(conversation);
    }
    await this.#asPanel(tab, "bind", { workspaceId: id, label: project.label });
  }

  async #unbind(tab) {
    const { conversation } = tab;
    await this.clock.pass(500);
    const bound = this.browser.storage[`scope:chatgpt/c/${conversation.id}`]?.workspaces[0];
    if (!bound || !(await this.#asPanel(tab, "unbind", { workspaceId: bound.id }))?.ok) return;
    const project = PROJECTS.find(({ folder }) => bound.folders.includes(folder));
    this.#quiet.get(conversation).add(bound.id + project.folder);
    const left = this.browser.storage[`scope:chatgpt/c/${conversation.id}`].workspaces;
    if (left.some(({ folders }) => folders.includes(project.folder))) return; // bound under another id too
    this.#bound.get(conversation).delete(project);
  }

  async #decide(tab, again) {
    const outgoing = this.browser.storage[`chat:chatgpt/c/${tab.conversation.id}`]?.outgoing;
    if (typeof tab.display?.inDoubt !== "string" || !outgoing) return;
    for (const name of outgoing.text.match(NAMES) ?? []) {
      if (again) this.repeatsAllowed.set(name, (this.repeatsAllowed.get(name) ?? 0) + 1);
      else this.skipped.add(name);
    }
    await this.#answerTo(tab.ask("resolve", { again }));
  }

  async #asPanel(tab, request, params) {
    const port = this.browser.connect();
    const ready = Promise.withResolvers();
    const channel = new Channel(port, { ready: ready.resolve }, ready.resolve);
    await this.#answerTo(ready.promise);
    await this.clock.pass(300);
    const page = { tabId: tab.id, chatKey: `chatgpt/c/${tab.conversation.id}` };
    const answer = await this.#answerTo(channel.ask(request, { ...page, ...params }));
    port.disconnect();
    return answer;
  }

  async #answerTo(request) {
    let settled = null;
    void request.then((answer) => {
      settled = { answer };
    });
    for (let wait = 0; !settled && wait < 100; wait++) await this.clock.pass(20);
    return settled?.answer;
  }

  /** The faults stop, and the person reloads and says to send again whatever is in doubt. */
  async #calmDown() {
    this.calm = true;
    for (let round = 0; round < 3; round++) {
      await this.clock.pass(1000);
      for (const tab of this.tabs) tab.load();
      await this.clock.pass(16_000);
      for (const tab of this.tabs) await this.#decide(tab, true);
      await this.clock.pass(4000);
    }
  }

  #arrivals(name) {
    return this.conversations.flatMap((conversation) =>
      conversation.messages.filter(({ text }) => text.match(NAMES)?.includes(name)).map(() => conversation),
    );
  }

  #check() {
    for (const [name, homes] of this.homes) {
      const arrivals = this.#arrivals(name);
      if (this.queued.has(name) && !arrivals.length && !this.skipped.has(name))
        this.faults.push(`lost: ${name}`);
      if (arrivals.length > 1 + (this.repeatsAllowed.get(name) ?? 0)) this.faults.push(`doubled: ${name}`);
      if (arrivals.some((conversation) => !homes.has(conversation))) this.faults.push(`misdirected: ${name}`);
    }
    assert.deepEqual(this.browser.errors, []);
  }
}

/** Play one seed, and give its faults and how much it did. */
export async function play(extension, seed) {
  const world = new World(extension, seed);
  await world.run();
  const arrived = world.conversations.flatMap(({ messages }) =>
    messages.flatMap(({ text }) => text.match(NAMES) ?? []),
  );
  return { faults: world.faults, arrived, repeats: world.repeatsAllowed.size };
}
