"""A picture file -> its subject, on a transparent background."""

from pathlib import Path

import numpy as np
import torch

from schemas.errors import MeshgenError
from stages.geometry.pictures import read_mask, read_picture
from stages.networks.matting import remove_background


def cut_out(picture: Path, mask: Path | None, device: torch.device) -> np.ndarray:
    """The whole upright frame: [H, W, 4] uint8, sRGB with straight alpha. The subject is alpha > 127."""
    rgba = read_picture(picture)
    if mask is not None:
        rgba[..., 3] = read_mask(mask, rgba.shape[0], rgba.shape[1])
    elif rgba[..., 3].min() > 127:
        rgba[..., 3] = remove_background(rgba, device)
    if rgba[..., 3].max() <= 127:
        raise MeshgenError(f"found no subject in {picture}")
    rgba[rgba[..., 3] == 0] = 0
    return rgba
