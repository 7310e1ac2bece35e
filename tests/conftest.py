import io
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from meshgen_cli.main import run
from tests.scenes import EXAMPLE

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def paths(self):
        assert self.status == 0, self.err
        return [Path(line) for line in self.out.splitlines()]

    def refusal(self, status=1):
        """The one line of a command that failed as it should."""
        assert (self.status, self.out, len(self.err.splitlines())) == (status, "", 1), self
        assert "unexpected" not in self.err.split()[:2]
        return self.err


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Converted test checkpoints stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MESHGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def meshgen(capfd, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A folder with out.glb and every step of it. Tests copy what they change."""
    folder = tmp_path_factory.mktemp("generated")
    assert run(["generate", str(EXAMPLE), "-o", str(folder / "out.glb"), "--keep", str(folder), "--seed", "3"]) == 0
    return folder
