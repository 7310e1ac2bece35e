"""A profile's shape networks, loaded and put together."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from stages.geometry.crop import Crop
from stages.geometry.picture_frame import PictureFrame
from stages.networks import dino
from stages.networks.autoencoder import AutoEncoder
from stages.networks.checkpoints import Weights
from stages.networks.flow import FILL, PICTURE, Flow, picture_tokens
from stages.networks.profiles import ShapeProfile
from stages.networks.sampling import guided, integrate, noise, schedule


@dataclass(frozen=True, eq=False)
class Sample:
    latent: np.ndarray  # [C, 3 R, R]
    field: np.ndarray  # [X, Y, Z] occupancy logits at cell centres across `frame`
    frame: PictureFrame
    crop: Crop  # the part of the picture that `frame` spans


class ShapeModel:
    def __init__(self, profile: ShapeProfile, device: torch.device) -> None:
        self.profile, self.device = profile, device
        self.weights = weights = Weights()
        self.dino = dino.dino_small(device, weights)
        self.autoencoder = weights.load(
            lambda: AutoEncoder(profile.autoencoder),
            profile.autoencoder_weights,
            device,
            select=lambda t: {k: v for k, v in t.items() if not k.startswith("encoder.")},
        )
        self.flow = weights.load(lambda: Flow(profile.unet), profile.flow_weights, device)

    @property
    def identity(self) -> dict[str, str]:
        return {
            "picture_encoder": self.weights.identity(dino.SMALL),
            "autoencoder": self.weights.identity(self.profile.autoencoder_weights),
            "flow": self.weights.identity(self.profile.flow_weights),
        }

    @torch.inference_mode()
    def sample(self, picture: np.ndarray, seed: int, steps: int, guidance: float) -> Sample:
        """Draws a shape for an [H, W, 4] uint8 cut-out."""
        crop = Crop.around_subject(picture, FILL)
        colour, alpha = torch.from_numpy(crop.of(picture, PICTURE)).to(self.device).permute(2, 0, 1)[None].split(3, 1)
        rgba = torch.cat([colour + 1 - alpha, alpha], 1)
        tokens = picture_tokens(self.dino, rgba)
        rows = self.flow.condition(tokens, rgba).with_blank()
        config = self.profile.autoencoder
        start = noise((1, config.channels, 3 * config.resolution, config.resolution), seed, self.device)
        velocity = guided(lambda x, t: self.flow(x, t, rows), guidance)
        normalised = integrate(velocity, start, schedule(steps, self.profile.shift))
        latent = normalised[0] * self.autoencoder.std + self.autoencoder.mean
        frame = PictureFrame.predicted(*self.flow.guess_camera(tokens)[0].tolist())
        return Sample(
            latent.contiguous().cpu().numpy(), self.autoencoder.decoder.field(latent).cpu().numpy(), frame, crop
        )


@cache
def shape_model(profile: ShapeProfile, device: torch.device) -> ShapeModel:
    """Loaded once in a process."""
    return ShapeModel(profile, device)
