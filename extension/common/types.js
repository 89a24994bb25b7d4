// The records that the extension's parts pass around. Stored ones are marked: a field may be added to one
// as optional, and any other change needs a migration in rules/migrations.js.

/**
 * The runtime's answer to any request.
 * @typedef {{ok: boolean, code?: string, message?: string, hint?: string} & Record<string, any>} Answer
 */

/**
 * @typedef {object} Pane
 * @property {string} pane_id
 * @property {string} terminal_id
 * @property {string} workspace_id
 * @property {string} title
 * @property {string} cwd
 * @property {string} [folder] The checkout that holds `cwd`, or else `cwd`.
 * @property {boolean} focused
 * @property {string | null} agent Its kind; null in a terminal-only pane.
 * @property {string | null} session
 * @property {"working" | "idle" | "done" | "blocked" | "unknown"} status
 */

/**
 * @typedef {object} Task
 * @property {string} task_id
 * @property {string} pane_id
 * @property {string} workspace_id
 * @property {string} [terminal_id]
 * @property {string} [folder]
 * @property {"submitted" | "running" | "blocked" | "completed" | "failed" | "uncertain"} state
 * @property {number} revision Rises with each change of state.
 * @property {string | null} agent
 * @property {string} output The last message, or the open question.
 * @property {string | null} browser_session_ref
 * @property {number} updated_ms
 */

/**
 * What the runtime pushes whenever anything in it changes.
 * @typedef {object} Snapshot
 * @property {string} version
 * @property {"live" | "reconnecting" | "absent"} herdr
 * @property {{workspace_id: string, label: string, focused: boolean}[]} workspaces
 * @property {Pane[]} panes
 * @property {Task[]} tasks Those that are open or unacknowledged.
 */

/**
 * Where a URL points. A new conversation has no id until its first message.
 * @typedef {{chatId: string | null, projectId: string | null}} Place
 */

/** @typedef {{id: string, role: "user" | "assistant", text: string}} Turn */
/** @typedef {"send_failed" | "stream_lost" | "reconnecting" | "rate_limited"} Problem */

/**
 * All that a content script reports about its page.
 * @typedef {object} View
 * @property {string} url
 * @property {number} openedAt When this document began to load.
 * @property {boolean} recognised
 * @property {boolean} born This conversation began in this page, as a new one.
 * @property {boolean} draft
 * @property {boolean} streaming
 * @property {boolean} unfinished The site marks the last turn as in progress; the mark can stick.
 * @property {boolean} tool
 * @property {{app: string | null, pressable: boolean} | null} permission
 * @property {Problem | null} problem
 * @property {boolean} retryable The site offers its own Retry.
 * @property {Turn[]} turns The last few.
 * @property {Sent | null} submitted The last message that the user sent from this page, by hand.
 * @property {Record<string, number>} sizes Estimated tokens of each turn in the page.
 * @property {number} changedAt When the turns or the signs of activity last changed.
 */

/**
 * Stored. One workspace that is bound, or was. The optional parts are missing from an earlier release's.
 * @typedef {object} Binding
 * @property {string} id
 * @property {string} label
 * @property {number} boundAt
 * @property {boolean} closed
 * @property {string[]} [terminals] Every terminal that was seen in it.
 * @property {string[]} [folders] Its panes' project folders, when it was last seen.
 * @property {string | null} [successor] The label of a workspace that has its id, and may be another.
 */

/**
 * Stored. What is bound and switched on, for one conversation or a whole ChatGPT Project.
 * @typedef {object} Scope
 * @property {Binding[]} workspaces
 * @property {Binding[]} [unbound] Those that the user unbound, which stay quiet here.
 * @property {boolean} auto
 * @property {string | null} target The conversation that hears of work that nobody claimed.
 * @property {number} activeAt
 * @property {string} continuityId
 */

/** @typedef {{id: string, text: string, at: number}} QueueEntry */

/**
 * What a message settles once the site has taken it.
 * @typedef {object} Receipt
 * @property {string[]} [queueIds]
 * @property {string[]} [resultIds]
 * @property {"primer" | "results" | "correction"} [bridge]
 */

/**
 * What a message can be known by once a page shows it.
 * @typedef {object} Sent
 * @property {string} signature
 * @property {string} opening More of its letters.
 * @property {string[]} before The user's turns that the page already showed.
 * @property {string} previous The wording of the last of those.
 * @property {number} at
 */

/**
 * Stored, from before Send is pressed until the site has taken it. `failed`: the site reported an error.
 * @typedef {Sent & {tabId: number, receipt: Receipt, text?: string, failed?: boolean}} Outgoing
 */

/**
 * Stored. The budget spent on one broken turn.
 * @typedef {object} Recovery
 * @property {string} episode
 * @property {number} probes
 * @property {number} nextAt
 * @property {number} throttled
 * @property {number} absences
 * @property {number} reloads
 * @property {number} resends
 * @property {boolean} cleared
 * @property {"not_on_server" | "no_newer_reply" | "no_evidence" | "rate_limited" | "budget_spent" | null} stopped
 */

/**
 * Stored.
 * @typedef {object} Bridge
 * @property {string[]} scopes
 * @property {boolean} primed
 * @property {number} rounds
 * @property {number} malformed
 * @property {number} since When the latest message was sent, or the loop stopped.
 * @property {{turnId: string, wording: string, previous: string | null, answered: boolean} | null} latest
 *   That message. Only its reply can call tools.
 * @property {"user" | "rounds" | "malformed" | null} stopped
 */

/**
 * Stored. One conversation.
 * @typedef {object} Chat
 * @property {string} ref Its `browser_session_ref`.
 * @property {string} [scopeKey] Its Project's, or else its own key.
 * @property {string[]} inheritedRefs Those of the conversations it took over from.
 * @property {string | null} movedTo The URL it was handed off to.
 * @property {number} touchedAt
 * @property {QueueEntry[]} queue
 * @property {Outgoing | null} outgoing
 * @property {string | null} notice
 * @property {{at: number, digest: string}} progress
 * @property {Recovery | null} recovery
 * @property {{turnId: string, reloads: number, at: number} | null} revival
 * @property {{replyId: string, verdict: "asked" | "continue" | "done", streak: number} | null} judge
 * @property {{turnId: string, presses: number} | null} permissions
 * @property {Record<string, number>} sizes
 * @property {{attempts: number, at: number}} autoHandoff
 * @property {Bridge | null} bridge
 */

/**
 * Something that a conversation should hear of. Stored when it has no task behind it.
 * @typedef {object} Result
 * @property {string} id
 * @property {string | null} taskId
 * @property {string} paneId
 * @property {string} workspaceId
 * @property {string} [terminalId]
 * @property {string} [folder]
 * @property {string | null} agent
 * @property {string} state
 * @property {string} output
 * @property {string | null} ref
 * @property {number} at
 */

/**
 * Stored.
 * @typedef {object} Inbox
 * @property {Record<string, {since: number, tracked: boolean, settledAt: number | null}>} rounds By terminal.
 * @property {Result[]} settles
 * @property {Record<string, "shown" | "skipped">} heard
 */

/**
 * Stored. There is at most one.
 * @typedef {object} Transfer
 * @property {string} id
 * @property {"summary" | "opening" | "seeding" | "seeded"} step
 * @property {number} stepAt
 * @property {string} sourceChat
 * @property {string} sourceScope
 * @property {string} startUrl
 * @property {string | null} projectId
 * @property {string | null} seed
 * @property {number | null} targetTab
 */

/**
 * Stored.
 * @typedef {Pick<Pane, "pane_id" | "terminal_id" | "agent" | "session" | "title">
 *   & {stale: "pane_missing" | "pane_replaced" | null}} Pin
 */

/** @typedef {{code: string, text: string} & Record<string, string>} Sentence */

/**
 * What the runtime offers the owner for a connector's request.
 * @typedef {object} Offer
 * @property {Sentence} identity
 * @property {{id: string, title: string, meaning: string, scopes: string[], recommended: boolean,
 *   unavailable: Sentence | null, warnings: Sentence[]}[]} choices
 * @property {string} preselected
 * @property {{path: string, from_pane: boolean}[]} roots
 * @property {Sentence[]} root_notes
 * @property {Sentence} caution
 */

/**
 * What the HUD, the Queue button and the folding of protocol messages draw.
 * @typedef {object} Display
 * @property {string} language
 * @property {{tone: "quiet" | "good" | "busy" | "warn", key: string, values?: Record<string, string | number>}} status
 * @property {string[]} workspaces
 * @property {boolean} auto
 * @property {string | null} autoRefusal
 * @property {number} waiting
 * @property {string | null} notice
 * @property {string | null} inDoubt The start of a message that waits to be sent again or skipped.
 * @property {{refusal: string | null, running: boolean}} handoff
 * @property {string[] | null} queue
 * @property {{needsPrimer: boolean, running: boolean} | null} bridge
 */

export {};
