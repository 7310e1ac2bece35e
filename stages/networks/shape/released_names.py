"""Where each of our tensors is in the authors' shape_generator.pth. Whatever else the file holds is ignored."""

import re
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from stages.networks.autoencoder import DecoderConfig
from stages.networks.checkpoints import Select
from stages.networks.unet import UNetConfig

BLOCK = {
    "norm": "0.norm",
    "norm_context": "0.norm_context",
    "to_q": "0.fn.to_q",
    "to_kv": "0.fn.to_kv",
    "to_out": "0.fn.to_out",
    "norm_ff": "1.norm",
    "ff_in": "1.fn.net.0",
    "ff_out": "1.fn.net.2",
}
ENCODER = {"embed": "point_embed.mlp", "cross": "cross_attend_blocks", "out": "to_outputs"}
RESIDUAL = {"body.0": "norm1", "body.2": "conv1", "body.3": "norm2", "body.5": "conv2"}
RESNET = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "time_emb_proj": "emb_layers.1",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "conv_shortcut": "skip_connection",
}
UNET_ENDS = {
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "conv_in": "input_blocks.0.0",
    "mid_block.resnets.0": "middle_block.0",
    "mid_block.attentions.0": "middle_block.1",
    "mid_block.resnets.1": "middle_block.2",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
}


def select(build: Callable[[], nn.Module], source: Callable[[str], str]) -> Select:
    """Takes each of the module's tensors from the name that `source` gives. Axes of length 1 may differ."""

    def pick(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        with torch.device("meta"):
            slots = build().state_dict()
        found = {name: tensors[theirs] for name in slots if (theirs := source(name)) in tensors}
        return {name: _fitted(tensor, slots[name]) for name, tensor in found.items()}

    return pick


def of_encoder(name: str) -> str:
    return "autoencoder.encoder." + _swap(_swap(name, BLOCK), ENCODER)


def of_decoder(config: DecoderConfig, name: str) -> str:
    if name.startswith("mlp."):
        return "autoencoder.mlp_decoder.net." + name.removeprefix("mlp.")
    layers = ["conv_in"]  # in the order of our upsampler, with "" for a layer without weights
    for level in reversed(range(len(config.widths))):
        layers += [f"up.{level}.block.{block}" for block in range(config.blocks)]
        layers += ["", f"up.{level}.upsample.conv"] if level else ["norm_out", "", "conv_out"]
    _, index, rest = name.split(".", 2)
    return f"autoencoder.deconv_decoder.{layers[int(index)]}.{_swap(rest, RESIDUAL)}"


def of_unet(config: UNetConfig, ema: bool, name: str) -> str:
    name = _swap(name, RESNET) if ".resnets." in name else name
    if found := re.fullmatch(r"(down|up)_blocks\.(\d+)\.(\w+)\.(\d+)\.(.+)", name):
        way, level, kind, layer, rest = found.groups()
        first, part = int(level) * (config.layers + 1), int(kind == "attentions")
        if kind == "downsamplers":
            name = f"input_blocks.{first + config.layers + 1}.0.{_swap(rest, {'conv': 'op'})}"
        elif kind == "upsamplers":
            name = f"output_blocks.{first + config.layers}.{2 if config.heads[-1 - int(level)] else 1}.{rest}"
        elif way == "down":
            name = f"input_blocks.{first + int(layer) + 1}.{part}.{rest}"
        else:
            name = f"output_blocks.{first + int(layer)}.{part}.{rest}"
    else:
        name = _swap(name, UNET_ENDS)
    return "model_ema." + name.replace(".", "") if ema else "unet." + name


def _swap(name: str, parts: Mapping[str, str]) -> str:
    """Replaces the first of `parts` that is in `name` between dots."""
    padded = f".{name}."
    old = next((part for part in parts if f".{part}." in padded), None)
    return name if old is None else padded.replace(f".{old}.", f".{parts[old]}.", 1)[1:-1]


def _fitted(tensor: Tensor, slot: Tensor) -> Tensor:
    """The authors' 1x1 convolutions are our linear layers."""
    return tensor.reshape(slot.shape) if tensor.squeeze().shape == slot.squeeze().shape else tensor
