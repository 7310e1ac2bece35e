"""The released shape model at a small size, with synthetic weights, laid out as the real repositories are."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from stages.networks.shape.paper import PAPER_SHAPE
from tests.released.synthetic import synthetic

HERE = Path(__file__).parent
DINO = "cond_encoder.model."

GOLDEN_SHAPE = replace(
    PAPER_SHAPE,
    encoder=replace(PAPER_SHAPE.encoder, channels=4, resolution=8, width=64, hidden=256, depth=2, heads=4),
    decoder=replace(PAPER_SHAPE.decoder, channels=4, resolution=8, cells=64, features=8, mlp_width=32),
    unet=replace(PAPER_SHAPE.unet, in_channels=4, out_channels=4, context_width=48, widths=(64, 128, 256, 256)),
    dino=replace(PAPER_SHAPE.dino, width=48, depth=2, heads=4, swiglu=128),
    steps=4,
    points=512,
)


@cache
def golden():
    return load_file(HERE / "shape-golden.safetensors")


def golden_weights(*prefixes):
    """The tensors of the reference model's checkpoint whose names start so."""
    fixed = {
        "autoencoder.plane_axes": golden()["buffer.plane_axes"],
        "autoencoder.encoder.point_embed.basis": golden()["buffer.basis"],
        "model_ema.decay": torch.tensor(0.9999),
        "model_ema.num_updates": torch.tensor(0, dtype=torch.int32),
    }
    shapes = json.loads((HERE / "shape-golden.json").read_text())["keys"]
    wanted = (name for name in shapes if name.startswith(prefixes))
    return {name: fixed[name] if name in fixed else synthetic(name, shapes[name]) for name in wanted}


def write_tiny_shape(folder):
    """Writes the checkpoints under `folder`, and returns their spec. Every latent decodes to a rounded blob."""
    tensors = golden_weights("autoencoder.", "unet.")
    _decode_to_blob(tensors)
    dino = {name.removeprefix(DINO): tensor for name, tensor in golden_weights(DINO).items()}
    spec = replace(GOLDEN_SHAPE, steps=2)
    paths = [Path(folder, need.repository.name, need.path) for need in (spec.checkpoint, spec.dino_weights)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"state_dict": tensors, "epoch": 0}, paths[0])
    save_file(dino, paths[1])
    return spec


def _decode_to_blob(tensors):
    """Convolutions know where they are only from their padding, so the blob is drawn from that.

    A constant is blurred at the coarsest level, and fades towards the edges of the stacked planes: the left and right
    of each, the top of the first and the bottom of the last. Together they bound all three axes.
    """
    upsampler, mlp = "autoencoder.deconv_decoder.", "autoencoder.mlp_decoder.net."
    for name, tensor in tensors.items():
        if name.startswith((upsampler, mlp)):
            tensor.mul_(0.002 if name == upsampler + "conv_in.weight" else 0)
    tensors[upsampler + "conv_in.bias"] += 1
    for block in ("up.3.block.0.", "up.3.block.1."):
        tensors[upsampler + block + "norm1.bias"] += 1
        tensors[upsampler + block + "conv1.weight"][:, 0] = 1
        tensors[upsampler + block + "norm2.weight"] += 1
        tensors[upsampler + block + "conv2.weight"][:, 0] = 1
    for level in (3, 2, 1):
        tensors[f"{upsampler}up.{level}.upsample.conv.weight"][:, 0] = 1 / 9
    tensors[upsampler + "norm_out.weight"] += 1
    tensors[upsampler + "norm_out.bias"] += 10  # where SiLU is straight
    tensors[upsampler + "conv_out.weight"][0, 0, 1, 1] = 1
    tensors[mlp + "0.weight"][0, :: GOLDEN_SHAPE.decoder.features] = 1
    for layer in (2, 4, 6, 8):
        tensors[f"{mlp}{layer}.weight"][0, 0] = 1
    tensors[mlp + "10.weight"][0, 0] = 8
    tensors[mlp + "10.bias"] -= 8 * 31.5
