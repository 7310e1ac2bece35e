"""Writing beside a target and renaming into place, so that a kill or a full disk leaves the old output or the new."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schemas.errors import MeshgenError


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a free path at which to build a file or a folder, then puts the result at `target`."""
    real = target.resolve()  # a link keeps pointing at the output
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(prefix=".meshgen-", suffix=".partial", dir=real.parent))
        try:
            draft = workspace / "new"
            yield draft
            _flush(draft)
            if draft.is_dir() and real.is_dir():
                _swap_folders(draft, real)
            else:
                draft.replace(real)
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
    except OSError as error:
        raise MeshgenError(f"cannot write {target}: {error.strerror or error}") from error


def write_file(target: Path, content: bytes) -> None:
    with staged(target) as draft:
        draft.write_bytes(content)


def _flush(draft: Path) -> None:
    """A full disk may only be reported here, and a rename must not reach the disk before the data."""
    for path in draft.rglob("*") if draft.is_dir() else [draft]:
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _swap_folders(draft: Path, target: Path) -> None:
    """rename(2) cannot replace a folder that has contents. Linux and macOS can exchange two in one step."""
    here, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    new, old = os.fsencode(draft), os.fsencode(target)
    libc = ctypes.CDLL(None) if sys.platform != "win32" else None
    if libc and hasattr(libc, "renameat2") and libc.renameat2(here, new, here, old, exchange) == 0:
        return
    if libc and hasattr(libc, "renamex_np") and libc.renamex_np(new, old, exchange) == 0:
        return
    retired = target.rename(draft.with_name("old"))  # Windows, or a file system that cannot exchange
    try:
        draft.rename(target)
    except BaseException:
        retired.rename(target)
        raise
