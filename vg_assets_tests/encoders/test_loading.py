import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from vg_assets.encoders.loading import fill, load_pretrained
from vg_assets.errors import VgAssetsError

STATE = {"tower.weight": torch.arange(6.0).view(2, 3), "tower.bias": torch.ones(2), "other": torch.ones(1)}


class RunsCode:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return self.marker.touch, ()


def filled(path):
    layer = torch.nn.Linear(3, 2, device="meta")
    fill(layer, path, "cpu", "tower.")
    return layer


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.pth", torch.save),
        ("a.safetensors", save_file),
        ("old.pth", lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False)),
        ("half.pth", lambda state, path: torch.save({key: state[key].half() for key in state}, path)),
    ],
)
def test_fills_in_float32_and_ignores_other_keys(name, write, tmp_path):
    write(STATE, tmp_path / name)
    torch.testing.assert_close(filled(tmp_path / name).weight.data, STATE["tower.weight"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"tower.weight": STATE["tower.weight"]}, r"tower\.bias is missing"),
        (STATE | {"tower.bias": torch.ones(5)}, r"tower\.bias has the shape \(5,\), not \(2,\)"),
        ([1, 2], "contains a list"),
    ],
)
def test_names_what_does_not_fit(content, message, tmp_path):
    torch.save(content, tmp_path / "a.pth")
    with pytest.raises(VgAssetsError, match=rf"a\.pth.*{message}.*models:"):
        filled(tmp_path / "a.pth")


@pytest.mark.parametrize(("name", "write"), [("a.pth", torch.save), ("a.safetensors", save_file)])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda _: b"", lambda _: b"<html>404</html>"])
def test_names_a_damaged_file(name, write, damage, tmp_path):
    path = tmp_path / name
    write(STATE, path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(VgAssetsError, match=f"Cannot read .*{name}.*download it again"):
        filled(path)


def test_never_runs_pickled_code(tmp_path):
    torch.save(STATE | {"extra": RunsCode(tmp_path / "ran")}, tmp_path / "a.pth")
    with pytest.raises(VgAssetsError, match="pickled code is never run"):
        filled(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


def transformers_model():
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    return ResNetModel(config), "embedder.embedder.convolution.weight"


def diffusers_model():
    from diffusers import MMAudioVAE

    return MMAudioVAE(hidden_channels=4, layers_per_block=1), "vae.encoder.conv_in.weight"


@pytest.mark.parametrize("make", [transformers_model, diffusers_model])
def test_load_pretrained_is_strict(make, tmp_path):
    model, key = make()
    model.save_pretrained(tmp_path)
    assert load_pretrained(type(model), tmp_path).state_dict()[key].equal(model.state_dict()[key])
    (path,) = tmp_path.glob("*.safetensors")
    others = {name: value.clone() for name, value in load_file(path).items() if name != key}
    for state, message in ((others, "is missing"), (others | {key: torch.ones(3)}, r"has the shape \(3,\)")):
        save_file(state, path)
        with pytest.raises(VgAssetsError, match=f"{key} {message}"):
            load_pretrained(type(model), tmp_path)
    path.write_bytes(b"cut short")
    with pytest.raises(VgAssetsError, match="Cannot load"):
        load_pretrained(type(model), tmp_path)


def test_never_runs_a_folders_own_code(tmp_path):
    from transformers import AutoModel

    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(VgAssetsError, match="custom code"):
        load_pretrained(AutoModel, tmp_path)
    assert not (tmp_path / "ran").exists()
