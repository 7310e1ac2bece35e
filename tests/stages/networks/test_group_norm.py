import copy

import pytest
import torch

from stages.networks.group_norm import keep_channels_last


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(("dtype", "size", "tolerance"), [(torch.float32, 1, 1e-4), (torch.float16, 2000, 2e-2)])
@torch.inference_mode()
def test_it_equals_torchs_even_where_squares_overflow_half_precision(layout, dtype, size, tolerance):
    torch.manual_seed(0)
    plain = torch.nn.GroupNorm(4, 24)
    plain.weight.normal_(), plain.bias.normal_()
    fast = copy.deepcopy(plain).to(dtype)
    keep_channels_last(fast)
    x = (size * (torch.randn(3, 24, 9, 5) + torch.randn(3, 24, 1, 1))).contiguous(memory_format=layout)
    result = fast(x.to(dtype))
    assert type(fast) is not type(plain)
    assert torch.allclose(result.float(), plain(x), atol=tolerance)
    assert result.is_contiguous(memory_format=layout)
