"""Giving a mesh usable UVs, if need be while a GPU works on its views."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from schemas.mesh import Mesh
from stages.geometry import unwrap
from stages.geometry.uv_faults import uv_fault
from stages.progress import step


class Unwrapping:
    def __init__(self, mesh: Mesh, texture_size: int, in_background: bool = False) -> None:
        """xatlas holds the interpreter's lock, so the background is another process."""
        self._mesh, self._texture_size, self._fault, self._job = mesh, texture_size, uv_fault(mesh), None
        if self._fault and in_background:
            command, task = [sys.executable, "-P", "-m", unwrap.__name__], pickle.dumps((mesh, texture_size))
            pool = ThreadPoolExecutor(1)
            self._job = pool.submit(subprocess.run, command, input=task, capture_output=True, check=True)
            pool.shutdown(wait=False)

    def result(self) -> Mesh:
        if self._fault is None:
            return self._mesh
        with step(f"The mesh {self._fault}: unwrapping it"):
            return (
                pickle.loads(self._job.result().stdout) if self._job else unwrap.unwrap(self._mesh, self._texture_size)
            )
