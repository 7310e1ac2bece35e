import math

import pytest
import torch

from stages.geometry.colour import to_linear, to_srgb
from stages.geometry.shading import microfacets


def test_the_srgb_curve():
    assert to_linear(torch.tensor([0.0, 0.5, 1])).tolist() == pytest.approx([0, 0.21404, 1], abs=1e-5)
    levels = torch.linspace(0, 1, 256)
    assert torch.allclose(to_srgb(to_linear(levels)), levels, atol=1e-5)


@pytest.mark.parametrize(("alpha", "reflected"), [(0.02, 1.0), (1.0, 1 - math.log(2))])
def test_microfacets_reflect_the_known_share_of_light_at_normal_incidence(alpha, reflected):
    angle = (torch.arange(20_000, dtype=torch.float64) + 0.5) * math.pi / 40_000
    brdf = microfacets((angle / 2).cos(), angle.cos(), torch.tensor(1.0), torch.tensor(alpha))
    assert (brdf * angle.cos() * angle.sin()).mean() * math.pi**2 == pytest.approx(reflected, abs=0.002)
