/** @type {import("./index.js").Site} */
export const zai = {
  id: "zai",
  name: "z.ai",
  origin: "https://chat.z.ai",
  optional: true,
  can: ["wakes", "handoff", "bridge"],
  quietMs: 800,
  selectors: {
    composer: "textarea#chat-input",
    send: "#send-message-button",
    user: ".user-message",
    assistant: ".chat-assistant",
    skip: ".thinking-chain-container, .cm-gutters",
    // While it replies, Send gives way to a button with no id.
    streaming: "body:not(:has(#send-message-button)) textarea#chat-input",
  },

  locate({ pathname }) {
    const match = /^\/(?:c\/([\w-]+)\/?)?$/.exec(pathname);
    return match && { chatId: match[1] ?? null, projectId: null };
  },

  messageId: (message) => message.closest("[id^=message-]")?.id,

  startUrl: () => "https://chat.z.ai/",
};
