"""How a worker sets up PyTorch and its card."""

import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch

from vg_assets.encoders.networks.cards import require_supported
from vg_assets.errors import VgAssetsError
from vg_assets.extract.encode_worker import EncodeWorker
from vg_assets.extract.tasks import WorkerConfig

FLAGS = """
import torch
from vg_assets.extract.tf32 import tf32
b = torch.backends
def newer():
    return [each.fp32_precision for each in (b.cuda.matmul, b.cudnn.conv, b.mkldnn.matmul)]
for setting in (
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "b.cudnn.conv.fp32_precision = b.cuda.matmul.fp32_precision = 'ieee'",
    "b.fp32_precision = b.cuda.matmul.fp32_precision = 'tf32'",
):
    exec(setting)
    before = newer()
    for allowed, name in ((False, "ieee"), (True, "tf32")):
        with tf32(allowed=allowed):
            assert newer() == [name, name, "ieee"], setting
            assert b.cuda.matmul.allow_tf32 == b.cudnn.allow_tf32 == allowed, setting
        assert newer() == before, setting
    if "medium" in setting:
        assert torch.get_float32_matmul_precision() == "medium" and b.cudnn.allow_tf32
"""


def test_tf32_is_switched_and_restored_whichever_flags_the_user_set():
    subprocess.run([sys.executable, "-c", FLAGS], check=True)


def plug_in(monkeypatch, card, built_for):
    major, minor = (9, 4) if isinstance(card, str) else divmod(card, 10)
    properties = SimpleNamespace(name="Some Card", major=major, minor=minor, gcnArchName=f"{card}:xnack-")
    monkeypatch.setattr(torch.version, "hip", "7.0" if isinstance(card, str) else None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)


@pytest.mark.parametrize(
    ("card", "built_for", "supported"),
    [
        (89, "sm_75 sm_86 sm_90", True),
        (70, "sm_75 sm_86 sm_90", False),
        (120, "sm_75 sm_86 sm_90", False),
        (120, "sm_90 compute_90", True),
        (103, "sm_100a", False),
        (103, "sm_100f", True),
        ("gfx942", "gfx90a gfx942", True),
        ("gfx1010", "gfx90a gfx942", False),
    ],
)
def test_a_card_that_pytorch_has_no_code_for_is_named(monkeypatch, card, built_for, supported):
    plug_in(monkeypatch, card, built_for)
    if supported:
        require_supported("cuda:1")
    else:
        with pytest.raises(VgAssetsError, match=rf"cuda:1 \(Some Card\) is \w*{card}, .* Install a build"):
            require_supported("cuda:1")


def test_every_thread_of_a_worker_sets_its_device(monkeypatch, tmp_path):
    plug_in(monkeypatch, 89, "sm_86")
    bound = {}
    monkeypatch.setattr(torch.cuda, "Stream", MagicMock())
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda name: bound.update({threading.current_thread(): name})
    )
    EncodeWorker(WorkerConfig(tmp_path, "cuda:3", torch.get_num_threads(), 1, None, 1)).close()
    assert list(bound.values()) == ["cuda:3"] * 3
