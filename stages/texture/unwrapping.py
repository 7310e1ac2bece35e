"""Giving a mesh usable UVs, if need be while a GPU works on its views."""

import atexit
import pickle
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from subprocess import DEVNULL, PIPE, Popen

from schemas.mesh import Mesh
from stages.geometry import unwrap
from stages.geometry.uv_faults import uv_fault
from stages.progress import step


class Unwrapping:
    def __init__(self, mesh: Mesh, texture_size: int, in_background: bool = False) -> None:
        self._task, self._fault = (mesh, texture_size), uv_fault(mesh)
        self._job = _worker().submit(*self._task) if self._fault and in_background else None

    def result(self) -> Mesh:
        if self._fault is None:
            return self._task[0]
        with step(f"The mesh {self._fault}: unwrapping it"):
            return self._job.result() if self._job else unwrap.unwrap(*self._task)


class _Worker:
    """xatlas holds the interpreter's lock, so it needs a process of its own. That ends when its input is closed.

    multiprocessing would either fork a process that uses CUDA, or run the user's script again.
    """

    def __init__(self) -> None:
        self._process = Popen([sys.executable, "-P", "-m", unwrap.__name__], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        self._queue = ThreadPoolExecutor(1)
        atexit.register(self._process.communicate)

    def submit(self, mesh: Mesh, texture_size: int) -> Future[Mesh]:
        return self._queue.submit(self._unwrap, mesh, texture_size)

    def _unwrap(self, mesh: Mesh, texture_size: int) -> Mesh:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((mesh, texture_size), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, OSError):
            _worker.cache_clear()  # it has died, so the next mesh gets another
            raise


_worker = cache(_Worker)
