"""Background removal."""

import numpy as np
import torch


def remove_background(rgba: np.ndarray, device: torch.device) -> np.ndarray:
    """[H, W, 4] uint8 -> [H, W] uint8 alpha."""
    return (np.abs(rgba[..., :3].astype(np.int16) - rgba[0, 0, :3]).max(2) > 2).astype(np.uint8) * 255
