import subprocess
import sys
from pathlib import Path

import pytest

from schemas import atomic
from schemas.atomic import staged, write_file


def write_folder(target, text):
    with staged(target) as draft:
        draft.mkdir()
        (draft / f"{text}.txt").write_text(text)


@pytest.mark.parametrize("platform", [sys.platform, "win32"])
def test_a_folder_is_replaced_whole(tmp_path, monkeypatch, platform):
    write_folder(tmp_path / "out", "old")
    monkeypatch.setattr(atomic.sys, "platform", platform)
    write_folder(tmp_path / "out", "new")
    monkeypatch.undo()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new.txt", "out"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot exchange folders")
def test_the_old_folder_is_never_moved_away_first(tmp_path, monkeypatch):
    write_folder(tmp_path / "out", "old")
    monkeypatch.delattr(Path, "rename")
    write_folder(tmp_path / "out", "new")
    assert (tmp_path / "out" / "new.txt").exists()


def test_a_kill_while_writing_leaves_the_old_output(tmp_path):
    write_folder(tmp_path / "out", "old")
    script = (
        "import os, pathlib; from schemas.atomic import staged\n"
        "with staged(pathlib.Path('out')) as draft: draft.mkdir(); (draft / 'new.txt').touch(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["old.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize(
    ("command", "source", "name"), [("inpaint-uv", "atlas", "a.zarr"), ("export", "inpainted", "a.glb")]
)
def test_a_full_disk_leaves_the_old_output(meshgen, generated, tmp_path, command, source, name):
    import resource

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    arguments = [command, str(generated / f"{source}.zarr"), "-o", name]
    assert meshgen(*arguments).status == 0
    before = contents()
    result = subprocess.run(
        [sys.executable, "-m", "meshgen_cli", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1] == f"meshgen: cannot write {name}: File too large"
    assert contents() == before


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_a_link_keeps_pointing_at_the_output(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"
