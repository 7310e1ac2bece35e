"""CUDA graphs: a sampler's step is recorded once and replayed, so the GPU never waits for Python.

Recording costs about one more step and compiles nothing, so even a one-off run gains.
"""

from collections.abc import Callable

import torch
from torch import Tensor


class Graphed:
    """Calls `function` through a graph for each set of input shapes. Off CUDA it simply calls it.

    `function` takes tensors and returns one. It must not draw noise, wait for the device or copy from the host, and
    whatever else it reads must stay at the same address.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._recordings: dict[tuple[object, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        with torch.cuda.device(inputs[0].device):
            if key not in self._recordings:
                return self._record(key, [tensor.clone() for tensor in inputs])
            graph, slots, output = self._recordings[key]
            for slot, tensor in zip(slots, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
        return output.clone()

    def _record(self, key: tuple[object, ...], slots: list[Tensor]) -> Tensor:
        """The first call is made plainly. That lets the libraries set themselves up, and gives this step's result."""
        result, graph = self.function(*slots), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            output = self.function(*slots)
        self._recordings[key] = graph, slots, output
        return result
