"""CLIP's two encoders."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer, CLIPVisionModelWithProjection
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from stages.devices import half_precision
from stages.networks.catalogue import Component
from stages.networks.checkpoints import Weights
from stages.networks.texture.reference import resized
from stages.networks.texture.specs import BaseModel
from stages.networks.texture.vae import to_batch

TOKENS = 77


class TextEncoder:
    def __init__(self, base: BaseModel, weights: Weights, device: torch.device) -> None:
        self._device = device
        self._tokenizer = weights.tokenizer(CLIPTokenizer, base.tokenizer)
        self._model = weights.pretrained(CLIPTextModel, base.text_encoder, device, half_precision(device))

    def tokens(self, prompts: Sequence[str]) -> Tensor:
        """[P, 77] ids. A long prompt is cut short."""
        encoded = self._tokenizer(list(prompts), padding="max_length", max_length=TOKENS, truncation=True)
        return torch.tensor(encoded["input_ids"], device=self._device)

    def __call__(self, prompts: Sequence[str]) -> Tensor:
        """[P, 77, D] float32. The padding is attended to, as in training."""
        return self._model(self.tokens(prompts)).last_hidden_state.float()


class ImageEncoder:
    def __init__(self, component: Component, weights: Weights, device: torch.device) -> None:
        self._device, self._dtype = device, half_precision(device)
        self._model = weights.pretrained(CLIPVisionModelWithProjection, component, device, self._dtype)

    def pixel_values(self, image: np.ndarray) -> Tensor:
        """A square [S, S, 3] uint8 image -> [1, 3, s, s] float32, at CLIP's size and with its statistics."""
        size = self._model.config.image_size
        return to_batch((resized(image, size, size) / 255 - OPENAI_CLIP_MEAN) / OPENAI_CLIP_STD, torch.device("cpu"))

    def __call__(self, image: np.ndarray) -> Tensor:
        """[1, D] float32."""
        return self._model(self.pixel_values(image).to(self._device, self._dtype)).image_embeds.float()
