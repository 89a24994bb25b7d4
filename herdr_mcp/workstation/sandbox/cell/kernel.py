"""The Linux system calls that the standard library lacks."""

import ctypes
import os

_X86_64, _AARCH64 = 0, 1
_COLUMN = _AARCH64 if os.uname().machine == "aarch64" else _X86_64
ARCHITECTURE = (0xC000003E, 0xC00000B7)[_COLUMN]  # as seccomp names it

# Numbers on x86-64 and on ARM64, which has only the newer form of each call.
_BOTH = {
    "open": (2, None),
    "creat": (85, None),
    "mkdir": (83, None),
    "mknod": (133, None),
    "rename": (82, None),
    "link": (86, None),
    "symlink": (88, None),
    "chmod": (90, None),
    "openat": (257, 56),
    "mkdirat": (258, 34),
    "mknodat": (259, 33),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "linkat": (265, 37),
    "symlinkat": (266, 36),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "truncate": (76, 45),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "connect": (42, 203),
    "clone": (56, 220),
    "unshare": (272, 97),
    "setns": (308, 268),
    "prctl": (157, 167),
    "seccomp": (317, 277),
    "setrlimit": (160, 164),
    "prlimit64": (302, 261),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
    "pidfd_open": (434, 434),  # some builds of Python leave out their own
    "clone3": (435, 435),
    "openat2": (437, 437),
    "pidfd_getfd": (438, 438),
    "fchmodat2": (452, 452),
    "setxattrat": (463, 463),
}
NUMBERS = {name: number for name, both in _BOTH.items() if (number := both[_COLUMN]) is not None}
NEWEST_KNOWN = 469  # a later call might make a name in a way that we don't supervise

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def call(name: str, *arguments: int | bytes) -> int:
    """Make a system call. Raises OSError."""
    passed = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = _syscall(ctypes.c_long(NUMBERS[name]), *passed)
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))
