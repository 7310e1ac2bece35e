"""Profiles are data: the sizes of the networks, where their weights are, and their sampling defaults."""

from dataclasses import dataclass

from stages.networks.autoencoder import AutoEncoderConfig
from stages.networks.catalogue import Checkpoint
from stages.networks.unet import UNetConfig


@dataclass(frozen=True)
class ShapeProfile:
    autoencoder: AutoEncoderConfig
    autoencoder_weights: Checkpoint
    unet: UNetConfig
    flow_weights: Checkpoint
    steps: int
    guidance: float
    shift: float


@dataclass(frozen=True)
class Profile:
    shape: ShapeProfile
    view_size: int  # pixels along the side of each of the six views


PROFILES = {
    "compact": Profile(
        ShapeProfile(
            AutoEncoderConfig(),
            Checkpoint("autoencoder.safetensors", 3_484_602),
            UNetConfig(64, 8, context_width=384, widths=(96, 192, 256), heads=(0, 3, 4), middle_heads=4, layers=1),
            Checkpoint("flow.safetensors", 45_578_430),
            steps=4,
            guidance=3.0,
            shift=3.0,
        ),
        view_size=512,
    )
}
