"""transformers' T5 and UMT5 encoders."""

from pathlib import Path

from torch import Tensor

from vg_assets.encoders.loading import load_pretrained
from vg_assets.encoders.networks.parts import load_transformers
from vg_assets.encoders.networks.text_model import place_text_model, stored_dtype
from vg_assets.encoders.networks.tokens import Tokenizer
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.spec import Runtime


class T5Encoder:
    def __init__(self, model_class: type, source: Path | Part, tokenizer: Path, runtime: Runtime) -> None:
        self.device = runtime.device
        self.tokenize = Tokenizer(tokenizer)
        if isinstance(source, Part):
            model = load_transformers(model_class, source)
            self.tokenize.require_fit(model.config.vocab_size, source.path)
        else:
            model = load_pretrained(model_class, source, dtype=stored_dtype(source), use_safetensors=True)
        self.stack = model.encoder
        place_text_model(self.stack, runtime)

    def __call__(self, token_ids: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.stack(token_ids, attention_mask=mask).last_hidden_state
