// A chat page. Like the real ones, it sends what its editor's model holds, not what the DOM shows, and
// shows a message before the server has it.

import { baseKeymap, splitBlock } from "prosemirror-commands";
import { keymap } from "prosemirror-keymap";
import { schema } from "prosemirror-schema-basic";
import { EditorState } from "prosemirror-state";
import { EditorView } from "prosemirror-view";
import { el, markupFor } from "./markup.js";

const state = { ...JSON.parse(document.getElementById("state").textContent), empty: true, error: null };
state.loaded = state.messages.length;
const markup = markupFor(state);
const thread = el("main");
const controls = el("div", { class: "controls" });
let drawn = [];

const act = {
  send() {
    const text = composer.text();
    if (!text.trim() || state.streaming) return;
    composer.clear();
    void submit({ id: crypto.randomUUID(), role: "user", text });
  },
  retry() {
    const asked = state.messages.findLastIndex(({ role }) => role === "user");
    void submit(state.messages.splice(asked)[0]);
  },
  press: (label) => post("/press", { label }),
};

function richComposer() {
  const send = () => {
    act.send();
    return true;
  };
  const plugins = [keymap({ Enter: send, "Shift-Enter": splitBlock }), keymap(baseKeymap)];
  const box = el("div", { class: "box" });
  const view = new EditorView(box, {
    state: EditorState.create({ schema, plugins }),
    attributes: markup.editor,
    dispatchTransaction(transaction) {
      view.updateState(view.state.apply(transaction));
      edited();
    },
  });
  const text = () =>
    view.state.doc.content.content
      .map((block) => block.textBetween(0, block.content.size, "\n", "\n"))
      .join("\n");
  return { box, text, clear: () => view.dispatch(view.state.tr.delete(0, view.state.doc.content.size)) };
}

function plainComposer() {
  const box = el("textarea", { ...markup.textarea, class: "box" });
  let model = "";
  const set = (text) => {
    model = text;
    edited();
  };
  box.addEventListener("input", () => set(box.value));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    act.send();
  });
  const clear = () => {
    box.value = "";
    set("");
  };
  return { box, text: () => model, clear };
}

function edited() {
  const empty = !composer.text().trim();
  if (empty !== state.empty) update({ empty });
}

function post(path, body) {
  return fetch(path, { method: "POST", body: JSON.stringify({ chat: state.id, ...body }) });
}

async function submit(message) {
  if (state.swallows) return void post("/send", { ...message, swallowed: true });
  update({ messages: [...state.messages, message], streaming: true, error: null });
  const project = /g-p-[0-9a-f]{32}/.exec(location.pathname)?.[0] ?? null;
  if (!state.id && state.site === "chatgpt") {
    history.pushState(null, "", `${project ? `/g/${project}` : ""}/c/local-chatgpt%3A${message.id}`);
  }
  const response = await post("/send", { ...message, project });
  if (!response.ok)
    return update({ streaming: false, error: "Message delivery timed out. Please try again." });
  const { id, path, fault } = await response.json();
  state.id = id;
  history.replaceState(null, "", path);
  await follow(fault);
}

async function follow(fault = "") {
  const response = await fetch(`/stream/${state.id}?${fault}`);
  let rest = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    for (const reply of lines.map((line) => JSON.parse(line))) {
      if (reply.done) return update({ streaming: false });
      update({ messages: [...state.messages.filter(({ id }) => id !== reply.id), reply] });
    }
  }
  update({ streaming: false, error: "A network error occurred." });
}

/** An element stays as long as its markup would, as under a framework. */
function update(changes) {
  Object.assign(state, changes);
  const wanted = state.messages.map((message, index) => markup.message(message, index, state, act));
  if (state.error) wanted.push(markup.error(state.error, act));
  const previous = drawn;
  drawn = wanted.map((element, index) => {
    const html = element.outerHTML + state.messages[index]?.permission?.id;
    if (previous[index]?.html === html) return previous[index];
    if (previous[index]) previous[index].element.replaceWith(element);
    else thread.append(element);
    return { html, element };
  });
  for (const { element } of previous.slice(wanted.length)) element.remove();
  controls.replaceChildren(markup.controls(state, act) || "");
  thread.scrollTop = thread.scrollHeight;
}

/** Following a link in the sidebar: the URL changes first, and the messages once `show` is called. */
window.openChat = async (path) => {
  history.pushState(null, "", path);
  document.title = path;
  const next = await (await fetch(`/state/${path.split("/").at(-1)}`)).json();
  window.show = () => update({ ...next, loaded: next.messages.length });
};

/** Scrolled to the top of a list that draws only the messages in view. */
window.scrollUp = (count) => update({ messages: state.messages.slice(0, count) });

/** From now on Send clears the composer, and nothing else happens. */
window.swallowMessages = () => update({ swallows: true });

const composer = markup.editor ? richComposer() : plainComposer();
const form = markup.form?.(composer.box, controls) ?? el("form", {}, composer.box, controls);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  act.send();
});
document.body.append(el("header", {}, `${location.host} look-alike`), thread, el("footer", {}, form));
update({});
if (state.streaming) void follow();
