"""A file's extended attributes and access list. Python offers them on Linux only."""

import errno
import os
import sys

if sys.platform == "darwin":
    import ctypes

    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.flistxattr.restype = _libc.fgetxattr.restype = ctypes.c_ssize_t
    _libc.acl_get_fd.restype = ctypes.c_void_p

    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def _names(descriptor: int) -> list[str]:
        size = _checked(_libc.flistxattr(descriptor, None, ctypes.c_size_t(0), 0))
        buffer = ctypes.create_string_buffer(size)
        size = _checked(_libc.flistxattr(descriptor, buffer, ctypes.c_size_t(size), 0))
        return [os.fsdecode(name) for name in buffer.raw[:size].split(b"\0") if name]

    def _get(descriptor: int, name: str) -> bytes:
        key = os.fsencode(name)
        size = _checked(_libc.fgetxattr(descriptor, key, None, ctypes.c_size_t(0), 0, 0))
        buffer = ctypes.create_string_buffer(size)
        size = _checked(_libc.fgetxattr(descriptor, key, buffer, ctypes.c_size_t(size), 0, 0))
        return buffer.raw[:size]

    def _set(descriptor: int, name: str, value: bytes) -> None:
        _checked(_libc.fsetxattr(descriptor, os.fsencode(name), value, ctypes.c_size_t(len(value)), 0, 0))

    def _remove(descriptor: int, name: str) -> None:
        _checked(_libc.fremovexattr(descriptor, os.fsencode(name), 0))

    def has_separate_access_list(descriptor: int) -> bool:
        if access_list := _libc.acl_get_fd(descriptor):
            _libc.acl_free(ctypes.c_void_p(access_list))
        return bool(access_list)

else:
    _names, _get, _set, _remove = os.listxattr, os.getxattr, os.setxattr, os.removexattr

    def has_separate_access_list(descriptor: int) -> bool:
        """Return False, since Linux keeps the access list in an extended attribute."""
        return False


def read(descriptor: int) -> dict[str, bytes]:
    try:
        return {name: _get(descriptor, name) for name in _names(descriptor)}
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.EOPNOTSUPP):
            return {}
        raise


def write(descriptor: int, wanted: dict[str, bytes]) -> None:
    """Give a file exactly these attributes, removing any that it inherited from its folder."""
    present = read(descriptor)
    for name in present.keys() - wanted.keys():
        if name != "com.apple.provenance":  # macOS adds this one, and lets nobody remove it
            _remove(descriptor, name)
    for name, value in wanted.items():
        if present.get(name) != value:
            _set(descriptor, name, value)
