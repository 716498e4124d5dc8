"""transformers' Gemma, with diffusers' normalization of its states and LTX-2's projection."""

from collections.abc import Iterator

import torch
import transformers
from diffusers.models.condition_embedders import condition_embedder_ltx2 as stock
from torch import Tensor, nn

from vg_assets.encoders.networks.parts import load_transformers, map_tensors
from vg_assets.encoders.networks.text_model import place_text_model
from vg_assets.encoders.networks.tokens import Tokenizer
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import Weights
from vg_assets.recipes.ltx import text_files
from vg_assets.recipes.ltx.text_files import PROJECTIONS

TOKENS_A_PASS = 3072
"""Gemma 12B's 49 states of so many tokens are 2.3 GB."""


class TextEncoder:
    """Of the 1,024 places that the pipeline computes for each caption, only those with a token are computed."""

    def __init__(self, weights: Weights, runtime: Runtime) -> None:
        part = text_files.gemma(weights)
        config_class = transformers.CONFIG_MAPPING[part.config["model_type"]]
        self.gemma = load_transformers(transformers.MODEL_MAPPING[config_class], part)
        self.device = runtime.device
        tokenizer = Tokenizer(text_files.tokenizer(weights))
        tokenizer.require_fit(self.gemma.config.vocab_size, part.path)
        self.tokenizer = tokenizer.stock
        state = map_tensors(text_files.projections(weights).tensors)
        self.is_first_version = "text_proj_in.weight" in state
        width = part.config["hidden_size"]
        self.projections = {
            name: Projection(state[f"{layer}.weight"], state.get(f"{layer}.bias"), width)
            for layer, name in PROJECTIONS.items()
            if f"{layer}.weight" in state
        }
        self.gemma.projections = nn.ModuleDict(self.projections)  # to be placed with its own layers
        place_text_model(self.gemma, runtime)

    def __call__(self, captions: list[str], length: int) -> dict[str, Tensor]:
        tokens = [self._tokenize(caption, length) for caption in captions]
        found: dict[str, Tensor] = {}
        for rows in _passes([len(each) for each in tokens]):
            for name, values in self._encode([tokens[row] for row in rows], length).items():
                if name not in found:
                    found[name] = values.new_zeros(len(tokens), length, *values.shape[2:])
                for row, value in zip(rows, values, strict=True):
                    found[name][row].narrow(0, length - len(value), len(value)).copy_(value)
        return found

    def _tokenize(self, caption: str, length: int) -> list[int]:
        """Gemma 4's tokenizer adds no first token. Lightricks' trainer does."""
        ids = self.tokenizer(caption.strip(), truncation=True, max_length=length).input_ids
        first = self.tokenizer.bos_token_id
        return ids if ids[:1] == [first] else [first, *ids][:length]

    def _encode(self, tokens: list[list[int]], length: int) -> dict[str, Tensor]:
        longest = max(map(len, tokens))
        ids = torch.tensor([[0] * (longest - len(each)) + each for each in tokens])
        positions = torch.arange(length - longest, length, device=self.device)[None]
        mask = torch.cat([positions >= length - len(each) for each in tokens])
        states = self.gemma(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            use_cache=False,
            output_hidden_states=True,
        ).hidden_states
        sums: dict[str, Tensor] = {}
        for number, state in enumerate(states):
            if self.is_first_version:
                normed = stock.per_layer_masked_mean_norm(state[..., None], mask.sum(1), self.device)
            else:
                normed = stock.per_token_rms_norm(state)
            for name, projection in self.projections.items():
                sums[name] = sums.get(name, 0) + projection.layers[number](normed)
        found = {}
        for name, projection in self.projections.items():
            scale = 1 if self.is_first_version else (sums[name].shape[-1] / states[0].shape[-1]) ** 0.5
            found[name] = (sums[name] * scale + projection.bias).masked_fill(~mask[..., None], 0)
        return found | {"text_mask": mask.long()}


class Projection(nn.Module):
    """One linear layer over all of Gemma's states, cut into one for each, which needs no copy of them all."""

    def __init__(self, weight: Tensor, bias: Tensor | None, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        for matrix in weight.unflatten(1, (width, -1)).movedim(2, 0).contiguous():
            self.layers.append(layer := nn.Linear(width, len(weight), bias=False, device="meta"))
            layer.weight = nn.Parameter(matrix, requires_grad=False)
        self.bias = nn.Buffer(torch.zeros(len(weight)) if bias is None else bias)


def _passes(counts: list[int]) -> Iterator[list[int]]:
    """The captions' numbers, in groups of like length, so that little of a pass is padding."""
    waiting = sorted(range(len(counts)), key=counts.__getitem__, reverse=True)
    while waiting:
        size = max(TOKENS_A_PASS // counts[waiting[0]], 1)
        yield waiting[:size]
        waiting = waiting[size:]
