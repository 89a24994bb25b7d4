// Each site's markup. `state` has messages, streaming, error and empty (the composer is).

export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

/** Enough Markdown to hide a code fence's backticks, as the real sites do. */
function markdown(text, code = (lines) => el("pre", {}, el("code", {}, lines))) {
  return text.split(/^```\w*\n|\n```$/m).flatMap((part, index) => {
    if (index % 2) return [code(part)];
    const paragraphs = part.trim().split("\n\n").filter(Boolean);
    return paragraphs.map((words) =>
      words.startsWith("> ") ? el("blockquote", {}, el("p", {}, words.slice(2))) : el("p", {}, words),
    );
  });
}

const bubble = (attributes, text) => el("div", { ...attributes, "data-bubble": "" }, text);
const tool = (message) => message.tool && el("span", { class: "loading-shimmer" }, message.tool);

function cardParts({ permission }, act) {
  const choice = (label, ...more) =>
    el("button", { type: "button", onclick: () => act.press(label) }, label, ...more);
  return {
    title: el("p", {}, `Allow ChatGPT to use ${permission.app}?`),
    details: el("div", {}, el("p", {}, "Arguments"), el("p", {}, permission.details)),
    buttons: [choice("Always allow"), choice("Deny"), choice("Allow once", el("kbd", {}, "⏎"))],
  };
}

const oldChatgpt = {
  editor: { id: "prompt-textarea" },
  form: (box, controls) => el("form", {}, el("textarea", { hidden: "" }), box, controls),
  controls: (state, act) =>
    state.streaming
      ? el("button", { type: "button", "data-testid": "stop-button" }, "■")
      : el(
          "button",
          { type: "button", "data-testid": "send-button", disabled: state.empty, onclick: act.send },
          "↑",
        ),
  message(message, index, _state, act) {
    const { id, role, text } = message;
    const card = message.permission && cardParts(message, act);
    return el(
      "section",
      { "data-testid": `conversation-turn-${index}` },
      el(
        "div",
        { "data-message-author-role": role, "data-message-id": id },
        role === "user" ? bubble({}, text) : el("div", { class: "markdown" }, ...markdown(text)),
      ),
      tool(message),
      card &&
        el(
          "div",
          {},
          card.title,
          card.details,
          el("div", { "data-testid": "tool-action-buttons" }, ...card.buttons),
        ),
    );
  },
  error: (text, act) =>
    el(
      "div",
      { class: "text-token-text-error" },
      text,
      el("button", { "data-testid": "regenerate-thread-error-button", onclick: act.retry }, "Retry"),
    ),
};

const newChatgpt = {
  editor: { role: "textbox" },
  form: (box, controls) =>
    el(
      "form",
      { "data-chatgpt-composer": "" },
      box,
      el("button", { type: "button", "aria-label": "Stop dictation", class: "plain" }, "•"),
      controls,
    ),
  controls(state) {
    if (state.streaming) return el("button", { type: "button", "aria-label": "Stop" }, "■");
    return !state.empty && el("button", { type: "submit" }, "↑");
  },
  message(message, index, state, act) {
    const { id, role, text } = message;
    const card = message.permission && cardParts(message, act);
    const open = state.streaming && index === state.messages.length - 1;
    return el(
      "div",
      { "data-talvt-turn-state": open ? "in_progress" : "complete" },
      el(
        "div",
        {
          "data-chatgpt-search-unit-key": `fallback-turn-${index}:0:${role}`,
          "data-chatgpt-search-message-ids": id,
        },
        el("h4", { hidden: "" }, role === "user" ? "You said:" : "ChatGPT said:"),
        role === "user"
          ? bubble({ "data-user-message-bubble": "true" }, text)
          : el("div", { "data-markdown-text-style": "assistant-message" }, ...markdown(text)),
      ),
      tool(message),
      card &&
        el(
          "div",
          { "data-codex-approval-surface": "true" },
          el("div", { role: "alert" }, card.title),
          card.details,
          ...card.buttons,
        ),
    );
  },
  error: (text, act) => el("aside", { role: "alert" }, text, el("button", { onclick: act.retry }, "Retry")),
};

const zai = {
  textarea: { id: "chat-input" },
  controls: (state, act) =>
    state.streaming
      ? el("button", { type: "button" }, "■")
      : el(
          "button",
          { type: "button", id: "send-message-button", disabled: state.empty, onclick: act.send },
          "↑",
        ),
  message({ id, role, text, thinking }) {
    const code = (lines) =>
      el(
        "div",
        {},
        el("div", { class: "cm-gutters" }, "1"),
        ...lines.split("\n").map((line) => el("div", { class: "cm-line" }, line)),
      );
    const reasoning = thinking && el("div", { class: "thinking-chain-container" }, ...markdown(thinking));
    return el(
      "div",
      { id: `message-${id}` },
      role === "user"
        ? bubble({ class: "user-message" }, text)
        : el("div", { class: "chat-assistant" }, reasoning, ...markdown(text, code)),
    );
  },
};

const deepseek = {
  textarea: { name: "search" },
  controls: (state, act) =>
    el(
      "div",
      {
        role: "button",
        class: "ds-button--primary ds-button--circle",
        "aria-disabled": state.empty && "true",
        onclick: act.send,
      },
      "↑",
    ),
  message({ role, text, thinking }, index, state) {
    const code = (lines) =>
      el("div", {}, el("div", { class: "md-code-block-banner" }, "json"), el("pre", {}, lines));
    const parts = [
      thinking && el("div", { class: "ds-think-content" }, ...markdown(thinking)),
      text && el("div", { class: "ds-assistant-message-main-content" }, ...markdown(text, code)),
    ];
    // A message has a provisional number until the page is loaded again.
    const key = index < state.loaded ? index + 1 : -index - 1;
    return el(
      "div",
      { "data-virtual-list-item-key": key },
      role === "user" ? bubble({ class: "ds-message" }, text) : el("div", { class: "ds-message" }, ...parts),
    );
  },
};

const claude = {
  editor: { "data-testid": "chat-input" },
  controls: (state, act) =>
    !state.streaming &&
    el(
      "button",
      { type: "button", "aria-label": "Send message", disabled: state.empty, onclick: act.send },
      "↑",
    ),
  message: ({ role, text, final }, index) =>
    el(
      "div",
      { "data-testid": "transcript-row", "data-index": index },
      role === "user"
        ? bubble({ "data-testid": "user-message" }, text)
        : el(
            "div",
            { "data-is-streaming": String(!final) },
            el("div", { "data-testid": "assistant-message" }, ...markdown(text)),
          ),
    ),
};

/** A redesign that no adapter knows. */
const unknown = {
  ...newChatgpt,
  message: ({ text }) => el("div", { class: "xq7" }, text),
};

export function markupFor({ site, markup }) {
  return { zai, deepseek, claude }[site] ?? { old: oldChatgpt, new: newChatgpt, unknown }[markup];
}
