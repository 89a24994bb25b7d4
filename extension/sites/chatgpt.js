import { askServer } from "./chatgpt-server.js";

const PATH = /^(?:\/g\/(g-p-[0-9a-f]{32})[^/]*|\/g\/[^/]+)?(?:\/c\/([^/]+)|\/project)?\/?$/;

/**
 * The adapter for chatgpt.com. Each selector names the markup used until autumn 2026, then the one that
 * replaced it.
 * @type {import("./index.js").Site}
 */
export const chatgpt = {
  id: "chatgpt",
  name: "ChatGPT",
  origin: "https://chatgpt.com",
  optional: false,
  can: ["wakes", "queue", "recovery", "judge", "allowOnce", "handoff", "autoHandoff"],
  quietMs: 400,
  selectors: {
    composer:
      "#prompt-textarea[contenteditable=true], form[data-chatgpt-composer] [contenteditable=true][role=textbox]",
    send: "button[data-testid=send-button], form[data-chatgpt-composer] button[type=submit]",
    user: "[data-message-author-role=user], [data-chatgpt-search-unit-key$=':user']",
    assistant: "[data-message-author-role=assistant], [data-chatgpt-search-unit-key$=':assistant']",
    body: ".markdown, [data-user-message-bubble], [data-markdown-text-style=assistant-message]",
    // The new Stop has only its translated label. Labels are matched whole: "Stop dictation" is another button.
    streaming: `[data-testid=stop-button], [data-response-starting], form[data-chatgpt-composer] button:is(
      [aria-label=Stop], [aria-label=停止], [aria-label=Остановить], [aria-label=Arrêter], [aria-label=Stopp],
      [aria-label=Detener], [aria-label=Parar], [aria-label=중지])`,
    unfinished: "[data-talvt-turn-state=in_progress]",
    tool: ".loading-shimmer",
    attachment: "form button[aria-label^='Remove file']",
    offstage: "[data-app-shell-active-page=false]",
    error: ".text-token-text-error, aside[role=alert]",
    reconnecting: "[role=status] .text-chatgpt-recovery",
    retry: "button[data-testid=regenerate-thread-error-button], aside[role=alert] button:only-of-type",
    permission:
      "[data-testid=tool-approval-card], :has(> [data-testid=tool-action-buttons]), [data-codex-approval-surface=true]",
  },
  permissionWords: {
    title: [
      /^Allow ChatGPT to use (.+)\?$/,
      /^允许 ?ChatGPT ?使用 ?(.+?) ?吗?[?？]$/,
      /^ChatGPT ?に ?(.+?) ?の使用を許可しますか[?？]$/,
    ],
    allowOnce: ["Allow once", "允许一次", "一度だけ許可", "1回のみ許可"],
  },

  locate({ pathname }) {
    const match = PATH.exec(pathname);
    if (!match) return null;
    const [, projectId = null, chatId = null] = match;
    // The site shows an id of this form until the server has given the real one.
    return { chatId: chatId?.startsWith("local-") ? null : chatId, projectId };
  },

  messageId: (message) =>
    message.getAttribute("data-message-id") ??
    message.getAttribute("data-chatgpt-search-message-ids")?.trim().split(/\s+/).at(-1),

  startUrl: (projectId) => `https://chatgpt.com/${projectId ? `g/${projectId}/project` : ""}`,

  // The wording only picks the first step; the server's evidence decides the rest.
  problemIn(banner) {
    if (/too many requests|rate limit|\b429\b/i.test(banner)) return "rate_limited";
    if (/waiting for the complete answer/i.test(banner)) return "reconnecting";
    return /delivery timed out/i.test(banner) ? "send_failed" : "stream_lost";
  },

  askServer,
};
