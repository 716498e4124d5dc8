"""Fills models from checkpoint files. No pickled code is run, and no weight is ever left at random."""

import pickle
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vg_assets.errors import VgAssetsError

_ADVICE = "Check that its entry under `models:` names the right checkpoint, or download it again."


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The tensors of a torch or safetensors file. They are mapped, so only those used are read."""
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        # Files from before torch 1.6 are not zip archives, and cannot be mapped.
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise VgAssetsError(
            f"Cannot read {path}: it is not a file of plain tensors, and pickled code is never run. {_ADVICE}"
        ) from error
    except Exception as error:  # a damaged file fails in any layer of either reader
        raise VgAssetsError(f"Cannot read {path}: {_first_line(error)} {_ADVICE}") from error
    if not isinstance(state, dict):
        raise VgAssetsError(f"{path} contains a {type(state).__name__}, not named tensors. {_ADVICE}")
    return {key: value for key, value in state.items() if isinstance(value, Tensor)}


def pick_tensors(
    state: Mapping[str, Tensor], shapes: Mapping[str, tuple[int, ...]], source: Path
) -> dict[str, Tensor]:
    """The tensors that `shapes` names, each checked. Any others in `state` are ignored."""
    _refuse(
        source,
        missing=[key for key in shapes if key not in state],
        mismatched=[
            (key, state[key].shape, shape)
            for key, shape in shapes.items()
            if key in state and state[key].shape != shape
        ],
    )
    return {key: state[key] for key in shapes}


def fill(module: nn.Module, path: Path, device: str, prefix: str = "") -> None:
    """Give a module, built on the meta device, the float32 tensors under `prefix` in a checkpoint."""
    shapes = {prefix + key: tuple(value.shape) for key, value in module.state_dict().items()}
    tensors = pick_tensors(read_checkpoint(path), shapes, path)
    module.load_state_dict(
        {key.removeprefix(prefix): value.to(device, torch.float32) for key, value in tensors.items()},
        assign=True,
    )
    module.requires_grad_(False).eval()


def load_pretrained(cls: Any, folder: Path, **kwargs: Any) -> Any:
    """A transformers or diffusers model from a local folder. `kwargs` go to `from_pretrained`.

    Both libraries would fill a missing weight at random and only warn.
    """
    if cls.__module__.startswith("transformers."):
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()  # it would break into the build's own progress lines
        kwargs["trust_remote_code"] = False
    with reading(folder):
        model, report = cls.from_pretrained(
            str(folder),
            local_files_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are refused below, by name
            **kwargs,
        )
    _refuse(folder, missing=report["missing_keys"], mismatched=report["mismatched_keys"])
    return model.requires_grad_(False).eval()


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turns a library's failure to read a model's folder into an error for the user."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # the libraries let through the errors of every reader they use
        raise VgAssetsError(f"Cannot load {folder}: {_first_line(error)} {_ADVICE}") from error


def _refuse(
    source: Path, missing: Iterable[str], mismatched: Iterable[tuple[str, Iterable[int], Iterable[int]]]
) -> None:
    faults = [f"{key} has the shape {tuple(found)}, not {tuple(wanted)}" for key, found, wanted in mismatched]
    faults += [f"{key} is missing" for key in sorted(missing)]
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise VgAssetsError(f"{source} does not fit the model: {'; '.join(faults[:5])}{more}. {_ADVICE}")


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
