/** @type {import("./index.js").Site} */
export const deepseek = {
  id: "deepseek",
  name: "DeepSeek",
  origin: "https://chat.deepseek.com",
  optional: true,
  can: ["wakes", "bridge"],
  // The site has no dependable sign that it is replying, so stillness has to do.
  quietMs: 2000,
  selectors: {
    composer: "textarea[name=search]",
    send: "div[role=button].ds-button--primary.ds-button--circle",
    // A reply's shell is empty until its first words, and must not pass for a message of the user's.
    user: ".ds-message:not(:empty, :has(.ds-assistant-message-main-content, .ds-think-content))",
    assistant: ".ds-message:has(.ds-assistant-message-main-content)",
    body: ".ds-assistant-message-main-content",
    skip: ".ds-think-content, .md-code-block-banner",
    unfinished: ".ds-message:has(.ds-think-content):not(:has(.ds-assistant-message-main-content))",
  },

  locate({ pathname }) {
    const match = /^\/(?:a\/chat(?:\/s\/([\w-]+))?\/?)?$/.exec(pathname);
    return match && { chatId: match[1] ?? null, projectId: null };
  },

  messageId: (message) =>
    message.closest("[data-virtual-list-item-key]")?.getAttribute("data-virtual-list-item-key"),
};
