"""Times LTX-2's text states beside the stock calls, which put all 1,024 places of each caption through Gemma.

Gemma has the sizes of Gemma 3 270M and random weights. Captions have 100 tokens on average.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import LTX2TextConnectors
from diffusers.models.condition_embedders.condition_embedder_ltx2 import per_layer_masked_mean_norm
from torch import Tensor
from transformers import AutoTokenizer, Gemma3TextConfig, Gemma3TextModel

from vg_assets.encoders.spec import Runtime
from vg_assets.recipes.ltx.stand_ins import write_pipeline
from vg_assets.recipes.ltx.text import LtxText

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"
WIDTH, LAYERS, CAPTIONS, STOCK_CAPTIONS = 640, 18, 32, 2


def write_models(folder: Path) -> None:
    torch.manual_seed(0)
    sizes = {"intermediate_size": 2048, "num_attention_heads": 4, "num_key_value_heads": 1, "vocab_size": 100}
    config = Gemma3TextConfig(hidden_size=WIDTH, num_hidden_layers=LAYERS, **sizes)
    Gemma3TextModel(config).save_pretrained(write_pipeline(folder) / "text_encoder")
    connectors = LTX2TextConnectors(WIDTH, LAYERS + 1, 1, audio_connector_num_attention_heads=1)
    connectors.save_pretrained(folder / "connectors")


def load_stock(folder: Path, dtype: torch.dtype) -> Callable[[list[str]], Tensor]:
    """A caption at a time, as Lightricks' trainer does."""
    tokenizer = AutoTokenizer.from_pretrained(folder / "tokenizer")
    gemma = Gemma3TextModel.from_pretrained(folder / "text_encoder", dtype=dtype, device_map=DEVICE)
    project = LTX2TextConnectors.from_pretrained(folder / "connectors").text_proj_in.to(DEVICE, dtype)

    def encode(caption: str) -> Tensor:
        tokens = tokenizer(caption, padding="max_length", max_length=1024, return_tensors="pt").to(DEVICE)
        states = torch.stack(gemma(**tokens, output_hidden_states=True).hidden_states, dim=-1)
        return project(per_layer_masked_mean_norm(states, tokens.attention_mask.sum(1), DEVICE))

    return lambda captions: torch.cat(list(map(encode, captions)))


@torch.inference_mode()
def run() -> dict[str, Any]:
    random = np.random.default_rng(0)
    captions = ["".join(random.choice(list("abcdefgh"), random.integers(20, 180))) for _ in range(CAPTIONS)]
    with tempfile.TemporaryDirectory() as scratch:
        write_models(folder := Path(scratch))
        spec = LtxText(weights=LtxText.locate(scratch, {"connectors": scratch}))
        model = spec.load(Runtime(DEVICE))
        contestants = {
            "float32": (load_stock(folder, torch.float32), STOCK_CAPTIONS),
            "bfloat16": (load_stock(folder, torch.bfloat16), STOCK_CAPTIONS),
            "ours": (lambda batch: spec.encode(model, batch)["text_features"], CAPTIONS),
        }
        figures: dict[str, Any] = {}
        truth = None
        for name, (encode, count) in contestants.items():
            first = encode(captions[:1]).float().cpu()
            truth = first if truth is None else truth
            started = time.perf_counter()
            encode(captions[:count]).cpu()
            figures[name] = {
                "seconds_a_caption": (time.perf_counter() - started) / count,
                "error": ((first - truth).norm() / truth.norm()).item(),
            }
    best = min(figures[name]["seconds_a_caption"] for name in ("float32", "bfloat16"))
    return figures | {"ratio": best / figures["ours"]["seconds_a_caption"]}
