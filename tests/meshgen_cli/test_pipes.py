import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from meshgen_cli.main import app
from tests.scenes import EXAMPLE

STAGES = ["sample-shape", "render-cond", "gen-views", "decompose-pbr", "bake-uv", "inpaint-uv", "export"]
GENERATIVE = {"sample-shape", "gen-views", "decompose-pbr", "inpaint-uv"}


def pipeline(commands, folder):
    """Runs real processes joined by pipes. Returns the last one's output, and each one's status and errors."""
    processes = []
    for command in commands:
        stdin = processes[-1].stdout if processes else subprocess.DEVNULL
        arguments = [sys.executable, "-m", "meshgen_cli", *command]
        processes.append(subprocess.Popen(arguments, cwd=folder, stdin=stdin, stdout=-1, stderr=-1, text=True))
    out = processes[-1].stdout.read()
    return out, [(process.stderr.read(), process.wait()) for process in processes]


def test_seven_stages_piped_give_what_generate_gives(generated, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "my chair (1).v2.png")
    commands = [[name, *(["--seed", "3"] if name in GENERATIVE else [])] for name in STAGES]
    commands[0].append("my chair (1).v2.png")
    out, ends = pipeline(commands, tmp_path)
    assert [status for _, status in ends] == [0] * 7, ends
    assert out == "my chair (1).v2.glb\n"
    assert all(progress for progress, _ in ends)
    assert (tmp_path / "my chair (1).v2.glb").read_bytes() == (generated / "out.glb").read_bytes()
    for step in ("shape", "conditions", "views", "materials", "atlas", "inpainted"):
        piped = tmp_path / f"my chair (1).v2.{step}.zarr" / "zarr.json"
        assert piped.read_text() == (generated / f"{step}.zarr" / "zarr.json").read_text()


def test_a_failure_travels_down_the_pipe_in_one_line_a_stage(tmp_path):
    out, ends = pipeline([["sample-shape", "absent.png"], ["texture", "-o", "out.glb"]], tmp_path)
    assert out == ""
    assert [(len(err.splitlines()), status) for err, status in ends] == [(1, 1), (1, 1)]
    assert "absent.png" in ends[0][0]
    assert list(tmp_path.iterdir()) == []


def test_texture_of_a_moved_shape_gives_what_generate_gives(meshgen, generated):
    shutil.copytree(generated / "shape.zarr", "moved.zarr")
    assert meshgen("texture", "-o", "out.glb", stdin=b"moved.zarr\r\n").paths == [Path("out.glb")]
    assert Path("out.glb").read_bytes() == (generated / "out.glb").read_bytes()


def test_one_bad_input_does_not_stop_the_others(meshgen, generated):
    for name in ("a", "b"):
        shutil.copytree(generated / "inpainted.zarr", f"{name}.inpainted.zarr")
    result = meshgen("export", stdin=b"a.inpainted.zarr\nabsent.zarr\n\nb.inpainted.zarr")
    assert (result.status, result.out.split()) == (1, ["a.glb", "b.glb"])
    assert "absent.zarr does not exist" in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf8_passes_through_a_pipe(generated, tmp_path):
    shutil.copytree(generated / "inpainted.zarr", tmp_path / os.fsdecode(b"caf\xe9 $x.zarr"))
    command = [sys.executable, "-m", "meshgen_cli", "export"]
    result = subprocess.run(command, cwd=tmp_path, input=b"caf\xe9 $x.zarr\n", capture_output=True)
    assert result.stdout == b"caf\xe9 $x.glb\n", result.stderr


def test_help_imports_nothing_heavy():
    script = "import sys; from meshgen_cli.main import run; run(['generate', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"torch", "numpy", "zarr", "rich"} & set(loaded)


@pytest.mark.parametrize("name", [command.callback.__name__.replace("_", "-") for command in app.registered_commands])
def test_help_gives_an_example(meshgen, name):
    assert f"meshgen {name}" in meshgen(name, "--help").out.partition("Example")[2]
