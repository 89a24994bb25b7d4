"""A shell on a pseudo-terminal, and what is typed into it."""

import asyncio
import os
import signal
import termios
from contextlib import suppress

import psutil

from tests.support.herdr_standin.screen import COLUMNS, ROWS, Screen

_NAMED_KEYS = {
    "enter": "\r",
    "return": "\r",
    "esc": "\x1b",
    "escape": "\x1b",
    "tab": "\t",
    "shift+tab": "\x1b[Z",
    "space": " ",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "f1": "\x1bOP",
    "c-c": "\x03",
}


def key_text(key):
    """None for a key that Herdr doesn't know."""
    chord, _, letter = key.lower().rpartition("+")
    if len(key) == 1:
        return key
    if len(letter) == 1 and chord in ("ctrl", "alt"):
        return chr(ord(letter) & 0x1F) if chord == "ctrl" else f"\x1b{letter}"
    return _NAMED_KEYS.get(key.lower())


class Terminal:
    """With `env` None there is no process, and input goes nowhere."""

    def __init__(self, cwd, env, exited):
        self.screen = Screen(self.write)
        self.pid = None
        self._cwd = cwd
        self._exited = exited
        self._unsent = b""
        self._loop = asyncio.get_running_loop()
        if env is None:
            return
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLUMNS))
        os.chdir(cwd)  # before the fork, so that the shell is never seen anywhere else
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.login_tty(slave)
                for number in (signal.SIGPIPE, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
                    signal.signal(number, signal.SIG_DFL)
                os.execve(env["SHELL"], [env["SHELL"]], env)
            finally:
                os._exit(127)
        os.close(slave)
        os.set_blocking(self._master, False)
        self._loop.add_reader(self._master, self._receive)

    def _receive(self):
        try:
            data = os.read(self._master, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self.screen.feed(data)
        else:
            self._exited()

    def write(self, text):
        self._unsent += text.encode()
        self._flush()

    def paste(self, text):
        self.write(f"\x1b[200~{text}\x1b[201~" if self.screen.bracketed_paste else text)

    def _flush(self):
        if self.pid is None:
            return
        with suppress(OSError):
            self._unsent = self._unsent[os.write(self._master, self._unsent) :]
        if self._unsent:
            self._loop.call_later(0.01, self._flush)

    def cwd(self):
        with suppress(psutil.Error):
            self._cwd = (self.pid and psutil.Process(self.pid).cwd()) or self._cwd
        return self._cwd

    def foreground_group(self):
        with suppress(OSError):
            return (self.pid and os.tcgetpgrp(self._master)) or None

    def foreground(self):
        """The foreground job's processes, leader first."""
        group, found = self.foreground_group(), []
        with suppress(psutil.Error):
            leader = psutil.Process(group) if group else None
            family = leader.children(recursive=True) if leader and group != self.pid else []
            for process in [leader, *family] if leader else []:
                with suppress(psutil.Error, OSError):
                    if os.getpgid(process.pid) == group:
                        about = {"name": process.name(), "argv": process.cmdline(), "cwd": process.cwd()}
                        found.append({"pid": process.pid, "cmdline": " ".join(about["argv"])} | about)
        return found

    def foreground_leader(self):
        """Its command line and folder; much cheaper than `foreground`."""
        if group := self.foreground_group():
            with suppress(psutil.Error):
                leader = psutil.Process(group)
                return leader.cmdline(), leader.cwd()
        return [], None

    def close(self):
        if self.pid is None:
            return
        group = self.foreground_group() or self.pid
        self._loop.remove_reader(self._master)
        os.close(self._master)
        with suppress(OSError):
            os.killpg(group, signal.SIGHUP)  # a job that handles this may live on, as it can in Herdr
        os.kill(self.pid, signal.SIGHUP)
        self._loop.call_later(1, _reap, self.pid)
        self.pid = None


def _reap(shell):
    os.kill(shell, signal.SIGKILL)
    os.waitpid(shell, 0)
