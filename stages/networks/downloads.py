"""Downloading from the Hugging Face hub into its cache: the licence first, then only the files that are read."""

import errno
import io
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import RemoteEntryNotFoundError
from tqdm import tqdm

from schemas.errors import MeshgenError
from stages.networks.catalogue import Component, Need, Repository, in_units, title
from stages.networks.sources import is_tokenizer, layouts
from stages.progress import log, step

TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json")  # either may be absent
REPORT_EVERY = 10.0  # seconds


def download(needs: Sequence[Need]) -> list[Path]:
    """Returns where each is. Every licence that may forbid commercial use is told before the first request."""
    wanted = [(need.repository, need) for need in needs if need.repository is not None]
    for repository in dict.fromkeys(repository for repository, _ in wanted if not repository.commercial):
        size = sum(need.size for need in needs if need.repository == repository)
        log.warning(
            "about to download %s from %s; its licence (%s) may not allow commercial use",
            *(in_units(size), repository.name, repository.licence),
        )
    return [_download(repository, need) for repository, need in wanted]


def _download(repository: Repository, need: Need) -> Path:
    try:
        with step(f"Downloading {title(need)}, once"):
            path = _component(need) if isinstance(need, Component) else _file(repository, need.path)
    except Exception as error:  # the hub passes on its HTTP client's errors, which share no base with its own
        raise MeshgenError(f"cannot download {title(need)}: {_explain(error, repository, need)}") from error
    if path is None:
        raise MeshgenError(f"cannot download {title(need)}: {_gone(repository)}")
    return path


def _component(component: Component) -> Path | None:
    """Takes the first layout that the repository has. Its last file comes last, so half a download is not whole."""

    def file(name: str) -> Path | None:
        return _file(component.repository, str(PurePosixPath(component.path, name)))

    for name in TOKENIZER_SETTINGS if is_tokenizer(component) else ():
        file(name)
    for *others, main in layouts(component):
        if all(file(name) for name in others) and (path := file(main)):
            return path.parent
    return None


def _file(repository: Repository, path: str) -> Path | None:
    """None if the repository has no such file."""
    progress = _progress(f"{repository.name}/{path}")
    try:
        return Path(hub.hf_hub_download(repository.name, path, revision=repository.revision, tqdm_class=progress))
    except RemoteEntryNotFoundError:
        return None


def _progress(name: str) -> type[tqdm]:
    """A bar that logs a line now and then instead of drawing itself. The hub may open two for one file."""
    reported = time.monotonic()

    class Progress(tqdm):
        def __init__(self, **options: Any) -> None:
            self.size = options.get("total")  # the hub inflates `total` as a transfer goes on
            super().__init__(total=self.size, initial=options.get("initial", 0), file=io.StringIO())

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            nonlocal reported
            if self.size and time.monotonic() - reported >= REPORT_EVERY:
                reported = time.monotonic()
                log.info("Downloading %s: %s of %s", name, in_units(self.n), in_units(self.size))

    return Progress


def _explain(error: Exception, repository: Repository, need: Need) -> str:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    status = next((response.status_code for response in responses if response is not None), None)
    if status in (401, 403):
        return (
            f"access was refused ({status}); accept any terms at huggingface.co/{repository.name} and run "
            "`hf auth login`, or name a folder that holds a copy with --weights"
        )
    if status == 404:
        return _gone(repository)
    if status is not None:
        return f"huggingface.co answered {status}; try again later"
    if hub.constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set; unset it for one run, or name a folder that holds a copy with --weights"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS, errno.ENOTDIR):
        return (
            f"{error.strerror} in {hub.constants.HF_HUB_CACHE}; set HF_HOME to a place with {in_units(need.size)} free"
        )
    return (
        f"huggingface.co cannot be reached, or the transfer broke off ({type(error).__name__}); "
        "the first run needs a connection, or a folder named with --weights"
    )


def _gone(repository: Repository) -> str:
    return f"huggingface.co/{repository.name} does not have it (404); name a folder that holds a copy with --weights"
