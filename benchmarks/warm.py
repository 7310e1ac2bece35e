"""Times each step of a profile in one process on a GPU, and prints a Markdown table.

python benchmarks/warm.py PROFILE [--device NAME] [--repeats N] [--gigabytes N]

The paper profile runs at full size and the authors' step counts, with random weights. The first run includes building
the models and recording their CUDA graphs. --gigabytes caps the GPU's memory, to stand in for a smaller card.
"""

import argparse
import logging
import statistics
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import torch
from random_weights import random_weights

from schemas.options import PROFILES, Run, ShapeOptions, TextureOptions
from stages.devices import pick_device
from stages.generate import generate
from stages.texture.export import export

PICTURE = Path(__file__).parents[1] / "examples" / "armchair.png"
CONTEXT = 0.7e9  # about what CUDA itself takes of a card


class Steps(logging.Handler):
    """Collects the names and durations that `stages.progress.step` logs."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, list[float]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (str(name), float(seconds)):
                self.seconds.setdefault(name, []).append(seconds)


def shrink_card(device: torch.device, size: float) -> None:
    torch.cuda.set_per_process_memory_fraction((size - CONTEXT) / torch.cuda.mem_get_info(device)[1], device.index)
    mock.patch("torch.cuda.mem_get_info", lambda _: (size - CONTEXT - torch.cuda.memory_reserved(), size)).start()
    mock.patch("stages.networks.texture.decomposer.ROOM_FOR_ALL_PROMPTS", float("inf")).start()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", choices=PROFILES)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gigabytes", type=float)
    options = parser.parse_args()
    device, run, steps = pick_device(options.device), Run(0, options.profile, options.device), Steps()
    if options.device == "auto" and device.type == "cpu":
        print(f"The {options.profile} profile on a GPU: not measured, because this machine has none")
        return
    if options.gigabytes:
        shrink_card(device, options.gigabytes * 1e9)
    logging.getLogger("meshgen").addHandler(steps)
    logging.getLogger("meshgen").setLevel(logging.INFO)
    random, totals = options.profile == "paper", []
    with random_weights() if random else nullcontext(), tempfile.TemporaryDirectory() as folder:
        for _ in range(1 + options.repeats):
            start = time.perf_counter()
            export(generate(PICTURE, None, ShapeOptions(), TextureOptions(), run), Path(folder, "out.glb"))
            totals.append(time.perf_counter() - start)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"| {options.profile}{', random weights' * random}, on {name} | First, seconds | Warm |\n|---|--:|--:|")
    for label, (first, *warm) in (steps.seconds | {"The whole asset": totals}).items():
        print(f"| {label} | {first:.2f} | {statistics.median(warm or [float('nan')]):.2f} |")
    if device.type == "cuda":
        print(f"Peak GPU memory reserved: {torch.cuda.max_memory_reserved(device) / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
