"""Times meshgen as users call it, each run in a new process, and prints a Markdown table.

python benchmarks/speed.py [--peer SCRIPT] [--repeats N] [--device NAME]

The peer is a script that prints the seconds of the workload to compare with. Needs a Unix, for wait4.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.png"))
STAGES = ["render-cond", "gen-views", "decompose-pbr", "bake-uv", "inpaint-uv"]
Pipeline = list[list[str]]


def run(pipeline: Pipeline, paths: str = "") -> tuple[float, float]:
    """-> seconds, and the gigabytes at the peak of the largest process."""
    with tempfile.TemporaryFile("w+") as stdin, tempfile.TemporaryFile("w+") as errors:
        print(paths, file=stdin, flush=True)
        stdin.seek(0)
        start, processes = time.perf_counter(), []
        for arguments in pipeline:
            source = processes[-1].stdout if processes else stdin
            command = [sys.executable, "-m", "meshgen_cli", *arguments]
            processes.append(subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, stderr=errors))
        ends = [os.wait4(process.pid, 0) for process in processes]
        seconds = time.perf_counter() - start
        if any(status for _, status, _ in ends):
            errors.seek(0)
            sys.exit(f"{pipeline} failed:\n{errors.read()}")
    return seconds, max(usage.ru_maxrss for *_, usage in ends) / (1e9 if sys.platform == "darwin" else 1e6)


def prepare(device: list[str]) -> None:
    """Writes the inputs into the current folder. It also downloads the model and compiles the bytecode."""
    for example in EXAMPLES:
        Image.open(example).save(example.name)
    picture = Image.open("armchair.png")
    photo = Image.alpha_composite(Image.new("RGBA", picture.size, (190, 184, 176, 255)), picture).convert("RGB")
    photo.resize((7100, 7100), Image.Resampling.BICUBIC).save("large.jpg", quality=90)
    run([["sample-shape", "armchair.png", *device], ["export", "-o", "mine.ply"]])
    subdivide("mine.ply", "dense.ply")


def subdivide(source: str, target: str) -> None:
    """Sixteen times the faces."""
    import numpy as np

    from schemas.mesh import Mesh, Part
    from stages.geometry.mesh_reading import read_mesh
    from stages.geometry.mesh_writing import write_parts
    from stages.geometry.topology import weld

    mesh = read_mesh(Path(source))
    corners = mesh.vertices[mesh.faces]
    for _ in range(2):
        six = np.concatenate([corners, (corners + np.roll(corners, -1, 1)) / 2], 1)
        corners = six[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3, 3)
    write_parts([Part(Mesh(*weld(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))))], Path(target))


def jobs(device: list[str]) -> dict[str, Pipeline]:
    out, shape = ["-o", "out.glb"], ["sample-shape", "armchair.png", *device]
    return {
        "`--help`": [["--help"]],
        "`generate`": [["generate", "armchair.png", *out, *device]],
        "`sample-shape \\| texture`": [shape, ["texture", *out, *device]],
        "Seven stages piped": [shape, *([stage, *device] for stage in STAGES), ["export", *out]],
        "`texture`, a mesh of 20,000 faces": [["texture", "mine.ply", "--image", "armchair.png", *out, *device]],
        "`preview`": [["preview", "out.glb", *device]],
        "`generate`, a 50-megapixel JPEG": [["generate", "large.jpg", *out, *device]],
        "`generate --texture-size 4096`": [["generate", "armchair.png", "--texture-size", "4096", *out, *device]],
        "`texture`, a mesh of 320,000 faces": [["texture", "dense.ply", "--image", "armchair.png", *out, *device]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=lambda path: Path(path).resolve())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    device = ["--device", options.device]
    peer = options.peer and float(subprocess.check_output([sys.executable, options.peer]))

    def report(name: str, runs: list[tuple[float, float]], makes_an_asset: bool) -> None:
        seconds, memory = statistics.median(seconds for seconds, _ in runs), max(memory for _, memory in runs)
        ratio = f"{peer / seconds:.1f}x" if peer and makes_an_asset else ""
        print(f"| {name} | {seconds:.2f} | {memory:.2f} | {ratio} |", flush=True)

    print("| Job | Seconds | Peak GB | Faster than the peer |\n|---|--:|--:|--:|")
    print(f"| The peer | {peer or 'not run'} | | |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        preparation = multiprocessing.get_context("spawn").Process(target=prepare, args=[device])
        preparation.start()  # apart, because a child's peak memory starts from its parent's
        preparation.join()
        for name, pipeline in jobs(device).items():
            report(
                name, [run(pipeline) for _ in range(options.repeats)], pipeline[0][0] in ("generate", "sample-shape")
            )
        names = [example.name for example in EXAMPLES]
        (one, _), (more, memory) = (run([["generate", *device]], "\n".join(names[:1] + names * n)) for n in (0, 2))
        report("`generate`, each further picture on standard input", [((more - one) / (2 * len(names)), memory)], True)


if __name__ == "__main__":
    main()
