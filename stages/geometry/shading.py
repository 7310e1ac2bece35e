"""glTF's metallic-roughness BRDF (specification, appendix B) under a neutral studio light."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

# Directions in the camera's frame, and what a white surface that faces each lamp reflects.
LAMPS = (((-0.45, 0.65, 0.6), 0.55), ((0.7, 0.1, 0.5), 0.15))
GROUND, SKY = 0.22, 0.58
DIELECTRIC_REFLECTANCE = 0.04


def shade(normals: Tensor, to_eye: Tensor, base_color: Tensor, roughness: Tensor, metallic: Tensor) -> Tensor:
    """[N, 3] unit vectors in the camera's frame, [N, 3] linear colour and [N, 1] maps -> [N, 3] linear radiance."""
    diffuse = base_color * (1 - metallic) * (1 - DIELECTRIC_REFLECTANCE)
    reflectance = torch.lerp(torch.full_like(base_color, DIELECTRIC_REFLECTANCE), base_color, metallic)
    facing = _dot(normals, to_eye).clamp(min=1e-3)
    mirrored = torch.lerp(2 * facing * normals - to_eye, normals, roughness**2)
    grazing = (1 - roughness - reflectance).clamp(min=0) * (1 - facing) ** 5
    radiance = diffuse * _surroundings(normals) + (reflectance + grazing) * _surroundings(mirrored)
    for direction, strength in LAMPS:
        to_lamp = F.normalize(normals.new_tensor(direction), dim=0)
        half, lit = F.normalize(to_eye + to_lamp, dim=1), _dot(normals, to_lamp).clamp(min=0)
        fresnel = reflectance + (1 - reflectance) * (1 - _dot(to_eye, half).clamp(0, 1)) ** 5
        gloss = microfacets(_dot(normals, half), lit, facing, roughness.clamp(min=0.15) ** 2)
        radiance = radiance + strength * lit * (diffuse + math.pi * fresnel * gloss)
    return radiance


def microfacets(normal_half: Tensor, normal_lamp: Tensor, normal_eye: Tensor, alpha: Tensor) -> Tensor:
    """The GGX distribution times the height-correlated Smith visibility, from three cosines."""
    squared = alpha**2
    distribution = squared / (math.pi * (normal_half**2 * (squared - 1) + 1) ** 2)
    towards_lamp = normal_eye * (normal_lamp**2 * (1 - squared) + squared).sqrt()
    towards_eye = normal_lamp * (normal_eye**2 * (1 - squared) + squared).sqrt()
    return distribution / (2 * (towards_lamp + towards_eye))


def _surroundings(directions: Tensor) -> Tensor:
    return GROUND + (SKY - GROUND) * (directions[:, 1:2] + 1) / 2


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)
