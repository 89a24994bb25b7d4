/** @type {import("./index.js").Site} */
export const claude = {
  id: "claude",
  name: "Claude",
  origin: "https://claude.ai",
  optional: true,
  can: ["wakes"],
  quietMs: 800,
  selectors: {
    composer:
      "[data-testid=chat-input][contenteditable=true], [data-testid=chat-input] [contenteditable=true]",
    send: "button:is([aria-label='Send message'], [aria-label=メッセージを送信])",
    user: "[data-testid=user-message]",
    assistant: "[data-testid=assistant-message], .font-claude-response",
    streaming: "[data-is-streaming=true]",
  },

  locate({ pathname }) {
    const match = /^\/(?:new|chat\/([\w-]+))\/?$/.exec(pathname);
    return match && { chatId: match[1] ?? null, projectId: null };
  },

  messageId: (message) => message.closest("[data-testid=transcript-row]")?.getAttribute("data-index"),
};
