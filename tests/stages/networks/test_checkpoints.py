import json
import logging
import shutil

import pytest
import torch
from diffusers import AutoencoderKL
from huggingface_hub import constants
from safetensors.torch import load_file, save, save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from schemas.errors import MeshgenError
from stages.networks import downloads, sources
from stages.networks.catalogue import Checkpoint, Component, Repository
from stages.networks.checkpoints import Weights, under
from tests.hub import COMMIT, serving

CPU = torch.device("cpu")
LAB = Repository("lab/nets", "CC-BY-NC-4.0", commercial=False)
NET = Checkpoint("net.safetensors", 2_000_000_000, LAB)
VAE, TEXT, WORDS = (Component(name, 100_000_000, LAB) for name in ("vae", "text_encoder", "tokenizer"))
KINDS = {VAE: AutoencoderKL, TEXT: CLIPTextModel}


def network():
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))


STATE = dict(network().state_dict())


def put(path, tensors=STATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path)
    return path


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    AutoencoderKL(block_out_channels=(4,), norm_num_groups=2).save_pretrained(folder / "vae")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    CLIPTextModel(CLIPTextConfig(vocab_size=5, bos_token_id=0, eos_token_id=1, **sizes)).save_pretrained(
        folder / "text_encoder"
    )
    (folder / "tokenizer").mkdir()
    vocabulary = ["<|startoftext|>", "<|endoftext|>", "h", "i</w>", "hi</w>"]
    (folder / "tokenizer/vocab.json").write_text(json.dumps({word: index for index, word in enumerate(vocabulary)}))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\nh i</w>\n")
    (folder / "tokenizer/tokenizer_config.json").write_text('{"model_max_length": 77}')
    return folder


@pytest.fixture
def repository(original, tmp_path):
    return shutil.copytree(original, tmp_path / "mine" / "nets")


@pytest.mark.parametrize("place", ["lab/nets", "nets", "."])
def test_each_layout_of_a_folder(hub, tmp_path, place):
    file = put(tmp_path / "mine" / place / NET.path)
    weights = Weights(tmp_path / "mine")
    weights.fetch([NET])
    assert (weights.locate(NET), hub.requests) == (file, [])


def test_a_lone_file_with_a_common_name_is_not_taken(tmp_path):
    common = Checkpoint("model.safetensors", 1, LAB)
    assert sources.find(common, put(tmp_path / "mine" / common.path).parent) is None
    assert sources.find(common, put(tmp_path / "nets" / common.path).parent).origin == "folder"


def test_a_wrong_folder_downloads_nothing(hub, tmp_path):
    with pytest.raises(MeshgenError, match="typo is not a folder"):
        Weights(tmp_path / "typo").locate(NET)
    with pytest.raises(MeshgenError, match="holds none of this profile's files"):
        Weights(tmp_path).fetch([NET, VAE])
    assert hub.requests == []


def test_what_a_folder_lacks_is_downloaded(hub, repository):
    hub.files["lab/nets/net.safetensors"] = save(STATE)
    Weights(repository.parent).fetch([NET], known=[VAE])
    assert hub.downloads == ["lab/nets/net.safetensors"]


def test_a_component_downloads_one_weights_file_once(hub, repository):
    for duplicate in ("diffusion_pytorch_model.bin", "diffusion_pytorch_model.fp16.safetensors", "code.py"):
        (repository / "vae" / duplicate).write_text(duplicate)
    hub.publish(LAB.name, repository)
    Weights().fetch([VAE, WORDS])
    assert [name.removeprefix("lab/nets/") for name in hub.downloads] == [
        *("vae/config.json", "vae/diffusion_pytorch_model.safetensors"),
        *("tokenizer/tokenizer_config.json", "tokenizer/merges.txt", "tokenizer/vocab.json"),
    ]
    hub.requests.clear()
    Weights().fetch([VAE, WORDS])
    assert Weights().pretrained(AutoencoderKL, VAE, CPU, torch.float16).dtype == torch.float16
    assert Weights().tokenizer(CLIPTokenizer, WORDS)("hi").input_ids == [0, 4, 1]
    assert Weights().identity(VAE) == f"lab/nets/vae@{COMMIT}"
    assert hub.requests == []


def test_the_licence_comes_first_and_progress_is_logged(hub, repository, caplog, monkeypatch):
    put(repository / NET.path)
    hub.publish(LAB.name, repository)
    monkeypatch.setattr(downloads, "REPORT_EVERY", 0)
    with caplog.at_level(logging.DEBUG, "meshgen"):
        Weights().fetch([NET, VAE])
    records = [record for record in caplog.records if record.name == "meshgen"]
    assert [record for record in records if record.levelname == "WARNING"] == records[:1]
    assert "2.1 GB from lab/nets; its licence (CC-BY-NC-4.0)" in records[0].message
    assert any("net.safetensors: 0 kB of" in record.message for record in records)
    assert Weights().identity(NET) == f"lab/nets/net.safetensors@{COMMIT}"


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((401, ""), r"refused \(401\).*hf auth login"),
        ((403, "GatedRepo"), r"refused \(403\); accept any terms at huggingface.co/lab/nets"),
        ((403, ""), r"refused \(403\)"),
        ((404, "RepoNotFound"), r"\(404\).*--weights"),
        (None, r"\(404\).*--weights"),
    ],
)
@pytest.mark.parametrize("need", [NET, VAE])
def test_a_refusal_says_what_to_do(hub, need, refusal, advice):
    hub.refusal = refusal
    with pytest.raises(MeshgenError, match=f"^cannot download lab/nets/{need.path}: .*{advice}.*$"):
        Weights().fetch([need])


def test_offline(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(MeshgenError, match="HF_HUB_OFFLINE is set"):
        Weights().fetch([NET])


def test_no_connection(monkeypatch):
    def fail(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(MeshgenError, match="needs a connection"):
        Weights().fetch([NET])


def test_the_remedy_for_a_truncated_download_works(hub):
    hub.files["lab/nets/net.safetensors"] = save(STATE)
    blob = Weights().locate(NET).resolve()
    blob.write_bytes(save(STATE)[:-4])
    with pytest.raises(MeshgenError, match="cut short") as failure:
        Weights().fetch([NET])
    assert f"delete {blob} and run again" in str(failure.value)
    blob.unlink()
    torch.testing.assert_close(Weights().tensors(NET), STATE)


def test_a_missing_packaged_file():
    with pytest.raises(MeshgenError, match=r"absent.safetensors is missing; reinstall meshgen"):
        Weights().fetch([Checkpoint("absent.safetensors", 1)])


def test_load_casts_only_floats(tmp_path):
    put(tmp_path / NET.path, {f"net.{name}": tensor for name, tensor in STATE.items()} | {"betas": torch.ones(2)})
    loaded = Weights(tmp_path).load(network, NET, CPU, torch.float16, under("net."))
    assert loaded[0].weight.equal(STATE["0.weight"].half())
    assert loaded[1].num_batches_tracked.dtype == torch.int64


@pytest.mark.parametrize(
    ("select", "fault"),
    [
        (under("other."), r"0.weight is missing \(and 6 more\)"),
        (lambda tensors: {**tensors, "0.bias": torch.ones(4)}, r"0.bias is \[4\], not \[3\];"),
        (lambda tensors: {**tensors, "0.bias": torch.arange(3)}, "0.bias is torch.int64"),
        (lambda tensors: {**tensors, "2.bias": torch.ones(4)}, "2.bias is not one of its tensors"),
        (lambda tensors: {"0.bias": tensors["ema"]}, "ema is missing"),
    ],
)
def test_a_mismatch_names_the_first_fault(tmp_path, select, fault):
    put(tmp_path / NET.path)
    with pytest.raises(MeshgenError, match=f"net.safetensors does not fit the network: {fault}"):
        Weights(tmp_path).load(network, NET, CPU, select=select)


@pytest.mark.parametrize(("limit", "label"), [(10**8, "sha256"), (10, "sampled-sha256")])
def test_identity_tells_files_apart(tmp_path, monkeypatch, limit, label):
    monkeypatch.setattr(sources, "HASHED_WHOLE", limit)
    files = [put(tmp_path / name / NET.path, {"a": torch.full((9,), float(name[0]))}) for name in ("1", "1 again", "2")]
    first, copy, other = (Weights(file.parent).identity(NET) for file in files)
    assert first == copy != other
    assert first.startswith(f"{label}:")


@pytest.mark.parametrize("component", KINDS)
@pytest.mark.parametrize("pickled", [False, True])
def test_pretrained_is_exact_and_silent(repository, capfd, component, pickled):
    file = next((repository / component.path).glob("*.safetensors"))
    expected = KINDS[component].from_pretrained(file.parent).state_dict()
    if pickled:
        name = "pytorch_model.bin" if component == TEXT else "diffusion_pytorch_model.bin"
        torch.save(load_file(file) | {"unused": torch.ones(1)}, file.with_name(name))
        file.unlink()
    capfd.readouterr()
    model = Weights(repository.parent).pretrained(KINDS[component], component, CPU, torch.float32)
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("component", KINDS)
@pytest.mark.parametrize("fault", ["is missing", r"is \[99\], not"])
def test_pretrained_leaves_no_tensor_random(repository, component, fault):
    file = next((repository / component.path).glob("*.safetensors"))
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    name = next(name for name in tensors if name.endswith("bias"))
    del tensors[name]
    put(file, tensors if fault == "is missing" else tensors | {name: torch.ones(99)})
    with pytest.raises(MeshgenError, match=f"does not fit the network: .*bias {fault}"):
        Weights(repository.parent).pretrained(KINDS[component], component, CPU, torch.float32)


@pytest.mark.parametrize(("component", "name"), [(VAE, "config.json"), (WORDS, "merges.txt")])
def test_half_a_component(repository, component, name):
    (repository / component.path / name).unlink()
    with pytest.raises(MeshgenError, match=f"is incomplete.*{name}"):
        Weights(repository.parent).fetch([component])


@pytest.mark.parametrize("component", KINDS)
def test_half_precision_files_with_the_names_of_2022(repository, component):
    def old(name):
        if component == TEXT:
            return f"text_model.{name.removeprefix('text_model.')}"
        for new, former in {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}.items():
            name = name.replace(new, former)
        return name

    file = next((repository / component.path).glob("*.safetensors"))
    tensors = {name: tensor.half() for name, tensor in load_file(file).items()}
    put(file, {old(name): tensor for name, tensor in tensors.items()})
    model = Weights(repository.parent).pretrained(KINDS[component], component, CPU, torch.float32)
    torch.testing.assert_close(model.state_dict(), {name: tensor.float() for name, tensor in tensors.items()})
