"""Khronos's glTF validator, run with node. `npm ci` installs it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_suffix(".cjs")
MODULE = Path(__file__).parents[1] / "node_modules" / "gltf-validator"


def problems(path: Path) -> list[str]:
    """The file's errors and warnings. Without the validator the calling test is skipped, or in CI fails."""
    node = shutil.which("node")
    if node is None or not MODULE.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the glTF validator needs node and `npm ci`")
    return json.loads(subprocess.run([node, SCRIPT, path], stdout=subprocess.PIPE, check=True, timeout=120).stdout)
