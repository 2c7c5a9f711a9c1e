"""The one way in which an output changes, so that a failure at any step loses nothing.

New files are written to `new/` in a hidden work folder. Those whose names they take move to `old/`, a journal
lists the new ones, they move in, and `done` commits the change and lists what is left to delete. Wherever a
run stops, `_settle` undoes its change or, after `done`, completes it. No record is ever rewritten.
Where a folder can be renamed at once, a whole folder is swapped in this way, as one entry of its parent.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from spark_fair.batch.io.locations import STORAGE_ERRORS, Location
from spark_fair.batch.runtime import scratch
from spark_fair.batch.runtime.failures import cause
from spark_fair.errors import InvalidInputError, SparkFairError

_INSIDE = "spark_fair"
_SECONDS_FOR_A_MOVE = 20


@contextmanager
def changing(folder: Location, *, replace_all: bool = False) -> Iterator[Location]:
    """An empty folder to write to. Its files then join `folder`, in place of those of the same names."""
    is_renamed = replace_all and folder.renames_folders_atomically
    anchor = folder if is_renamed else folder / _INSIDE
    work = anchor.parent / scratch.name_for(anchor.name)
    staged = work / "new" / folder.name if is_renamed else work / "new"
    try:
        (work / "wanted").write_text("")
        staged.make_folder()
        if is_renamed and folder.exists():
            staged.take_permissions_of(folder)  # first, so that private rows never lie open
        yield staged
        try:
            (work / "old").make_folder()  # first, so that of two rivals at least one sees the other
            _recover(anchor, but=work.name)
            _switch(work, replace_all and not is_renamed)
        except STORAGE_ERRORS as error:
            raise SparkFairError(
                f"{folder} could not be changed: {cause(error)} Run the command again."
            ) from None
    finally:
        with suppress(*STORAGE_ERRORS):  # what is left is for the next run
            _settle(work)


def recover(folder: Location) -> bool:
    """Clear what dead runs left in and beside the folder, and undo what they half did. False if nothing."""
    anchors = [folder] * folder.renames_folders_atomically + [folder / _INSIDE]
    return sum(map(_recover, anchors)) > 0


def is_changing(folder: Location) -> bool:
    """Whether a run is moving files in, or died while it did."""
    anchor = folder / _INSIDE if folder.exists() else folder  # one that is renamed is away for a moment
    return any((work / "old").exists() for work in _work_folders(anchor))


def _switch(work: Location, replace_all: bool) -> None:
    folder, new = work.parent, _entries(work / "new")
    if not (work / "wanted").exists():
        raise OSError("Another run wrote there at the same time")
    earlier = [name for name in folder.names() if not scratch.made_for(name)]
    for name in (name for name in earlier if name in new):
        (folder / name).move_to(work / "old" / name)
    (work / "journal").write_text(json.dumps(new))
    # Schedulers wait for _SUCCESS, so it comes last, and after the earlier parts have gone.
    for name in (name for name in reversed(new) if not (replace_all and name == "_SUCCESS")):
        (work / "new" / name).move_to(folder / name)
    (work / "done").write_text(json.dumps([name for name in earlier if replace_all and name not in new]))
    if replace_all:  # anything else is complete, and to report a failure now would have it done twice
        _settle(work)


def _entries(folder: Location) -> list[str]:
    """Some object stores go on listing Spark's own emptied folder for a while."""
    return [name for name in folder.names() if name != "_temporary"]


def _settle(work: Location) -> None:
    (work / "wanted").delete()
    if (work / "old").exists() and not _is_in_place(work):
        record, kept = ("done", "new") if (work / "done").exists() else ("journal", "old")
        for name in json.loads((work / record).read_text()) if (work / record).exists() else []:
            (work.parent / name).delete()
        (work / "journal").delete()
        for name in _entries(work / kept):
            _finish_move(work / kept / name, work.parent / name)
    with suppress(*STORAGE_ERRORS):  # the folder is whole, and a hidden one does no harm
        (work / "old").delete()  # before `done`, or it would be put back
        work.delete()


def _is_in_place(work: Location) -> bool:
    """Whether a whole folder's swap has left one there. It stays, since others may have added to it."""
    name = str(scratch.made_for(work.name))
    if name == _INSIDE or not (work.parent / name).names():
        return False
    if (work / "old" / name).exists() and (work / "new" / name).exists():
        raise InvalidInputError(
            f"{work.parent / name} was written to after a run had died with its earlier files in "
            f"{work / 'old' / name}. Move back those that you want, and delete {work}."
        )
    return True


def _finish_move(source: Location, target: Location) -> None:
    """An object store may have copied a file and not deleted it, or moved only a part of a folder."""
    if not target.exists():
        source.move_to(target)
    for name in source.names():
        _finish_move(source / name, target / name)


def _recover(anchor: Location, but: str = "") -> int:
    settled = 0
    for work in (work for work in _work_folders(anchor) if work.name != but):
        if scratch.is_abandoned(work.name) or _has_stalled(work):
            _settle(work)
            settled += 1
    return settled


def _has_stalled(work: Location) -> bool:
    """Waits for a rival for as long as it goes on moving files."""
    seen, folder = None, work.parent
    listing = folder.names if folder.renames_folders_atomically else folder.files_below
    while (work / "old").exists() and seen != (seen := listing()):
        time.sleep(_SECONDS_FOR_A_MOVE)
    return (work / "old").exists()


def _work_folders(anchor: Location) -> list[Location]:
    return [anchor.parent / name for name in anchor.parent.names() if scratch.made_for(name) == anchor.name]
