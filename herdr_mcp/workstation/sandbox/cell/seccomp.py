"""The filter that each command runs under, and the listener on which its system calls arrive."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

from herdr_mcp.workstation.commands.marks import RLIMIT_LOCKS
from herdr_mcp.workstation.sandbox.cell import kernel

_SUPERVISED = (
    *("creat", "mkdir", "mkdirat", "mknod", "mknodat", "rename", "renameat", "renameat2"),
    *("link", "linkat", "symlink", "symlinkat", "chmod", "fchmod", "fchmodat", "truncate", "connect"),
)
# Newer forms of what we judge. Told that they don't exist, programs use the older ones.
_ABSENT = ("openat2", "clone3", "fchmodat2", "io_uring_setup")
# An access list is one of these attributes, and setting it changes a file's mode.
_UNSUPPORTED = ("setxattr", "lsetxattr", "fsetxattr", "setxattrat")
_FORBIDDEN = ("setns", "add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NEW_USER_NAMESPACE = 0x10000000
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_EQUALS, _EXCEEDS, _HAS_BITS = 0x15, 0x25, 0x45
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16

_RECEIVE, _ANSWER, _ADD_FILE, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_WAKE_ON_THIS_CPU = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_NAMES = {number: name for name, number in kernel.NUMBERS.items()}

Code = list[bytes]


def _instruction(operation: int, value: int, if_true: int = 0, if_false: int = 0) -> Code:
    return [struct.pack("HBBI", operation, if_true, if_false, value)]


def _when(test: int, value: int, then: Code) -> Code:
    """Run `then`, which must return, if the test holds for what was last loaded."""
    return _instruction(test, value, 0, len(then)) + then


def _argument(index: int, *, high_half: bool = False) -> Code:
    return _instruction(_LOAD, _ARGUMENTS_AT + 8 * index + 4 * high_half)


def _fail(number: int) -> Code:
    return _instruction(_RETURN, 0x00050000 | number)


def _program() -> bytes:
    allow, supervise = _instruction(_RETURN, 0x7FFF0000), _instruction(_RETURN, 0x7FC00000)
    forbid, absent = _fail(errno.EPERM), _fail(errno.ENOSYS)

    # A datagram can be sent to any path with no `connect`, and a family such as vsock leaves the namespace.
    connected_only = _argument(1) + _instruction(_AND, 0xF)
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        connected_only += _when(_EQUALS, kind, allow)
    sockets = _argument(0) + _when(_EQUALS, socket.AF_UNIX, connected_only + forbid)
    for family in (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK):
        sockets += _when(_EQUALS, family, allow)

    # This limit is the mark by which a command's processes are found and ended, so it may only be read.
    unless_null = _argument(2) + _when(_EXCEEDS, 0, forbid)
    unless_null += _argument(2, high_half=True) + _when(_EXCEEDS, 0, forbid) + allow

    rules = {
        "open": _argument(1) + _when(_HAS_BITS, _WRITING, supervise) + allow,
        "openat": _argument(2) + _when(_HAS_BITS, _WRITING, supervise) + allow,
        **dict.fromkeys(_SUPERVISED, supervise),
        **dict.fromkeys(_ABSENT, absent),
        **dict.fromkeys(_UNSUPPORTED, _fail(errno.EOPNOTSUPP)),
        **dict.fromkeys(_FORBIDDEN, forbid),
        **dict.fromkeys(("socket", "socketpair"), sockets + _fail(errno.EAFNOSUPPORT)),
        # With mounts of its own, a command would see other paths than the supervisor does.
        **dict.fromkeys(
            ("clone", "unshare"), _argument(0) + _when(_HAS_BITS, _NEW_USER_NAMESPACE, forbid) + allow
        ),
        # A later listener would be asked before ours.
        "seccomp": _argument(1) + _when(_HAS_BITS, _NEW_LISTENER, forbid) + allow,
        "setrlimit": _argument(0) + _when(_EQUALS, RLIMIT_LOCKS, forbid) + allow,
        "prlimit64": _argument(1) + _when(_EQUALS, RLIMIT_LOCKS, unless_null) + allow,
    }
    native = _instruction(_LOAD, _NUMBER_AT) + _when(_EXCEEDS, kernel.NEWEST_KNOWN, absent)
    for name, rule in rules.items():
        if name in kernel.NUMBERS:
            native += _when(_EQUALS, kernel.NUMBERS[name], rule)
    whole = _instruction(_LOAD, _ARCHITECTURE_AT) + _when(_EQUALS, kernel.ARCHITECTURE, native + allow)
    return b"".join(whole + absent)


_PROGRAM = _program()


def confine_this_thread() -> int:
    """Put this thread and all that it starts under the filter, and return the listener."""
    code = ctypes.create_string_buffer(_PROGRAM, len(_PROGRAM))
    program = struct.pack("HP", len(_PROGRAM) // 8, ctypes.addressof(code))
    try:  # from Linux 5.19, a signal can't make a program repeat a call that we have carried out
        return kernel.call("seccomp", _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
    except OSError:
        return kernel.call("seccomp", _SET_FILTER, _NEW_LISTENER, program)


class SystemCall(NamedTuple):
    """One call that waits for our answer. It is never let through: its arguments could change first."""

    listener: int
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]

    def answer(self, value: int = 0, *, error: int = 0) -> None:
        with suppress(OSError):  # the caller was killed meanwhile
            fcntl.ioctl(self.listener, _ANSWER, struct.pack("QqiI", self.id, value, -error, 0))

    def hand_over(self, file: int, flags: int) -> int:
        """Move an open file to the caller, and return its number there."""
        request = bytearray(struct.pack("QIIII", self.id, 0, file, 0, flags & os.O_CLOEXEC))
        try:
            return int(fcntl.ioctl(self.listener, _ADD_FILE, request))
        finally:
            os.close(file)  # before the caller goes on: a file that we had open for writing couldn't be run


def hasten(listener: int) -> None:
    with suppress(OSError):  # from Linux 6.6
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)


def next_call(listener: int) -> SystemCall | None:
    """Take the call that made the listener readable, unless its caller has gone."""
    notification = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, notification)
    except OSError:
        return None
    identifier, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
    return SystemCall(listener, identifier, thread, _NAMES[number], tuple(arguments))
