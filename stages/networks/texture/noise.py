"""The one source of the samplers' noise."""

import zlib
from collections.abc import Callable

import torch
from torch import Tensor

from stages.networks.sampling import noise

# Standard normal float32 values on the model's device, for a purpose and a shape. A run asks once for each purpose.
Noise = Callable[[str, tuple[int, ...]], Tensor]


def seeded_noise(seed: int, device: torch.device) -> Noise:
    """Each purpose has its own stream, so stages that share a seed share no noise, and the order of draws is free."""
    return lambda purpose, shape: noise(shape, zlib.crc32(f"{seed} {purpose}".encode()), device)
