// The worker's eyes and hands in a chat page. It decides nothing, and it sets no timers, which a
// background tab would slow down: it watches for changes and answers the worker.

import { connectToWorker } from "../common/channel.js";
import { useLanguage } from "../common/i18n.js";
import { siteAt } from "../sites/index.js";
import { Composer } from "./composer.js";
import { foldProtocol } from "./fold.js";
import { Hands } from "./hands.js";
import { Hud } from "./hud.js";
import { QueueButton } from "./queue-button.js";
import { Watcher } from "./watcher.js";

/** @import {Display} from "../common/types.js" */
/** @import {Site} from "../sites/index.js" */

/**
 * Connect to the worker, and put the page's parts together.
 * @param {Site} site
 */
function start(site) {
  const life = new AbortController();
  /** @type {Display | null} */
  let display = null;

  const worker = connectToWorker(
    {
      look: () => watcher.look(),
      type: (params) => hands.type(params),
      press: () => hands.press(),
      withdraw: () => hands.withdraw(),
      reload: (params) => hands.reload(params),
      retry: (params) => hands.retry(params),
      allowOnce: (params) => hands.allowOnce(params),
      probe: async ({ chatId }) => ({ ok: true, evidence: await site.askServer?.(chatId) }),
      display(next) {
        display = next;
        if (next) useLanguage(next.language);
        hud.show(next);
        decorate();
      },
    },
    {
      onReady() {
        hands.withdraw(); // a worker that stopped may have left its text half sent
        watcher.restart();
      },
    },
  );

  // Chrome doesn't tell a content script that its extension was removed or updated.
  const orphaned = new MutationObserver(() => chrome.runtime?.id || life.abort());
  orphaned.observe(document.documentElement, { subtree: true, childList: true });
  life.signal.addEventListener("abort", () => orphaned.disconnect());

  const composer = new Composer(site, life.signal);
  const watcher = new Watcher(site, composer, worker, decorate, life.signal);
  const hands = new Hands(site, composer, watcher, worker);
  const hud = new Hud(worker, life.signal);
  const queueButton = new QueueButton(composer, worker, (answer) => hud.report(answer), life.signal);

  /**
   * Add the Queue button and the folds. This runs after each change, since the site may have redrawn what we
   * had added to.
   */
  function decorate() {
    queueButton.show(display?.queue ?? null);
    if (display && site.can.includes("bridge")) foldProtocol(site, life.signal);
  }

  composer.onSubmit((event, text) => {
    if (!display?.bridge?.needsPrimer || !chrome.runtime?.id) return watcher.noteOwnMessage(text);
    event.preventDefault();
    event.stopImmediatePropagation();
    void worker.ask("prime", { text }).then((answer) => hud.report(answer));
  });
}

const site = siteAt(location.href);
if (site) start(site);
