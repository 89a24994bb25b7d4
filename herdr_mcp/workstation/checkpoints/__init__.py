"""Checkpoints of a root, by which the changes that commands and agents make can be seen and undone.

Each root has a mirror in the settings folder: a copy of its files as they were at the last checkpoint.
A checkpoint compares the root with its mirror and brings the mirror up to date. If a command or task
is under way there, the differences also go into the undo history, like any file tool's change.

Git would have been the obvious engine, but it keeps only one bit of a file's mode and no empty folder,
and opens files by path. A sandboxed command could swap a folder for a symlink meanwhile, and so have a
file from outside the root copied in. Here every name is opened from its folder's descriptor, no symlink
is followed, and no program is started.
"""
