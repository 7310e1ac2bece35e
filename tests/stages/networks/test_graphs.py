import pytest
import torch

from stages.networks.graphs import Graphed

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]


@pytest.mark.parametrize("device", DEVICES)
@torch.inference_mode()
def test_replays_equal_plain_calls_for_new_values_and_new_shapes(device):
    layer = torch.nn.Conv2d(2, 3, 3).to(device)
    graphed = Graphed(lambda x, scale: layer(x) * scale)
    inputs = [(torch.randn(rows, 2, 8, 8, device=device), torch.rand((), device=device)) for rows in (1, 1, 2, 1, 2)]
    results = [graphed(*pair) for pair in inputs]
    for result, (x, scale) in zip(results, inputs, strict=True):
        assert torch.allclose(result, layer(x) * scale)
