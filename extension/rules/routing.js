// Which conversation hears of a result. Never more than one.

import { comesFrom } from "./binding.js";

/** @import {Chat, Result, Scope} from "../common/types.js" */

/** A task that nobody claimed and that ended this long before the binding was made is not news. */
const LOOK_BACK_MS = 3600 * 1000;

/**
 * A scope's delivery target. `listening`: it is open in a tab, with Auto on.
 * @typedef {{chatKey: string, scope: Scope, listening: boolean}} Candidate
 */

/**
 * Choose the conversation with the result's ref; without a ref, the bound one that the user looked at last.
 * @param {Result} result
 * @param {[string, Chat][]} chats
 * @param {Candidate[]} candidates
 * @param {(scopeKey: string) => Scope | undefined} [scopeAt]
 * @returns {string | null}
 */
export function recipientOf(result, chats, candidates, scopeAt) {
  const sending = chats.find(([, chat]) => chat.outgoing?.receipt.resultIds?.includes(result.id));
  if (sending) return sending[0];
  const { ref } = result;
  if (ref) {
    const inUse = chats.filter(([, chat]) => !chat.movedTo);
    const owner =
      inUse.find(([, chat]) => chat.ref === ref) ??
      inUse.find(([, chat]) => chat.inheritedRefs.includes(ref));
    if (!owner) return null;
    const [chatKey, chat] = owner;
    const unbound = scopeAt?.(chat.scopeKey ?? chatKey)?.unbound ?? [];
    return unbound.some((ended) => comesFrom(result, ended)) ? null : chatKey;
  }
  const bound = candidates.filter(({ scope }) =>
    scope.workspaces.some(
      (each) => !each.closed && comesFrom(result, each) && result.at >= each.boundAt - LOOK_BACK_MS,
    ),
  );
  bound.sort((a, b) => Number(b.listening) - Number(a.listening) || b.scope.activeAt - a.scope.activeAt);
  return bound[0]?.chatKey ?? null;
}
