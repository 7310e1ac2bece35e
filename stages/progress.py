"""How stages talk to the user: the `meshgen` logger. Warnings are notes, and info records are finished steps."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("meshgen")


@contextmanager
def step(name: str) -> Iterator[None]:
    """Logs `name` at debug level as the work starts, and with its duration once it has succeeded."""
    log.debug(name)
    start = time.perf_counter()
    yield
    log.info("%s (%.1f s)", name, time.perf_counter() - start)
