"""Faults at each write to the local file system."""

import contextlib
import errno
import itertools
import os
import shutil

import pytest

_NEED_ROOM = ("mkdir", "fsync", "link", "symlink", "sendfile")
_WRITES = (*_NEED_ROOM, "rename", "replace", "unlink", "rmdir")


@contextlib.contextmanager
def _before_each(names, action):
    is_acting = False

    def watched(call):
        def wrapper(*arguments, **options):
            nonlocal is_acting
            if not is_acting:
                is_acting = True
                try:
                    action()
                finally:
                    is_acting = False
            return call(*arguments, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            patch.setattr(os, name, watched(getattr(os, name)))
        yield


@contextlib.contextmanager
def killed_at_each_write(folder, copies):
    """Yields a list that fills with copies of `folder`, each as a kill just before a write would leave it."""
    states, seen = [], []

    def keep():
        listing = sorted((str(path), path.lstat().st_ino) for path in folder.rglob("*"))
        if listing not in seen:
            seen.append(listing)
            states.append(shutil.copytree(folder, copies / str(len(states)), symlinks=True))

    with _before_each(_WRITES, keep):
        yield states
    keep()


def disks_that_fill():
    """Contexts in which the disk is full from the first write, from the second, and so on to never."""
    for room in itertools.count():
        writes = itertools.count()

        def write(room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        yield _before_each(_NEED_ROOM, write)
        if next(writes) <= room:
            return
