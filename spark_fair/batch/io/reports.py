"""Writing the files of a report so that those in a folder are always of one run."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from spark_fair.batch.io.files import LocalLocation, Location, scratch_beside


class Report(Protocol):
    def to_json(self) -> str: ...

    def to_html(self) -> str: ...


def write_report(report: Report, folder: Location) -> None:
    write_files(folder, {"report.json": report.to_json(), "report.html": report.to_html()})


def write_files(folder: Location, texts: Mapping[str, str]) -> None:
    """Replace these files of `folder` together, wherever the run is killed or the disk fills.

    Where there are symbolic links, readers see all the old files or all the new. Elsewhere some may be
    absent for a moment, but old and new never stand side by side.
    """
    work = scratch_beside(folder / "report")
    try:
        (work / "old").make_folder()
        for name, text in texts.items():
            (work / "new" / name).write_text(text)
    except BaseException:
        work.delete()
        raise
    if isinstance(work, LocalLocation) and _start_switch(Path(str(work))):
        _switch_by_links(Path(str(work)), list(texts))
    else:
        for name in texts:
            if (folder / name).exists():
                (folder / name).move_to(work / "old" / name)
        for name in texts:
            (work / "new" / name).move_to(folder / name)
        work.delete()


def _start_switch(work: Path) -> bool:
    with suppress(OSError):  # not every file system has links
        (work / "shown").symlink_to("old")
    return (work / "shown").is_symlink()


def _switch_by_links(work: Path, names: list[str]) -> None:
    """A rename changes one name only. So each file first becomes a link through `shown`, which is renamed."""
    folder, linked = work.parent, []
    try:
        for name in names:
            if (folder / name).exists():
                shutil.copyfile(folder / name, work / "old" / name)
            _point(folder / name, f"{work.name}/shown/{name}", work)
            linked.append(name)
        _point(work / "shown", "new", work)
    finally:
        # Back to plain files, whichever set is shown. This takes no space, so it works on a full disk.
        for name in linked:
            if (folder / name).exists():
                os.replace(work / "shown" / name, folder / name)
            else:
                (folder / name).unlink()
        shutil.rmtree(work)


def _point(link: Path, target: str, work: Path) -> None:
    (work / "link").symlink_to(target)
    os.replace(work / "link", link)
