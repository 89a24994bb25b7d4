"""The cell: one bubblewrap sandbox on Linux, whose first process starts and supervises commands.

Mounts can protect only what exists, so each command also runs under a seccomp filter that hands the
supervisor every system call that makes a name or opens a file for writing. The supervisor carries the
call out itself, or refuses it. It is inside the sandbox, so it can do nothing that the mounts forbid.

Everything here runs without site-packages, and is standard library only.
"""
