"""The velocity network: a Stable Diffusion UNet with diffusers' tensor names.

The tests hold it equal to diffusers' `UNet2DConditionModel`, whose import would take a third of a laptop's run.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stages.networks.attention import attend

GROUPS = 32
Memory = Iterator[Tensor]  # the cross-attentions' keys and values, in the order in which they are used


@dataclass(frozen=True)
class UNetConfig:
    in_channels: int
    out_channels: int
    context_width: int
    widths: tuple[int, ...]  # of each level, finest first
    heads: tuple[int, ...]  # of each level; 0 for no attention
    middle_heads: int
    layers: int  # residual blocks in each level on the way down

    def __post_init__(self) -> None:
        if len(self.widths) != len(self.heads) or any(width % GROUPS for width in self.widths):
            raise ValueError(f"widths {self.widths} must be multiples of {GROUPS}, one for each of heads {self.heads}")


class Resnet(nn.Module):
    def __init__(self, before: int, after: int, time_width: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.GroupNorm(GROUPS, before), nn.Conv2d(before, after, 3, padding=1)
        self.norm2, self.conv2 = nn.GroupNorm(GROUPS, after), nn.Conv2d(after, after, 3, padding=1)
        self.time_emb_proj = nn.Linear(time_width, after)
        self.conv_shortcut = nn.Conv2d(before, after, 1) if before != after else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        hidden = self.conv1(F.silu(self.norm1(x))) + self.time_emb_proj(F.silu(time))[..., None, None]
        return self.conv_shortcut(x) + self.conv2(F.silu(self.norm2(hidden)))


class Attention(nn.Module):
    def __init__(self, width: int, context_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_q = nn.Linear(width, width, bias=False)
        self.to_k, self.to_v = (nn.Linear(context_width, width, bias=False) for _ in range(2))
        self.to_out = nn.Sequential(nn.Linear(width, width))

    def forward(self, tokens: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self.to_out(attend(self.to_q(tokens), keys, values, self.heads))


class GatedGelu(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.proj = nn.Linear(width, 2 * hidden)

    def forward(self, tokens: Tensor) -> Tensor:
        value, gate = self.proj(tokens).chunk(2, -1)
        return value * F.gelu(gate)


class TransformerBlock(nn.Module):
    def __init__(self, width: int, context_width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.attn1, self.attn2 = Attention(width, width, heads), Attention(width, context_width, heads)
        net = nn.Sequential(GatedGelu(width, 4 * width), nn.Identity(), nn.Linear(4 * width, width))
        self.ff = nn.ModuleDict({"net": net})

    def forward(self, tokens: Tensor, memory: Memory) -> Tensor:
        normed = self.norm1(tokens)
        tokens = tokens + self.attn1(normed, self.attn1.to_k(normed), self.attn1.to_v(normed))
        tokens = tokens + self.attn2(self.norm2(tokens), next(memory), next(memory))
        return tokens + self.ff["net"](self.norm3(tokens))


class SpatialTransformer(nn.Module):
    def __init__(self, width: int, context_width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(GROUPS, width, 1e-6)
        self.proj_in, self.proj_out = nn.Linear(width, width), nn.Linear(width, width)
        self.transformer_blocks = nn.ModuleList([TransformerBlock(width, context_width, heads)])

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        tokens = self.transformer_blocks[0](self.proj_in(self.norm(x).flatten(2).mT), memory)
        return x + self.proj_out(tokens).mT.unflatten(2, x.shape[2:])


class Resample(nn.Module):
    def __init__(self, width: int, up: bool) -> None:
        super().__init__()
        self.up, self.conv = up, nn.Conv2d(width, width, 3, 1 if up else 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.interpolate(x, scale_factor=2) if self.up else x)


class Level(nn.Module):
    """Residual blocks that take `inputs` channels each, the first `attended` of them followed by a transformer."""

    def __init__(self, config: UNetConfig, inputs: list[int], width: int, heads: int, attended: int) -> None:
        super().__init__()
        self.resnets = nn.ModuleList(Resnet(before, width, 4 * config.widths[0]) for before in inputs)
        self.attentions = nn.ModuleList(
            SpatialTransformer(width, config.context_width, heads) for _ in range(attended if heads else 0)
        )
        self.downsamplers, self.upsamplers = nn.Sequential(), nn.Sequential()

    def forward(self, layer: int, x: Tensor, time: Tensor, memory: Memory) -> Tensor:
        x = self.resnets[layer](x, time)
        return self.attentions[layer](x, memory) if layer < len(self.attentions) else x


class UNet(nn.Module):
    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        first, layers, levels = config.widths[0], config.layers, list(zip(config.widths, config.heads, strict=True))
        self.time_embedding = nn.ModuleDict(
            {"linear_1": nn.Linear(first, 4 * first), "linear_2": nn.Linear(4 * first, 4 * first)}
        )
        self.conv_in = nn.Conv2d(config.in_channels, first, 3, padding=1)
        self.down_blocks, self.up_blocks, skips = nn.ModuleList(), nn.ModuleList(), [first]
        for index, (width, heads) in enumerate(levels):
            level = Level(config, [skips[-1]] + [width] * (layers - 1), width, heads, layers)
            if index < len(levels) - 1:
                level.downsamplers.append(Resample(width, up=False))
            skips += [width] * (layers + len(level.downsamplers))
            self.down_blocks.append(level)
        below = config.widths[-1]
        self.mid_block = Level(config, [below, below], below, config.middle_heads, 1)
        for width, heads in reversed(levels):
            level = Level(config, [own + skips.pop() for own in [below] + [width] * layers], width, heads, layers + 1)
            if skips:
                level.upsamplers.append(Resample(width, up=True))
            self.up_blocks.append(level)
            below = width
        self.conv_norm_out = nn.GroupNorm(GROUPS, first)
        self.conv_out = nn.Conv2d(first, config.out_channels, 3, padding=1)

    def forward(self, x: Tensor, timestep: Tensor, context: Tensor) -> Tensor:
        """[B, C, H, W] input, [B] timesteps in [0, 1000] and [B, N, D] context -> [B, C', H, W]."""
        return self.velocity(x, timestep, self.keys_and_values(context))

    def keys_and_values(self, context: Tensor) -> Tensor:
        """[B, N, D] -> [B, N, M]: all that the cross-attentions make of the context, which no step changes."""
        return torch.cat([projection(context) for projection in self._context_projections()], -1)

    def velocity(self, x: Tensor, timestep: Tensor, memory: Tensor) -> Tensor:
        """As `forward`, from `keys_and_values`. `x`, `timestep` and the result are float32 whatever the weights are."""
        remaining = iter(memory.split([projection.out_features for projection in self._context_projections()], -1))
        time = self._embed(timestep)
        skips = [self.conv_in(x.to(time.dtype).contiguous(memory_format=torch.channels_last))]
        for level in self.down_blocks:
            for layer in range(self.config.layers):
                skips.append(level(layer, skips[-1], time, remaining))
            skips += [resample(skips[-1]) for resample in level.get_submodule("downsamplers").children()]
        x = self.mid_block(1, self.mid_block(0, skips[-1], time, remaining), time, remaining)
        for level in self.up_blocks:
            for layer in range(self.config.layers + 1):
                x = level(layer, torch.cat([x, skips.pop()], 1), time, remaining)
            x = level.get_submodule("upsamplers")(x)
        return self.conv_out(F.silu(self.conv_norm_out(x))).float()

    def _context_projections(self) -> list[nn.Linear]:
        levels = (*self.down_blocks, self.mid_block, *self.up_blocks)
        blocks = [module for level in levels for module in level.modules() if isinstance(module, TransformerBlock)]
        return [projection for block in blocks for projection in (block.attn2.to_k, block.attn2.to_v)]

    def _embed(self, timestep: Tensor) -> Tensor:
        half = self.config.widths[0] // 2
        angles = timestep[:, None] * torch.exp(-math.log(10_000) / half * torch.arange(half, device=timestep.device))
        waves = torch.cat([angles.cos(), angles.sin()], 1).to(self.conv_in.weight.dtype)
        return self.time_embedding["linear_2"](F.silu(self.time_embedding["linear_1"](waves)))
