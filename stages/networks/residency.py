"""Models are loaded for their stage. Large ones are released after it, unless the GPU has room to spare."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch

from stages.networks.catalogue import Need
from stages.networks.checkpoints import Weights

Model = TypeVar("Model", covariant=True)

SMALL = 500e6  # bytes of weights that are not worth releasing
ROOM = 16e9  # bytes that must stay free on a GPU for a large model to be kept


class Spec(Protocol[Model]):
    """A hashable description of a network."""

    @property
    def needs(self) -> tuple[Need, ...]: ...

    def open(self, weights: Weights, device: torch.device) -> Model: ...


_kept: dict[tuple[object, Weights, torch.device], Any] = {}


def is_large(spec: Spec[Any]) -> bool:
    return sum(need.size for need in spec.needs) > SMALL


@contextmanager
def loaded(spec: Spec[Model], weights: Weights, device: torch.device) -> Iterator[Model]:
    """The model must not be used after the block: a released one is emptied, whoever still refers to it."""
    key = spec, weights, device
    model = _kept.pop(key) if key in _kept else spec.open(weights, device)
    try:
        yield model
    finally:
        if not is_large(spec) or (device.type == "cuda" and torch.cuda.mem_get_info(device)[0] > ROOM):
            _kept[key] = model
        else:
            vars(model).clear()
            gc.collect()
            if device.type != "cpu":
                getattr(torch, device.type).empty_cache()
