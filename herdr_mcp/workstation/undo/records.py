"""What the history knows of a change, and of the command or task that made it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.workstation.undo.snapshots import FOLDER

# Over a longer command, such as a dev server, the owner has probably been editing too.
_LONGEST_SURE_COMMAND_MS = 300_000


class Origin(NamedTuple):
    """Where a change was made, how, and for whom."""

    root: str
    tool: str
    caller: str  # a name
    undoes: str | None = None
    caller_id: str | None = None
    chat_id: str | None = None

    @classmethod
    def of(cls, call: Call, root: str) -> "Origin":
        tool = str(call.arguments["method"]) if call.tool == "herdr_call" else call.tool
        return cls(root, tool, call.caller.name, None, call.caller.id, call.chat_id)


class ChangedFile(NamedTuple):
    """One path's fingerprint and mode, before and after. A fingerprint of None is no file."""

    path: str
    old: str | None
    new: str | None
    old_mode: int | None
    new_mode: int | None

    @property
    def kind_of_change(self) -> str:
        if self.old is None:
            return "added"
        return "deleted" if self.new is None else "modified"

    @property
    def has_folder(self) -> bool:
        return FOLDER in (self.old, self.new)

    @property
    def is_folder(self) -> bool:
        return self.has_folder and {self.old, self.new} <= {FOLDER, None}


@dataclass(frozen=True, slots=True)
class Change:
    """One recorded change: who made it, when, and to which files."""

    number: int
    id: str
    at_ms: int
    origin: Origin
    state: str  # pending, applied or undone
    folders: list[str]  # those that a file tool made on the way to its files
    files: list[ChangedFile]
    run_key: str | None = None
    shared_with: list[Json] = field(default_factory=list)  # other runs under way: connector, connector_id


@dataclass(slots=True)
class Run:
    """A command or an agent's task, from its first checkpoint to its last.

    What changes in its root meanwhile is recorded as one change, or as several if other calls come
    in between, so that the history keeps the true order.
    """

    key: str
    origin: Origin
    started_ms: int
    is_task: bool = False
    text: str | None = None  # the command line without its secrets, or the agent's name
    refs: Json = field(default_factory=dict)  # each repository's HEAD and branches at the start
    ended_ms: int | None = None
    exit_code: int | None = None
    moved_refs: list[Json] = field(default_factory=list)
    not_kept: list[list[str]] = field(default_factory=list)  # [path, kind of change]: beyond undo
    more_not_kept: int = 0  # past the most that are listed
    overlaps: list[str] = field(default_factory=list)  # other runs' changes that may hold work of this one
    doubt: str | None = None  # why the changes may be someone else's, as a sentence
    fault: str | None = None  # why a checkpoint is missing, as the end of a sentence
    is_watched: bool = True  # False if the first checkpoint failed

    @property
    def is_long_command(self) -> bool:
        """Whether it is a command that still runs, or that ran for as long as a dev server might."""
        return not self.is_task and (
            self.ended_ms is None or self.ended_ms - self.started_ms > _LONGEST_SURE_COMMAND_MS
        )

    @property
    def may_hold_others_work(self) -> bool:
        """Whether its changes are so likely to include another's edits that they need care."""
        return self.is_long_command or self.ended_ms is None or bool(self.doubt)
