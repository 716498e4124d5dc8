"""The Triton kernels against their reference code: on a GPU if there is one, else in Triton's interpreter."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from vg_assets.encoders.networks import layers
from vg_assets.recipes.mmaudio.networks.synchformer import TIMES, divided_attention

pytest.importorskip("triton")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CAN_RUN = DEVICE == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"


@pytest.mark.skipif(CAN_RUN, reason="the kernels run in this process")
def test_in_the_interpreter():
    """Triton reads its switch on import, so this takes a process of its own."""
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", f"{__file__}::TestKernels"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


def assert_near(found, expected):
    assert found.dtype == torch.half
    torch.testing.assert_close(found.float(), expected, atol=2e-3, rtol=2e-3)


class TestKernels:
    __test__ = CAN_RUN

    @pytest.fixture
    def kernels(self, monkeypatch):
        from vg_assets.encoders.networks import kernels

        if DEVICE == "cpu":  # an H100 has every kernel
            card = SimpleNamespace(multi_processor_count=2)
            monkeypatch.setattr(kernels, "nvidia_capability", lambda _: 90)
            monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
        return kernels

    @pytest.mark.parametrize("width", [16, 80])
    def test_layer_norm_takes_outliers_beyond_fp16(self, kernels, width):
        values, (offset, weight, bias) = noise(2, 3, width), noise(3, width)
        values[0, 1, 5] = 1e6
        expected = functional.layer_norm(values + offset, (width,), weight, bias, 1e-6)
        assert_near(kernels.layer_norm(values, offset, weight, bias, 1e-6), expected)

    @pytest.mark.parametrize("activation", ["gelu", "quick_gelu"])
    @pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 64, 256), (300, 128, 512), (3, 24, 1100)])
    def test_activated_linear(self, kernels, activation, rows, depth, columns):
        inputs, weight, bias = (
            noise(1, rows, depth).half(),
            noise(columns, depth).half(),
            noise(columns).half(),
        )
        linear = torch.nn.Linear(depth, columns, device=DEVICE)
        linear.load_state_dict({"weight": weight, "bias": bias})
        expected = layers.activated(linear, inputs.float(), activation)
        assert_near(kernels.activated_linear(inputs, weight, bias, activation), expected)

    @pytest.mark.parametrize("across", ["time", "space"])
    @pytest.mark.parametrize(("segments", "places", "heads", "width"), [(2, 3, 2, 24), (1, 67, 1, 64)])
    def test_attend_in_groups(self, kernels, across, segments, places, heads, width):
        qkv = noise(segments, 1 + TIMES * places, 3, heads, width).half()
        found = kernels.attend_in_groups(qkv, TIMES, across_time=across == "time")
        assert_near(found[:, 1:], divided_attention(qkv.float(), across)[:, 1:])
