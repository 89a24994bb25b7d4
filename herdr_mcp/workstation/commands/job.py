"""One command in its keeper: start each step, store what it prints, record how it ended."""

import fcntl
import os
import selectors
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from herdr_mcp.workstation import utf8
from herdr_mcp.workstation.commands import marks, record, segments

_READ_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024
_NOT_STARTED, _NOT_FOUND, _KILLED = 126, 127, 143  # as a shell reports them


class Job:
    """`request` has `id`, `store` (the session's folder), `cwd`, `max_bytes`, and a Plan's `steps` and
    `shortcut`."""

    def __init__(
        self,
        request: dict[str, Any],
        selector: selectors.BaseSelector,
        on_record: Callable[[dict[str, Any]], None] | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> None:
        self._request = request
        self._selector = selector
        self._on_record = on_record
        self._on_output = on_output
        self._output = segments.Writer(request["store"], request["max_bytes"])
        self._steps: list[record.Step] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._reading: dict[int, int] = {}  # stream by descriptor
        self._writing: list[int] = []
        self._unfinished = [b"", b""]  # half a character waits, so that the other stream can't split it
        self.exit_code: int | None = None
        self._record = record.open_for_adding(request["store"])
        fcntl.flock(self._record, fcntl.LOCK_EX)

    @property
    def closed(self) -> bool:
        return self.exit_code is not None and not self._reading

    def start(self) -> None:
        try:
            for stream in (segments.STDOUT, segments.STDERR):
                reading, writing = os.pipe()
                os.set_blocking(reading, False)
                self._reading[reading] = stream
                self._writing.append(writing)
                self._selector.register(reading, selectors.EVENT_READ, partial(self._on_readable, reading))
        except OSError as error:
            self._fail(error)
        else:
            self._start_step()

    def signal(self, number: int) -> None:
        if self._process and self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    def check_exit(self) -> None:
        if self._process is None or (status := self._process.poll()) is None:
            return
        self._process = None
        self._steps[-1] = self._steps[-1]._replace(reaped=record.process_clock())
        if status == 0 and len(self._steps) < len(self._request["steps"]):
            self._drain()
            self._start_step()
        else:
            self._end(status if status >= 0 else 128 - status, signal=-status if status < 0 else None)

    def _start_step(self) -> None:
        if os.path.exists(f"{self._request['store']}/{record.KILL_REQUEST}"):
            self._end(_KILLED)
            return
        marks.mark_children(self._request["id"])
        os.environ["PWD"] = self._request["cwd"]
        before = record.process_clock()
        try:
            self._process = self._try_shortcut() or self._spawn(self._request["steps"][len(self._steps)])
        except OSError as error:
            self._fail(error)
            return
        self._steps.append(record.Step(self._process.pid, before, record.process_clock()))
        if len(self._steps) == len(self._request["steps"]):
            self._stop_writing()
        self._note({"steps": self._steps})

    def _try_shortcut(self) -> subprocess.Popen[bytes] | None:
        with suppress(OSError):  # a builtin, a script with no #! line or a mistake: the shell knows best
            return self._spawn(self._request["shortcut"]) if self._request["shortcut"] else None
        return None

    def _spawn(self, argv: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            argv,
            cwd=self._request["cwd"],
            stdin=subprocess.DEVNULL,
            stdout=self._writing[segments.STDOUT],
            stderr=self._writing[segments.STDERR],
            start_new_session=True,
        )

    def _stop_writing(self) -> None:
        while self._writing:
            os.close(self._writing.pop())

    def _fail(self, error: OSError) -> None:
        self._store(segments.STDERR, os.fsencode(f"{error.filename or 'herdr-mcp'}: {error.strerror}\n"))
        self._end(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_STARTED, unstarted_step=True)

    def _end(self, exit_code: int, **details: object) -> None:
        """The command is over when its own process is, even if a child keeps the pipes open."""
        self._stop_writing()
        self._drain()
        self.exit_code = exit_code
        self._note({"exit_code": exit_code, "ended_at": time.time(), "steps": self._steps, **details})

    def _drain(self) -> None:
        for descriptor in list(self._reading):
            left = _LARGEST_PIPE_BYTES  # a child may go on printing for ever
            while left >= 0 and (count := self._pump(descriptor)):
                left -= count

    def _on_readable(self, descriptor: int) -> None:
        if descriptor in self._reading:
            self._pump(descriptor)
            if self.closed:
                self._note({})

    def _pump(self, descriptor: int) -> int:
        stream = self._reading[descriptor]
        try:
            data = os.read(descriptor, min(_READ_BYTES, self._output.largest_write - 3))
        except BlockingIOError:
            return 0
        text = self._unfinished[stream] + data
        whole = utf8.whole_length(text) if data else len(text)
        self._unfinished[stream] = text[whole:]
        self._store(stream, text[:whole])
        if not data:
            self._selector.unregister(descriptor)
            os.close(descriptor)
            del self._reading[descriptor]
        return len(data)

    def _store(self, stream: int, data: bytes) -> None:
        if data:
            self._output.write(stream, data)
            if self._on_output:
                self._on_output(data)

    def _note(self, fields: dict[str, Any]) -> None:
        if self._output.failed:
            fields["output_lost"] = True
        if self.closed:
            fields |= {"closed": True, "printed": sum(self._output.totals)}
        with suppress(OSError):  # with the disk full, the runtime still hears of it below
            os.write(self._record, record.line(fields))
        if self.closed:
            os.close(self._record)
        if self._on_record:
            self._on_record(fields)
