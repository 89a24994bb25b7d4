"""The nine conversational tools. Every result has a `text` to be read aloud."""

import asyncio
import os
import time
from dataclasses import replace

from herdr_mcp.agents import matching, sessions, speech
from herdr_mcp.agents.folders import Folders
from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.launching import Launch
from herdr_mcp.agents.matching import Profile
from herdr_mcp.agents.roster import ambiguous
from herdr_mcp.agents.service import Agents
from herdr_mcp.agents.sessions import SESSION_ID, AgentSession
from herdr_mcp.agents.tasks.store import StoredTasks
from herdr_mcp.agents.tasks.task import State, Task, now_ms
from herdr_mcp.agents.text import fitted_message, prompt_from, shorten
from herdr_mcp.agents.transcripts import Turn, latest_turn
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.records import AT_REST, Pane

RECENT_MS = 6 * 3_600_000
MAX_LISTED = 100
MAX_LISTED_CLOSED = 10
_PROGRESS_EVERY_S = 15.0


class Conversation:
    """Does the work of the conversational tools, one method for each."""

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._roster = agents.roster

    async def overview(self, call: Call, query: str | None) -> Json:
        live = await self._roster.live(call.caller)
        query = (query or "").strip()
        closed = await self._roster.closed(call.caller, live, on_disk=bool(query))
        if query:
            live, closed = matching.search(live, query), matching.search(closed, query)
        else:
            since = now_ms() - RECENT_MS
            live = [p for p in live if p.state in ("working", "blocked", "starting") or p.active_ms >= since]
            closed = [profile for profile in closed if profile.active_ms >= since]
        nothing = (
            f"No agent matches {shorten(query, 100)}."
            if query
            else "No agent is busy, waiting or recently active."
        )
        spoken = live + closed if query else live
        cut = len(live) > MAX_LISTED or len(closed) > MAX_LISTED_CLOSED
        return {
            "text": speech.overview(spoken) if spoken else nothing,
            "agents": list(map(speech.card, live[:MAX_LISTED])),
            "closed": list(map(speech.card, closed[:MAX_LISTED_CLOSED])),
        } | ({"truncated": True, "hint": "Narrow it with query."} if cut else {})

    async def get(self, call: Call, agent: str) -> Json:
        return await self._standing(*await self._resolve(call, agent))

    async def watch(self, call: Call, agent: str) -> Json:
        until = await self._begin(call, "Watching the agent.")
        profile, pane = await self._resolve(call, agent)
        still = (
            self._agents.tracker.presence.standing(pane.terminal_id).still_s >= self._agents.settings.settle
        )
        if profile.state in AT_REST and still and not self._agents.dispatcher.under_way(pane.terminal_id):
            return await self._standing(profile, pane)
        task = await self._agents.dispatcher.adopt(call, pane, title=profile.title)
        await self._agents.store.database.require_stored(call)
        result = await self._outcome(call, task, until)
        if profile.state in AT_REST and result["state"] == "done" and "last_message" not in result:
            return result | {"text": speech.standing(profile), "state": profile.state}  # it has had no turn
        return result

    async def prompt(self, call: Call, agent: str, text: str) -> Json:
        until = await self._begin(call, "Passing that on.")
        profile, pane = await self._resolve(call, agent)
        screen = await self._agents.keyboard.screen(pane)
        if screen.dialog or screen.question(pane.agent_status):
            task = await self._agents.control.answer(call, pane, text, profile.title)
        else:
            task = await self._agents.dispatcher.submit(
                call, pane, text, title=profile.title if profile.titled else None
            )
        return await self._outcome(call, task, until)

    async def answer(self, call: Call, agent: str, *, allow: bool) -> Json:
        until = await self._begin(call, "Allowing it." if allow else "Refusing it.")
        profile, pane = await self._resolve(call, agent)
        result = await self._outcome(
            call, await self._agents.control.answer(call, pane, allow, profile.title), until
        )
        return result | {"text": f"{'Allowed' if allow else 'Refused'}. {result['text']}"}

    async def start(
        self, call: Call, prompt: str, kind: str, folder: str | None, workspace: str | None
    ) -> Json:
        until = await self._begin(call, "Starting an agent.")
        return await self._outcome(
            call, await self._agents.start(call, prompt, kind, folder, workspace), until
        )

    async def stop(self, call: Call, agent: str) -> Json:
        profile, pane = await self._resolve(call, agent)
        stopped = await self._agents.control.stop(call, pane)
        said = {
            True: "was interrupted, and is still open",
            False: "was told to stop, but still seems busy",
            None: "wasn't in a turn, so nothing was sent",
        }
        card = speech.card(replace(profile, state="idle") if stopped else profile)
        return {"text": f"{speech.name(profile)} {said[stopped]}.", **card, "stopped": bool(stopped)}

    async def close(self, call: Call, agent: str) -> Json:
        _, pane = await self._resolve(call, agent)
        profile = await self._agents.closer.close(call, pane)
        resumable = profile.session_id and kind_named(profile.kind).resume_arguments
        later = "It can be resumed." if resumable else "Its session isn't known, so I can't resume it."
        return {
            "text": f"Closed {speech.name(profile)}. {later}",
            **speech.card(replace(profile, state="closed")),
        }

    async def resume(self, call: Call, session: str, prompt: str | None) -> Json:
        until = await self._begin(call, "Resuming the agent.")
        prompt = prompt_from(call.caller, prompt, "prompt") if prompt and prompt.strip() else None
        session = session.strip()
        live = await self._roster.live(call.caller)
        if already := next((profile for profile in live if profile.session_id == session), None):
            if prompt:
                return await self.prompt(call, session, prompt)
            return {"text": f"It is open already. {speech.standing(already)}", **speech.card(already)}
        past = await self._past(call, session, live)
        launch = await asyncio.to_thread(self._resumption, call, past, prompt)
        task = await self._agents.launcher.launch(call, launch)
        result = await self._outcome(call, task, until)
        if prompt is None and result["state"] == "done":
            return result | {"text": f"{speech.name(past)} is back, and ready.", "state": "idle"}
        return result

    async def _past(self, call: Call, session: str, live: list[Profile]) -> Profile:
        """Find the one closed session that an id or a phrase means."""
        if found := await self._roster.past(call.caller, session):
            return found
        fitting = matching.resolve(await self._roster.closed(call.caller, live, on_disk=True), session)
        if len(fitting) > 1:
            raise ambiguous(fitting)
        if not fitting:
            hint = "list_herdr_agents with a query finds closed sessions."
            raise ToolError(
                "session_not_found", f"There is no closed session {shorten(session, 100)}.", hint=hint
            )
        return fitting[0]

    def _resumption(self, call: Call, past: Profile, prompt: str | None) -> Launch:
        """Plan how to start an agent in a past session, or refuse."""
        arguments_for = kind_named(past.kind).resume_arguments
        if arguments_for is None or not past.session_id or not SESSION_ID.fullmatch(past.session_id):
            raise ToolError("unsupported_provider", f"I can't resume a {past.kind} session.")
        if not past.cwd or not os.path.isabs(past.cwd) or not os.path.isdir(past.cwd):
            raise ToolError(
                "folder_not_found", f"The folder that it ran in, {past.cwd or 'unknown'}, is gone."
            )
        Folders(self._agents.policy, call.caller, self._agents.settings.code_dir).require_usable(past.cwd)
        arguments = arguments_for(past.session_id, past.transcript)
        return Launch(
            past.kind, past.cwd, prompt, arguments=arguments, session_id=past.session_id, title=past.title
        )

    async def _begin(self, call: Call, progress: str) -> float:
        """Start a call that may wait, and return when its watch window ends.

        That is soon enough for the answer to travel.
        """
        call.progress(progress)
        await self._agents.callbacks.check(call)
        return time.monotonic() + min(self._agents.settings.watch_window, call.seconds_left())

    async def _resolve(self, call: Call, agent: str) -> tuple[Profile, Pane]:
        profile, pane = await self._roster.resolve(call.caller, agent)
        call.target = pane.pane_id
        return profile, pane

    async def _standing(self, profile: Profile, pane: Pane) -> Json:
        """Say how an agent stands now, with its open question or its latest message."""
        screen = await self._agents.keyboard.screen(pane)
        if question := screen.question(pane.agent_status):
            asked = {
                "question": question.text,
                "question_kind": question.kind,
                "options": list(question.options),
            }
            card = speech.card(replace(profile, state="blocked"))
            return {"text": speech.asking(speech.name(profile), question), **card, **asked}
        turn = await sessions.read(
            AgentSession(profile.kind, profile.session_id, profile.transcript), latest_turn
        )
        message = turn.message if turn and turn != Turn() else screen.last_words
        # A prompt that has just been typed isn't in the transcript yet; what is there is the turn before.
        unanswered = any(task.state == State.SUBMITTED and not task.turns_ahead for task in self._tasks(pane))
        if not message or unanswered or (profile.state == "working" and turn and turn.ending):
            return {"text": speech.standing(profile), **speech.card(profile), "last_message": None}
        message = fitted_message(message)[0]
        text = f"{speech.standing(profile)} It last said: {speech.spoken(message)}"
        return {"text": text, **speech.card(profile), "last_message": message}

    def _tasks(self, pane: Pane) -> list[Task]:
        return self._agents.dispatcher.under_way(pane.terminal_id)

    async def _outcome(self, call: Call, task: Task, until: float) -> Json:
        """Wait for the task to settle. If it doesn't in time, the webhook gets what this would have said."""
        store = self._agents.store

        def current(stored: StoredTasks) -> Task:
            """Return the task to report.

            One that is queued behind a question can't go on until that is answered, so the question comes
            first.
            """
            own = stored.get(task.task_id) or task
            if own.settled:
                return own
            beside = stored.followed(task.terminal_id)
            return next((other for other in beside if other.state == State.BLOCKED), own)

        with self._agents.callbacks.promised(call, task) as promise:
            while True:
                left = until - time.monotonic()
                latest = await store.wait(current, lambda task: task.settled, min(left, _PROGRESS_EVERY_S))
                if latest.settled or left <= _PROGRESS_EVERY_S:
                    break
                call.progress("Still working.")
            promise.kept = latest.settled and latest.task_id == task.task_id and not call.caller_left
        return self._report(latest, promised=call.callback is not None)

    def _report(self, task: Task, *, promised: bool) -> Json:
        """Turn a task into a result that can be read aloud."""
        known = Profile(title=task.title, kind=task.agent, state="", cwd=task.cwd, session_id=task.session_id)
        card = speech.card(replace(known, pane_id=task.pane_id)) | {"task_id": task.task_id}
        if workspace := self._agents.view.workspaces.get(task.workspace_id):
            card["workspace"] = workspace.label
        if not task.settled:
            later = "I'll report back when it settles." if promised else "Ask again in a while."
            state = "starting" if task.launching else "working"
            return {"text": f"{speech.name(known)} is still working. {later}", **card, "state": state}
        shown = ("last_message", "question", "question_kind", "options", "reason", "truncated")
        details = {key: value for key, value in task.to_json().items() if key in shown and value}
        return {
            "text": speech.outcome(task, task.title),
            **card,
            "state": speech.settled_state(task),
            **details,
            **task.changes,
        }
