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
from herdr_mcp.workstation.commands.terminal import Terminal
from herdr_mcp.workstation.commands.unattended import unattended
from herdr_mcp.workstation.sandbox.cell.process import CellProcess

_READ_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024
_NOT_STARTED, _NOT_FOUND, _KILLED = 126, 127, 143  # as a shell reports them


class Job:
    """Runs one request: `id`, `store` (the session's folder), `cwd`, `max_bytes`, and a Plan's `steps`,
    `stdin`, `tty` and `environment`."""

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
        self._steps: list[record.StepRecord] = []
        self._process: subprocess.Popen[bytes] | CellProcess | None = None
        self._reading: dict[int, int] = {}  # stream by descriptor
        self._writing: list[int] = []
        self._stdin: int | None = None
        self._feeding: int | None = None  # our end of that pipe
        self._unfed = memoryview(b"")
        self._terminal: Terminal | None = None
        self._unfinished = [b"", b""]  # half a character waits, so that the other stream can't split it
        self.exit_code: int | None = None
        self._record = record.open_for_adding(request["store"])
        fcntl.flock(self._record, fcntl.LOCK_EX)

    @property
    def closed(self) -> bool:
        return self.exit_code is not None and not self._reading

    def start(self) -> None:
        """Open the command's streams and start its first step."""
        try:
            if self._request["tty"]:
                self._terminal = Terminal(self._request["store"], self._selector)
                self._collect(segments.STDOUT, self._terminal.output, self._terminal.command_end)
            else:
                self._collect(segments.STDOUT, *os.pipe())
                self._collect(segments.STDERR, *os.pipe())
                self._open_stdin()
        except OSError as error:
            self._fail(error)
        else:
            self._start_step()

    def _collect(self, stream: int, reading: int, writing: int) -> None:
        os.set_blocking(reading, False)
        self._reading[reading] = stream
        self._writing.append(writing)
        self._selector.register(reading, selectors.EVENT_READ, partial(self._on_readable, reading))

    def _open_stdin(self) -> None:
        if (text := self._request["stdin"]) is not None:
            self._unfed = memoryview(text.encode())
            self._stdin, self._feeding = os.pipe()
            os.set_blocking(self._feeding, False)
            self._selector.register(self._feeding, selectors.EVENT_WRITE, self._feed)

    def _feed(self) -> None:
        """Write as much of the input as the pipe takes, and close it at the end."""
        if self._feeding is None:
            return
        try:
            self._unfed = self._unfed[os.write(self._feeding, self._unfed) :]
        except BlockingIOError:
            return
        except OSError:  # the command has closed its end
            self._unfed = memoryview(b"")
        if not self._unfed:
            self._stop_feeding()

    def _stop_feeding(self) -> None:
        if self._feeding is not None:
            self._selector.unregister(self._feeding)
            os.close(self._feeding)
            self._feeding = None

    def signal(self, number: int) -> None:
        """Send a signal to the running step's process group."""
        if self._process and self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    def check_exit(self) -> None:
        """If the running step has ended, start the next or record the end."""
        if self._process is None or (status := self._process.poll()) is None:
            return
        if isinstance(self._process, CellProcess):
            self._selector.unregister(self._process)
            self._process.close()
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
        before = record.process_clock()
        try:
            self._process = self._spawn(self._request["steps"][len(self._steps)])
        except OSError as error:
            self._fail(error)
            return
        self._steps.append(record.StepRecord(self._process.pid, before, record.process_clock()))
        if len(self._steps) == len(self._request["steps"]):
            self._stop_writing()
        self._note({"steps": self._steps})

    def _spawn(self, argv: list[str]) -> subprocess.Popen[bytes] | CellProcess:
        folder = self._request["cwd"]
        environment = unattended(self._request["environment"] or os.environ, tty=bool(self._terminal))
        environment |= {"PWD": folder, marks.VARIABLE: self._request["id"]}
        if self._request.get("cell"):
            return self._spawn_in_cell(argv, environment)
        if self._terminal:  # the keeper has one thread, so running Python after the fork is safe
            return subprocess.Popen(argv, cwd=folder, env=environment, preexec_fn=self._terminal.attach)
        return subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL if self._stdin is None else self._stdin,
            stdout=self._writing[segments.STDOUT],
            stderr=self._writing[segments.STDERR],
            start_new_session=True,
        )

    def _spawn_in_cell(self, argv: list[str], environment: dict[str, str]) -> CellProcess:
        if self._terminal:
            streams = [self._terminal.open()] * 3
        else:
            stdin = os.open(os.devnull, os.O_RDONLY) if self._stdin is None else os.dup(self._stdin)
            streams = [stdin, *self._writing]
        try:
            process = CellProcess(self._request["cell"], argv, self._request["cwd"], environment, streams)
        finally:
            os.close(streams[0])
        self._selector.register(process, selectors.EVENT_READ, self.check_exit)
        return process

    def _stop_writing(self) -> None:
        while self._writing:
            os.close(self._writing.pop())
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None

    def _fail(self, error: OSError) -> None:
        self._store(segments.STDERR, os.fsencode(f"{error.filename or 'herdr-mcp'}: {error.strerror}\n"))
        self._end(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_STARTED, unstarted_step=True)

    def _end(self, exit_code: int, **details: object) -> None:
        """Record the end. A command is over when its own process is, even if a child keeps the pipes open."""
        self._stop_writing()
        self._stop_feeding()
        self._drain()
        if self._terminal:
            self._terminal.close()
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
        except OSError:  # how Linux says that a terminal's other end has closed
            data = b""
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
