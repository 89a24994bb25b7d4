"""Every change to a file passes here: the gates, then a plan, then the undo history, which applies it."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place, Policy
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.workstation.files import editing, patching
from herdr_mcp.workstation.files.dirty import require_committed
from herdr_mcp.workstation.files.document import require_unicode, to_overwrite
from herdr_mcp.workstation.files.notebooks import from_cells
from herdr_mcp.workstation.files.patch_text import IndentedMarkers, parse_patch
from herdr_mcp.workstation.files.replacing import Replacement
from herdr_mcp.workstation.files.syntax import syntax_errors
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.records import Origin
from herdr_mcp.workstation.undo.snapshots import MAX_FILE_BYTES, FileSnapshot, take_or_refuse
from herdr_mcp.workstation.undo.steps import FileStep, require_permission

T = TypeVar("T")
Plan = Callable[[], tuple[list[FileStep], Json]]  # blocks; the steps, and the result if they are taken

_ORDER_PATIENCE_S = 1.0


class Consent(NamedTuple):
    """What a caller has said that it accepts or expects, which the gates go by."""

    confirm_dirty: bool = False
    confirm_busy: bool = False
    expected_sha256: str | None = None


class FileChanges:
    """Writes, edits and patches files for a caller."""

    def __init__(self, policy: Policy, history: History) -> None:
        self._policy = policy
        self._history = history
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._latest_at_gates: asyncio.Task[Any] | None = None

    async def writable_place(self, call: Call, path: str, consent: Consent) -> Place:
        """Put a path through the gates that need nothing else."""
        return await self._in_order(lambda: self._gated(call, path, consent))

    async def place_to_edit(
        self, call: Call, path: str, consent: Consent, *, may_be_a_folder: bool
    ) -> tuple[Place, bool]:
        """Return the place for `edit`, or for `edit_folder`, and whether it is for the latter."""

        def look() -> tuple[Place, bool]:
            if may_be_a_folder:
                place = self._policy.resolve(call.caller, parse_name(path))
                if os.path.isdir(place.path):
                    call.target = show_name(place.path)
                    return place, True
            return self._gated(call, path, consent, may_name_a_line=True), False

        return await self._in_order(look)

    async def _in_order(self, look: Callable[[], T]) -> T:
        """Run a change's first look at the disk in a thread.

        Calls come out in the order they went in, so that an edit sent behind a write finds its file,
        unless the earlier one's disk is stalling.
        """

        async def after(earlier: asyncio.Task[Any] | None) -> T:
            try:
                return await asyncio.to_thread(look)
            finally:
                if earlier and not earlier.done():
                    await asyncio.wait([earlier], timeout=_ORDER_PATIENCE_S)

        self._latest_at_gates = looking = asyncio.create_task(after(self._latest_at_gates))
        return await looking

    def _gated(
        self,
        call: Call,
        path: str,
        consent: Consent,
        *,
        base: str | None = None,
        follow: bool = True,
        may_name_a_line: bool = False,
    ) -> Place:
        call.target = call.target or path
        place = self._policy.resolve(call.caller, parse_name(path), base=base, follow=follow, changing=True)
        if base is None:
            call.target = show_name(place.path)
        if path.endswith(("/", "/.", "/..")):
            raise ToolError("is_a_directory", f"{path} names a folder; give a file's name.")
        if place.line and not may_name_a_line:
            message = f"{path} seems to name a line, but this would change the whole file."
            raise ToolError("invalid_params", message, hint="Leave the line out, or use herdr_fs_edit.")
        self._policy.require_writable(place.path if follow else os.path.dirname(place.path))
        self._policy.require_no_agent_working(place.root, confirm_busy=consent.confirm_busy)
        return place

    async def write_bytes(
        self, call: Call, path: str, data: bytes, *, overwrite: bool, consent: Consent
    ) -> Json:
        """Write exactly these bytes, through every gate, as a change that can be undone."""
        return await self._write(call, path, lambda _path, _old: (data, None), overwrite, consent)

    async def write_text(
        self,
        call: Call,
        path: str,
        text: str,
        *,
        overwrite: bool,
        consent: Consent,
        encoding: str | None = None,
    ) -> Json:
        require_unicode(text, "content")

        def content(path: str, old: bytes | None) -> tuple[bytes, str | None]:
            file = to_overwrite(path, old or b"", encoding)
            notebook = from_cells(file, text)
            return (notebook, None) if notebook else file.rewrite(text)

        return await self._write(call, path, content, overwrite, consent)

    async def edit(self, call: Call, path: str, place: Place, wanted: Replacement, consent: Consent) -> Json:
        """Replace in the file that `place_to_edit` has just found for `path`."""

        def plan() -> tuple[list[FileStep], Json]:
            if (before := _expected(place.path, consent)) is None:
                raise ToolError("not_found", f"{path} does not exist.", hint="herdr_fs_write creates a file.")
            return editing.plan_file(place.path, place.relative, before, wanted)

        return await self._carry_out(call, place, plan, consent)

    async def edit_folder(
        self, call: Call, folder: Place, names: list[str], wanted: Replacement, consent: Consent
    ) -> Json:
        """Replace in these files of a folder, as one change. Each passes the gates as if named alone."""
        if consent.expected_sha256:
            raise ToolError("invalid_params", "expected_sha256 is for one file; use confirm_dirty.")
        places = (self._gated(call, f"./{name}", consent, base=folder.path, follow=False) for name in names)
        paths = await asyncio.to_thread(lambda: [place.path for place in places])
        return await self._carry_out(
            call, folder, lambda: editing.plan_folder(folder.path, paths, wanted), consent
        )

    async def patch(self, call: Call, root: str, patch: str, *, dry_run: bool, consent: Consent) -> Json:
        """Apply a patch within one root, or with `dry_run` only say what it would do."""
        call.target = root
        require_unicode(patch, "patch")
        base = await self._in_order(lambda: self._policy.folder(call.caller, parse_name(root)))
        call.target = show_name(base.path)

        def locate(path: str, follow: bool) -> str:
            place = self._gated(call, path, consent, base=base.path, follow=follow)
            if not within(place.path, base.root.path):
                message = f"{path} is not in the root that this patch is for."
                raise ToolError("outside_managed_roots", message, roots=[show_name(base.root.path)])
            return place.path

        async def attempt(*, indented_markers: bool) -> Json:
            files = await asyncio.to_thread(parse_patch, patch, indented_markers=indented_markers)
            located = await asyncio.to_thread(patching.locate_all, files, locate)

            def plan() -> tuple[list[FileStep], Json]:
                if consent.expected_sha256:
                    _expected(patching.only_source(located), consent)
                steps, affected = patching.plan(located, base.path)
                listed = fitting_items(affected)
                result = {"root": show_name(base.path), "affected_files": listed, "dry_run": dry_run}
                if len(listed) < len(affected):
                    result |= {"truncated": True, "total": len(affected), "hint": "Only this list is cut."}
                return steps, result

            return await self._carry_out(call, base, plan, consent, dry_run=dry_run)

        try:
            return await attempt(indented_markers=False)
        except IndentedMarkers:
            return await attempt(indented_markers=True)

    async def _write(
        self,
        call: Call,
        path: str,
        content: Callable[[str, bytes | None], tuple[bytes, str | None]],
        overwrite: bool,
        consent: Consent,
    ) -> Json:
        place = await self.writable_place(call, path, consent)

        def plan() -> tuple[list[FileStep], Json]:
            before = _expected(place.path, consent)
            if before and not overwrite:
                hint = "Pass overwrite: true to replace it, or change part of it with herdr_fs_edit."
                raise ToolError("file_exists", f"{path} already exists.", hint=hint)
            data, warning = content(place.path, before.content if before else None)
            after = FileSnapshot.of(data, like=before)
            result = {
                "path": show_name(place.path),
                "created": not before,
                "size": len(data),
                "sha256": after.sha256,
            }
            return [FileStep(place.path, before, after)], result | (
                {"warnings": [warning]} if warning else {}
            )

        return await self._carry_out(call, place, plan, consent)

    async def _carry_out(
        self, call: Call, place: Place, plan: Plan, consent: Consent, *, dry_run: bool = False
    ) -> Json:
        origin = Origin.of(call, place.root.path)
        guard = await self._policy.guard_for(call.caller, place.top)

        def finish(steps: list[FileStep]) -> Json:
            return {"change_id": None if dry_run else self._history.apply(origin, steps, call.acting)}

        def attempt() -> tuple[list[FileStep], Json, list[str]]:
            steps, result = plan()
            for step in steps:
                guard(step.path)
            if call.caller.is_confined:
                steps = list(map(_as_replacement, steps))
            _require_feasible(steps)
            if errors := syntax_errors(steps, place.path):
                result["syntax_errors"] = errors
            vouched = consent.confirm_dirty or consent.expected_sha256
            foreign = [
                s.path
                for s in steps
                if not vouched and s.before and not self._history.wrote(s.path, s.before, call.caller.id)
            ]
            return steps, result if foreign else result | finish(steps), foreign

        # Changes in one root queue up, so that each is planned on what the last one left.
        async with self._turns.setdefault(place.root.path, asyncio.Lock()):
            steps, result, foreign = await asyncio.to_thread(attempt)
            if foreign:
                await require_committed(foreign, call.seconds_left())
                result |= await asyncio.to_thread(finish, steps)
        return result


def _expected(path: str, consent: Consent) -> FileSnapshot | None:
    found = take_or_refuse(path)
    if found and found.is_symlink:
        raise ToolError("symlink_escape", f"{show_name(path)} is now a symlink.")
    if consent.expected_sha256 and consent.expected_sha256.strip().lower() != (found and found.sha256):
        message = f"{show_name(path)} is not as it was when you read it."
        raise ToolError("file_changed", message, hint="Read it again.", sha256=found and found.sha256)
    return found


def _as_replacement(step: FileStep) -> FileStep:
    """Have a step replace a hard-linked file, whose other names may be outside the roots or protected."""
    return replace(step, before=replace(step.before, irreplaceable=False)) if step.before else step


def _require_feasible(steps: list[FileStep]) -> None:
    linked: dict[tuple[int, int], str] = {}  # the new checksum of each file that has hard links
    for step in steps:
        old, new = step.before, step.after
        identity = old and old.irreplaceable and old.attributes and old.attributes.identity
        if identity and new and linked.setdefault(identity, new.sha256) != new.sha256:
            message = f"{show_name(step.path)} is a hard link to a file that this changes in another way."
            raise ToolError("invalid_patch", message, hint="Make all the changes under one name.")
        with os_errors(show_name(step.path)):
            require_permission(step)
        if step.after and len(step.after.content) > MAX_FILE_BYTES:
            message = (
                f"{show_name(step.path)} would be larger than the {MAX_FILE_BYTES} bytes that can be undone."
            )
            raise ToolError("file_too_large", message, limit=MAX_FILE_BYTES)
