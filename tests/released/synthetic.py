"""The rule that gives the weights behind the reference tensors, which are not stored."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import torch


def synthetic(name: str, shape: Sequence[int]) -> torch.Tensor:
    """The float32 tensor that stands in for the one with this full checkpoint name."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    values = torch.from_numpy(np.asarray(random.standard_normal(tuple(shape)), dtype=np.float32))
    if len(shape) >= 2:
        return values / math.sqrt(math.prod(shape[1:]))
    return 1 + 0.1 * values if name.endswith("weight") else 0.1 * values
