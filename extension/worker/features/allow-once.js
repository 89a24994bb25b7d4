import { nextPress } from "../../rules/permission.js";
import { store } from "../store.js";

/** @import {Conversation} from "../conversation.js" */

/**
 * Press "Allow once" on our connector's permission card, if the user has turned that on.
 * @param {Conversation} conversation
 */
export async function allowOnce(conversation) {
  const { auto, chat, view, page } = conversation;
  const permissions =
    auto && conversation.can("allowOnce") && nextPress(chat.permissions, view, store.settings);
  if (!permissions) return false;
  await conversation.update({ permissions });
  await page.channel.ask("allowOnce", { url: view.url, app: view.permission?.app });
  return true;
}
