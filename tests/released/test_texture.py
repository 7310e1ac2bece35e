"""The texture networks against tensors from the authors' pipeline, and their fast paths against plain ones."""

import gc
import subprocess
import sys
import weakref
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, ControlNetModel, EulerAncestralDiscreteScheduler, UNet2DConditionModel
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.base_models import CONFIGURATIONS
from schemas.camera import Camera
from stages.geometry.cameras import project
from stages.geometry.raster import rasterise
from stages.networks.checkpoints import Weights, under
from stages.networks.texture import clip, denoisers, vae
from stages.networks.texture.clip import ImageEncoder, TextEncoder
from stages.networks.texture.inpainter import fill_holes
from stages.networks.texture.noise import seeded_noise
from stages.networks.texture.reference import reference_image
from stages.networks.texture.schedules import ancestral_step, noised, sigma_at, signal_levels, zero123plus_scheduler
from stages.networks.texture.specs import PAPER_INPAINTER, PAPER_MATERIALS, PAPER_VIEWS
from stages.networks.texture.vae import to_batch
from tests.released.tiny_texture import CONFIG, HERE, RELEASED_KEYS, SCHEDULE_TABLES, write_tiny_texture

CPU, META = torch.device("cpu"), torch.device("meta")
GOLDEN = load_file(HERE / "texture-golden.safetensors")
REFERENCE = GOLDEN["image.reference"].numpy()[2::4, 2::4]
DEPTH = GOLDEN["control.depth"].numpy()[2::5, 2::5]
SHADED = GOLDEN["mv.sheet"].numpy()
IMAGE, HOLES = GOLDEN["inpaint.image"].numpy(), GOLDEN["inpaint.mask"].numpy() > 0
GEOMETRY = GOLDEN["inpaint.geometry"][0].permute(1, 2, 0).numpy()
DRAWS = {
    "views.posterior": GOLDEN["mv.noise.posterior"].flip(0)[:, None],
    "views.reference": GOLDEN["mv.noise.reference"],
    "views.initial": GOLDEN["mv.noise.initial"],
    "materials.posterior": GOLDEN["pbr.noise.posterior"][:1],
    "materials.sheet_posterior": GOLDEN["pbr.noise.sheet_posterior"],
    "materials.reference": GOLDEN["pbr.noise.reference"][:, :2],
    "materials.ancestral": GOLDEN["pbr.noise.ancestral"],
    "materials.initial": GOLDEN["pbr.noise.initial"],
    "inpainter.posterior": GOLDEN["inpaint.noise.posterior"],
    "inpainter.initial": GOLDEN["inpaint.noise.initial"],
}


def golden_noise(purpose, shape):
    """The authors' draws. The decomposer's are for its second prompt; the other two get noise of their own."""
    draw = DRAWS[purpose]
    if not purpose.startswith("materials"):
        assert draw.shape == shape
        return draw
    axis = len(shape) - 4
    albedo, _, roughness = seeded_noise(0, CPU)(purpose, shape).chunk(3, axis)
    return torch.cat([albedo, draw, roughness], axis)


def assert_close(actual, expected, tolerance=2e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def assert_same_image(actual, expected):
    assert (actual.dtype, actual.shape) == (np.uint8, tuple(expected.shape))
    assert np.mean(np.abs(actual.astype(int) - np.asarray(expected)) <= 1) >= 0.995


def record(monkeypatch, owner, name):
    """A list that gets the arguments and the result of each call."""
    calls, function = [], getattr(owner, name)

    def recorded(*arguments):
        calls.append((arguments, function(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, recorded)
    return calls


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return Weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def specs(weights):
    views, materials, inpainter = write_tiny_texture(weights.folder)
    return {
        "views": replace(views, steps=CONFIG["steps"]["mv"], reference_size=len(REFERENCE)),
        "materials": replace(materials, steps=CONFIG["steps"]["pbr"], reference_size=len(REFERENCE)),
        "inpainter": replace(inpainter, steps=CONFIG["steps"]["inpaint"]),
    }


@pytest.fixture(scope="module")
def generator(specs, weights):
    return specs["views"].open(weights, CPU)


@pytest.fixture(scope="module")
def decomposer(specs, weights):
    decomposer = specs["materials"].open(weights, CPU)
    decomposer.prompts_at_once = 3
    return decomposer


@pytest.fixture(scope="module")
def inpainter(specs, weights):
    return specs["inpainter"].open(weights, CPU)


def sample(name, model, noise):
    inputs = {
        "views": (REFERENCE, DEPTH),
        "materials": (REFERENCE, SHADED),
        "inpainter": (IMAGE, HOLES, GEOMETRY, None),
    }
    return model.sample(*inputs[name], noise)


each_network = pytest.mark.parametrize("name", ["views", "materials", "inpainter"])


def test_reference_image():
    camera = Camera(azimuth=0, elevation=0, distance=4, fov=36)
    silhouette = rasterise(project(camera, GOLDEN["mesh.vertices"])[None], GOLDEN["mesh.faces"].long(), (512, 512)).mask
    reference = reference_image(GOLDEN["image.rgba"].numpy(), silhouette[0].numpy())
    assert np.mean((reference != GOLDEN["image.reference"].numpy()).any(2)) <= 0.001


@pytest.mark.parametrize(
    ("alpha", "outline", "red_pixels"),
    [(255, np.s_[2:7, 1:4], 4 * 2), (255, np.s_[3, 3], 1), (255, np.s_[:0], 64), (0, np.s_[:], 0)],
    ids=["one-pixel subject", "one-pixel silhouette", "no silhouette", "no subject"],
)
def test_reference_image_of_next_to_nothing(alpha, outline, red_pixels):
    picture, silhouette = np.zeros((5, 6, 4), np.uint8), np.zeros((8, 8), bool)
    picture[4, 5], silhouette[outline] = (255, 0, 0, alpha), True
    reference = reference_image(picture, silhouette)
    assert (reference == (255, 0, 0)).all(2).sum() == red_pixels
    assert (reference == 255).all(2).sum() == 64 - red_pixels


def test_image_encoder(specs, weights):
    encoder = ImageEncoder(specs["views"].base.vision_encoder, weights, CPU)
    assert_close(encoder.pixel_values(REFERENCE), GOLDEN["clip.pixel_values"])
    assert_close(encoder(REFERENCE), GOLDEN["clip.embedding"])


def test_text_encoders(specs, weights, generator, decomposer, inpainter):
    encoder, spec = TextEncoder(specs["views"].base, weights, CPU), inpainter.spec
    assert torch.equal(encoder.tokens(["", "metalic"]), torch.cat([GOLDEN["mv.token_ids"], GOLDEN["pbr.token_ids"]]))
    prompts = [spec.negative_prompt, spec.prompt_start + spec.fallback_caption]
    assert torch.equal(inpainter.text_encoder.tokens(prompts), GOLDEN["inpaint.token_ids"])
    assert_close(generator.base.text, GOLDEN["mv.text"])
    assert_close(decomposer.base.text[1:2], GOLDEN["pbr.text"])
    assert_close(inpainter.context(None), GOLDEN["inpaint.context"])


def test_a_caption_changes_only_the_positive_row(inpainter):
    fallback, captioned = inpainter.context(None), inpainter.context("a théière 🫖 " * 40)
    assert_close(captioned[0], fallback[0], 1e-6)
    assert (captioned[1] - fallback[1]).abs().max() > 0.1


def test_multi_view_generator(generator, monkeypatch):
    calls = record(monkeypatch, generator, "velocities")
    latent = generator.sample(REFERENCE, DEPTH, golden_noise)
    assert [arguments[1].item() for arguments, _ in calls] == GOLDEN["mv.timesteps"].tolist()
    (x, t, context, reference, hint), velocity = calls[1]
    assert t == GOLDEN["mv.step.t"]
    assert_close(x, GOLDEN["mv.step.x"])
    assert_close(context, GOLDEN["mv.step.context"])
    assert_close(reference, noised(GOLDEN["mv.step.reference"], DRAWS["views.reference"][1], generator.base.levels[1]))
    assert_close(generator.controlnet(x, t, context, hint).middle, GOLDEN["mv.step.mid_residual"])
    assert_close(velocity, GOLDEN["mv.step.velocity"])
    assert_close(latent, GOLDEN["mv.latent"])
    assert_same_image(generator.base.decode_sheets(latent)[0], SHADED)


def test_decomposer(decomposer, monkeypatch):
    calls = record(monkeypatch, decomposer, "velocities")
    latents = decomposer.sample(REFERENCE, SHADED, golden_noise)
    assert [arguments[1].item() for arguments, _ in calls] == GOLDEN["pbr.timesteps"].tolist()
    (rows, t, context, _), velocity = calls[0]
    assert_close(rows[2:3, 4:], GOLDEN["pbr.sheet_latent"])
    assert_close(velocity[2:4], GOLDEN["pbr.first_velocity"][:2])
    assert_close(latents[1:2], GOLDEN["pbr.latent"])
    assert_same_image(decomposer.base.decode_sheets(latents[1:2])[0], GOLDEN["pbr.sheet"])

    # The row that is dropped: had it been computed, it would have matched too.
    blank = decomposer.base.encode_blank().sample(GOLDEN["pbr.noise.posterior"][1:])
    blank = noised(torch.cat([blank, 0 * blank], 1), GOLDEN["pbr.noise.reference"][0, 2:], decomposer.base.levels[0])
    idle = decomposer.velocities(torch.cat([rows[3:4, :4], 0 * rows[3:4, 4:]], 1), t, context[3:4], blank)
    assert_close(idle, GOLDEN["pbr.first_velocity"][2:])


def test_inpainter(inpainter, monkeypatch):
    calls = record(monkeypatch, inpainter, "epsilons")
    latent = inpainter.sample(IMAGE, HOLES, GEOMETRY, None, golden_noise)
    assert np.array_equal(fill_holes(IMAGE, HOLES), GOLDEN["inpaint.filled"])
    assert [arguments[1].item() for arguments, _ in calls] == GOLDEN["inpaint.timesteps"].tolist()
    assert_close(calls[0][1], GOLDEN["inpaint.first_epsilon"])
    assert_close(latent, GOLDEN["inpaint.latent"])
    assert_same_image(inpainter.decode(latent), GOLDEN["inpaint.decoded"])


def test_only_holes_are_inpainted(inpainter, monkeypatch):
    monkeypatch.setattr("stages.networks.texture.inpainter.seeded_noise", lambda seed, device: golden_noise)
    result, charts = inpainter.inpaint(IMAGE, HOLES, GEOMETRY, None, seed=0), GEOMETRY.any(2)
    assert_same_image(result * charts[..., None], GOLDEN["inpaint.result"])  # the authors blacken the gutters
    assert np.array_equal(result[~HOLES], IMAGE[~HOLES])
    assert np.array_equal(inpainter.inpaint(IMAGE, np.zeros_like(HOLES), GEOMETRY, None, seed=0), IMAGE)
    assert np.mean(inpainter.inpaint(IMAGE, np.ones_like(HOLES), GEOMETRY, None, seed=0) == IMAGE) < 0.5


def test_the_prompts_give_the_three_sheets(decomposer, monkeypatch):
    sheets = np.array([[[[10, 20, 30]]], [[[255, 255, 254]]], [[[0, 3, 1]]]], np.uint8)
    monkeypatch.setattr(decomposer.base, "decode_sheets", lambda latents: sheets)
    result = decomposer.decompose(REFERENCE, SHADED[:64, :64], seed=0)
    assert [sheet.tolist() for sheet in asdict(result).values()] == [[[[10, 20, 30]]], [[255]], [[1]]]


def test_the_seed_alone_decides_the_result(generator):
    state = torch.get_rng_state()
    first, other, again = (generator.generate(REFERENCE, DEPTH[:48, :32], seed) for seed in (1, 2, 1))
    assert first.shape == (48, 32, 3)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_batched_prompts_equal_prompts_in_turn(decomposer, monkeypatch):
    together = decomposer.sample(REFERENCE, SHADED[:64, :64], seeded_noise(1, CPU))
    monkeypatch.setattr(decomposer, "prompts_at_once", 1)
    assert_close(decomposer.sample(REFERENCE, SHADED[:64, :64], seeded_noise(1, CPU)), together)


def test_the_inpainters_step_equals_plain_diffusers_row_by_row(inpainter, weights, monkeypatch):
    """The plain twin has no shared attention, no embedding made in advance, no batch and no channels-last."""
    calls = record(monkeypatch, inpainter, "epsilons")
    inpainter.sample(IMAGE, HOLES, GEOMETRY, None, seeded_noise(1, CPU))
    (x, t, contexts, _), epsilons = calls[-1]
    layout, checkpoint = asdict(inpainter.spec.layout), inpainter.spec.checkpoint
    unet = weights.load(lambda: UNet2DConditionModel(**layout), checkpoint, CPU, select=under("unet."))
    controlnet = weights.load(
        lambda: ControlNetModel(**layout, conditioning_channels=9), checkpoint, CPU, select=under("controlnet.")
    )
    control = to_batch(np.dstack([GEOMETRY, np.where(HOLES[..., None], -1, IMAGE / 255)]), CPU).contiguous()
    for context, epsilon in zip(contexts.split(1), epsilons.split(1), strict=True):
        skips, middle = controlnet(x, t, context, control, return_dict=False)
        plain = unet(x, t, context, down_block_additional_residuals=skips, mid_block_additional_residual=middle)
        assert_close(epsilon, plain.sample)


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_ancestral_steps_equal_diffusers_at_the_real_count():
    plain = EulerAncestralDiscreteScheduler(
        beta_start=0.00085, beta_end=0.012, prediction_type="v_prediction", timestep_spacing="trailing"
    )
    plain.set_timesteps(PAPER_MATERIALS.steps)
    scheduler = zero123plus_scheduler(PAPER_MATERIALS.steps)
    assert scheduler.timesteps.tolist() == plain.timesteps.tolist()
    sigmas = [*map(sigma_at, signal_levels(scheduler)), 0.0]
    x, velocity, noise = (torch.randn(16, generator=torch.Generator().manual_seed(seed)) for seed in range(3))
    for step, t in enumerate(plain.timesteps):
        plain.scale_model_input(x, t)
        expected = plain.step(velocity, t, x, torch.Generator().manual_seed(2)).prev_sample
        assert_close(ancestral_step(x, velocity, noise, sigmas[step], sigmas[step + 1]), expected, 2e-5)


@each_network
def test_half_precision_stays_near_the_golden_run(name, specs, weights, monkeypatch):
    for module in clip, denoisers, vae:
        monkeypatch.setattr(module, "half_precision", lambda device: torch.float16)
    latents = sample(name, specs[name].open(weights, CPU), golden_noise)
    expected = GOLDEN[{"views": "mv.latent", "materials": "pbr.latent", "inpainter": "inpaint.latent"}[name]]
    assert latents.dtype == torch.float32
    assert 0 < (latents[len(latents) // 2] - expected).norm() / expected.norm() < 0.02


@each_network
def test_a_model_opens_quietly_and_is_freed_without_the_collector(name, specs, weights, capfd, recwarn):
    def live_parameters():
        return [weakref.ref(thing) for thing in gc.get_objects() if type(thing) is torch.nn.Parameter]

    model = replace(specs[name], steps=1).open(weights, CPU)
    gc.collect()
    gc.disable()
    try:
        sample(name, model, seeded_noise(0, CPU))
        parameters = live_parameters()
        del model
        freed = sum(parameter() is None for parameter in parameters)
        gc.collect()
        assert freed == sum(parameter() is None for parameter in parameters) > 686
    finally:
        gc.enable()
    shown = [str(each.message) for each in recwarn if each.category not in (DeprecationWarning, ResourceWarning)]
    assert (capfd.readouterr().err, shown) == ("", [])


def test_the_specs_are_cheap_to_import():
    program = (
        "import sys, stages.networks.texture.specs, stages.networks.texture.reference;"
        "print({'diffusers', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


class ShapesOnly(Weights):
    """The released names and shapes, without values. `loaded` gets the names that were taken."""

    def __init__(self):
        super().__init__()
        vars(self).update(loaded=[])

    def tensors(self, checkpoint):
        return {name: torch.empty(shape, device=META) for name, shape in RELEASED_KEYS[checkpoint.path].items()}

    def load(self, build, checkpoint, device, dtype, select):
        self.loaded.extend(select({name: name for name in RELEASED_KEYS[checkpoint.path]}).values())
        module = super().load(build, checkpoint, device, dtype, select)
        selected = {name: tensor.shape for name, tensor in select(self.tensors(checkpoint)).items()}
        assert {
            name: tensor.shape for name, tensor in (*module.named_parameters(), *module.named_buffers())
        } == selected
        return module

    def pretrained(self, kind, component, device, dtype):
        config = CONFIGURATIONS[component.repository.name, component.path]
        with META:
            model = kind(**config) if kind is AutoencoderKL else kind(kind.config_class(**config))
        return model.half().eval().requires_grad_(False)

    def tokenizer(self, kind, component):
        return None

    def json(self, checkpoint):
        return {"ramping_coefficients": GOLDEN["ramp"].tolist()}


class HostTraffic(TorchDispatchMode):
    """Notes the operations that a CUDA graph could not record: those that touch the host or draw noise."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        on_host = any(isinstance(value, torch.Tensor) and value.is_cpu for value in (*arguments, result))
        if on_host or "rand" in str(operation):
            self.operations.append(operation)
        return result


@pytest.mark.parametrize("spec", [PAPER_VIEWS, PAPER_MATERIALS, PAPER_INPAINTER], ids=lambda spec: spec.checkpoint.path)
def test_every_released_tensor_loads_at_full_size_and_a_step_never_needs_the_host(spec, monkeypatch):
    """A meta tensor has no values, so whatever would wait for a GPU's result fails here."""
    width = spec.layout.cross_attention_dim
    monkeypatch.setattr(TextEncoder, "__call__", lambda _, prompts: torch.empty(len(prompts), 77, width, device=META))
    weights = ShapesOnly()
    model = replace(spec, steps=1).open(weights, META)
    assert sorted(weights.loaded) == sorted(RELEASED_KEYS[spec.checkpoint.path].keys() - set(SCHEDULE_TABLES))
    assert len(SCHEDULE_TABLES) == 7

    graphed = model.epsilons if spec is PAPER_INPAINTER else model.velocities
    traffic, step = HostTraffic(), graphed.function

    def watched(*inputs):
        with traffic:
            return step(*inputs)

    graphed.function = watched
    noise, reference = seeded_noise(0, META), GOLDEN["image.reference"].numpy()
    if spec is PAPER_INPAINTER:
        atlas = np.zeros((spec.size, spec.size, 6), np.uint8)
        latents = model.sample(atlas[..., :3], atlas[..., 0] > 0, atlas.astype(np.float32), None, noise)
    else:
        model.prompts_at_once = 3
        latents = model.sample(
            reference, np.zeros((960, 640) if spec is PAPER_VIEWS else (960, 640, 3), np.uint8), noise
        )
    assert latents.shape[1:] == ((4, 128, 128) if spec is PAPER_INPAINTER else (4, 120, 80))
    assert traffic.operations == []
