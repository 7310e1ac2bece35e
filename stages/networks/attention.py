"""Multi-head attention, shared by every network."""

import torch.nn.functional as F
from torch import Tensor


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """[B, N, D] queries over [B, M, D] keys and values -> [B, N, D]. Heads are contiguous slices of D."""
    q, k, v = (tokens.unflatten(-1, (heads, -1)).transpose(1, 2) for tokens in (queries, keys, values))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
