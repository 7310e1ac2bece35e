"""Tiny texture checkpoints and base models, laid out as the real repositories are. They have the golden weights."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import torch
from diffusers import ControlNetModel, UNet2DConditionModel
from safetensors.torch import load_file, save_file

from stages.networks.texture.specs import PAPER_INPAINTER, PAPER_MATERIALS, PAPER_VIEWS, Layout
from tests.released.synthetic import synthetic

HERE = Path(__file__).parent
DESCRIPTION = json.loads((HERE / "texture-golden.json").read_text())
CONFIG = DESCRIPTION["config"]
RELEASED_KEYS = json.loads((HERE / "texture-keys.json").read_text())
SCHEDULE_TABLES = [name for name in RELEASED_KEYS["mv_generator.pth"] if "." not in name]
START, END = "<|startoftext|>", "<|endoftext|>"
# Stable Diffusion 1.5 predates diffusers' present names for the VAE's attention.
OLD_ATTENTION_NAMES = {".to_q.": ".query.", ".to_k.": ".key.", ".to_v.": ".value.", ".to_out.0.": ".proj_attn."}


def write_tiny_texture(folder):
    """Fills folder/<repository name>/, and returns the specs of the views, materials and inpainter networks."""
    sheets = {"steps": 2, "view_size": 64, "reference_size": 64}
    views = replace(PAPER_VIEWS, layout=_layout("unet_z"), **sheets)
    materials = replace(PAPER_MATERIALS, layout=replace(views.layout, in_channels=8), **sheets)
    inpainter = replace(PAPER_INPAINTER, layout=_layout("unet_s"), steps=2, size=128)

    tables = {name: torch.zeros(1000) for name in SCHEDULE_TABLES}
    torch.save(tables | _networks(views, "unet.unet.unet.", "unet.controlnet.", 3), _path(folder, views.checkpoint))
    torch.save({"state_dict": tables | _networks(materials, "unet.unet.")}, _path(folder, materials.checkpoint))
    torch.save(_networks(inpainter, "unet.", "controlnet.", 9), _path(folder, inpainter.checkpoint))

    for base, prefix, renames in (views.base, "zero123plus", {}), (inpainter.base, "sd15", OLD_ATTENTION_NAMES):
        _write_vae(_path(folder, base.vae), prefix, renames)
        _write_clip(_path(folder, base.text_encoder), prefix, "CLIPTextModel", "clip_text_model")
        _write_tokenizer(_path(folder, base.tokenizer))
    vision_encoder = _path(folder, views.base.vision_encoder)
    _write_clip(vision_encoder, "zero123plus", "CLIPVisionModelWithProjection", "clip_vision_model")
    ramp = load_file(HERE / "texture-golden.safetensors")["ramp"].tolist()
    _write_json(_path(folder, views.base.index), {"_class_name": "Zero123PlusPipeline", "ramping_coefficients": ramp})
    return views, materials, inpainter


def _layout(name):
    arguments = {key: tuple(value) if isinstance(value, list) else value for key, value in CONFIG[name].items()}
    del arguments["out_channels"]
    return Layout(**arguments)


def _path(folder, need):
    path = Path(folder) / need.repository.name / need.path
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def _networks(spec, unet_prefix, controlnet_prefix=None, control_channels=None):
    with torch.device("meta"):
        unet = UNet2DConditionModel(**asdict(spec.layout))
        tensors = unet.state_dict(prefix=unet_prefix)
        if controlnet_prefix:
            control = ControlNetModel.from_unet(
                unet, load_weights_from_unet=False, conditioning_channels=control_channels
            )
            tensors |= control.state_dict(prefix=controlnet_prefix)
    return {name: synthetic(name, tensor.shape) for name, tensor in tensors.items()}


def _base_tensors(prefix):
    names = [name for name in DESCRIPTION["keys"] if name.startswith(prefix)]
    return {name.removeprefix(prefix): synthetic(name, DESCRIPTION["keys"][name]) for name in names}


def _write_vae(path, prefix, renames):
    tensors = _base_tensors(f"{prefix}.vae.")
    for new, old in renames.items():
        tensors = {name.replace(new, old): tensor for name, tensor in tensors.items()}
    _write_json(path / "config.json", {"_class_name": "AutoencoderKL", **CONFIG["vae"]})
    save_file(tensors, path / "diffusion_pytorch_model.safetensors", {"format": "pt"})


def _write_clip(path, prefix, architecture, model_type):
    tensors = _base_tensors(f"{prefix}.{path.name}.")
    for name in [
        name for name in tensors if name.endswith("position_embedding.weight")
    ]:  # older files hold this buffer
        tensors[name.replace("position_embedding.weight", "position_ids")] = torch.arange(len(tensors[name]))[None]
    _write_json(path / "config.json", {"architectures": [architecture], "model_type": model_type, **CONFIG[path.name]})
    save_file(tensors, path / "model.safetensors", {"format": "pt"})


def _write_tokenizer(path):
    """Printable characters, inside a word and at its end, with no merges."""
    characters = [chr(code) for code in range(33, 127)]
    tokens = [*characters, *(f"{character}</w>" for character in characters), START, END]
    special = {"bos_token": START, "eos_token": END, "pad_token": END, "unk_token": END}
    _write_json(path / "vocab.json", {token: index for index, token in enumerate(tokens)})
    _write_json(path / "special_tokens_map.json", special)
    _write_json(path / "tokenizer_config.json", {"tokenizer_class": "CLIPTokenizer", "model_max_length": 77, **special})
    (path / "merges.txt").write_text("#version: 0.2\n")
