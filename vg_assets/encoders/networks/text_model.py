"""Runs a transformers text model of any size on a small card, with float32's accuracy and range.

The large text encoders are 19 GB or more in float32. Their activations overflow float16, and bfloat16 leaves
them two digits. So the activations stay in float32, and the weights are what saves memory: each is kept in 16
bits where that loses nothing, and those that do not fit stay in host memory and are copied for each use.
"""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from vg_assets.encoders.networks.cards import free_bytes
from vg_assets.encoders.spec import Runtime
from vg_assets.errors import VgAssetsError

_NARROW_DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16}
USABLE_SHARE = 0.8
"""Of the free memory. The rest is for the libraries' workspaces and the allocator's slack."""
ACTIVATION_BYTES = 4e9


def place_text_model(model: Any, runtime: Runtime) -> None:
    """Make a model that was loaded on the host compute in float32 on the runtime's device.

    It then takes token ids on any device, and masks on the runtime's. Where its weights lie does not change
    its results.
    """
    room = USABLE_SHARE * free_bytes(runtime.device) - ACTIVATION_BYTES
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear):
                narrow = NarrowLinear(layer.weight, layer.bias, split=runtime.reduced)
                if (room := room - narrow.matrix.nbytes) >= 0:
                    narrow.matrix = narrow.matrix.to(runtime.device)
                setattr(parent, name, narrow)
    model.set_input_embeddings(HostEmbedding(model.get_input_embeddings(), runtime.device))
    model.to(runtime.device, torch.float32)


class HostEmbedding(nn.Module):
    """A table of tokens that stays on the host. UMT5's is 4 GB, of which a batch reads a few rows."""

    def __init__(self, table: nn.Module, device: str) -> None:
        super().__init__()
        # A subclass may compute in the table's dtype: Gemma's multiplies by a scale.
        table = table if type(table) is nn.Embedding else table.float()
        self._look_up, self._device = table.forward, device  # not a submodule, so that `to` leaves it alone

    def forward(self, token_ids: Tensor) -> Tensor:
        return self._look_up(token_ids.cpu()).to(self._device, torch.float32)


class NarrowLinear(nn.Module):
    """A float32 linear layer whose `matrix` is kept in 16 bits where that loses nothing, on any device.

    With `split`, a 16-bit matrix is multiplied on the tensor cores.
    """

    weight = None
    """T5 would cast a layer's input to the dtype of a tensor of this name."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, *, split: bool) -> None:
        super().__init__()
        self.matrix = _narrowed(weight.detach())  # not a parameter, so that `to` leaves it alone
        self.bias = bias
        self.split = split and self.matrix.dtype != torch.float32

    def forward(self, x: Tensor) -> Tensor:
        matrix = self.matrix.to(x.device, non_blocking=True)
        if not self.split:
            return F.linear(x, matrix.float(), self.bias)
        parts, scale = split_rows(x.flatten(0, -2), matrix.dtype)
        high, low = torch.mm(parts, matrix.T, out_dtype=torch.float32).chunk(2)
        out = (high + low).mul_(scale).unflatten(0, x.shape[:-1])
        return out if self.bias is None else out.add_(self.bias)


def _narrowed(weight: Tensor) -> Tensor:
    for dtype in _NARROW_DTYPES.values() if weight.dtype == torch.float32 else ():
        # The first row is enough to rule out nearly every matrix that needs float32.
        if all(torch.equal(part.to(dtype).float(), part) for part in (weight[0], weight)):
            return weight.to(dtype)
    return weight


def split_rows(rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """`rows` as (high + low) * scale: 16 bits or more of mantissa, in a form that tensor cores multiply.

    Returns high above low in one matrix, and each row's scale, which keeps it within float16's range.
    """
    scale = torch.linalg.vector_norm(rows, torch.inf, dim=1, keepdim=True).div_(2**14).clamp_min_(1e-30)
    scaled = rows / scale
    parts = rows.new_empty(2, *rows.shape, dtype=dtype)
    parts[0] = scaled
    torch.sub(scaled, parts[0], out=parts[1])
    return parts.flatten(0, 1), scale


def stored_dtype(folder: Path) -> torch.dtype:
    """A dtype in which every weight of the folder can be loaded without loss, whatever its config says."""
    stored = set()
    for path in folder.glob("*.safetensors"):
        try:
            with safe_open(path, "pt") as file:
                stored |= {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise VgAssetsError(f"Cannot read {path}: {error}. Download it again.") from error
    return _NARROW_DTYPES.get(stored.pop(), torch.float32) if len(stored) == 1 else torch.float32
