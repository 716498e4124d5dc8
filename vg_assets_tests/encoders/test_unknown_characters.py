"""UMT5's unknown token has the id 3, where transformers' T5Tokenizer assumes 2."""

import io
import json
import shutil
import subprocess
import sys

import pytest
import sentencepiece
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from vg_assets.encoders.networks.tokens import Tokenizer
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import find_weights
from vg_assets.errors import VgAssetsError
from vg_assets.recipes.wan.prompts import cleaned
from vg_assets.recipes.wan.text import WanText
from vg_assets_tests.stand_ins import write_pipeline

KNOWN = "abcdefghijklmnopqrstuvwxyz0123456789&#;<>\"'.?éÃ©ð¦Ÿ犬"
CAPTIONS = {
    "a dog": False,
    "": False,
    "café 犬": False,
    "cafe\u0301": False,
    "cafÃ©": False,
    "“tea”\t\uff41\u00a0&amp;": False,
    "a 🦙": True,
    "猫猫 and 犬": True,
    "a &#x1f999;": True,
    "a ðŸ¦™": True,
    "u\u0308ber": True,
}


def spec_of(folder):
    return WanText(weights=find_weights(folder, WanText.checkpoint))


@pytest.fixture(scope="module")
def spiece():
    """A model with UMT5's special ids, and SentencePiece's usual normalization."""
    model, ids = io.BytesIO(), {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([" ".join(KNOWN), "a dog and a dog"] * 9),
        model_writer=model, vocab_size=99, hard_vocab_limit=False, character_coverage=1, minloglevel=2, **ids,
    )  # fmt: skip
    return model.getvalue()


@pytest.fixture(scope="module", params=["spiece.model", "tokenizer.json"])
def folder(request, tmp_path_factory, spiece):
    folder = write_pipeline(tmp_path_factory.mktemp("wan"), "wan")
    shutil.rmtree(tokenizer := folder / "tokenizer")
    tokenizer.mkdir()
    (tokenizer / "spiece.model").write_bytes(spiece)
    (tokenizer / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "T5Tokenizer", "extra_ids": 0})
    )
    if request.param == "tokenizer.json":
        AutoTokenizer.from_pretrained(tokenizer).save_pretrained(tokenizer)
        (tokenizer / "spiece.model").unlink()
    return folder


def test_ids_equal_sentencepieces(folder, spiece):
    original, tokenize = (
        sentencepiece.SentencePieceProcessor(model_proto=spiece),
        Tokenizer(folder / "tokenizer"),
    )
    for caption, is_unknown in CAPTIONS.items():
        ids = tokenize([cleaned(caption)], 99, "longest").input_ids[0].tolist()
        assert ids == [*original.encode(cleaned(caption)), 1]
        assert (3 in ids) == is_unknown


@torch.inference_mode()
def test_only_the_captions_whose_rows_change_are_marked(folder):
    spec, captions = spec_of(folder), list(CAPTIONS)
    model = spec.load(Runtime())
    now = spec.encode(model, captions)["text_features"]
    model.tokenize.stock = AutoTokenizer.from_pretrained(folder / "tokenizer")
    before = spec.encode(model, captions)["text_features"]
    changed = (now != before).flatten(1).any(1).tolist()
    assert list(map(bool, spec.revisions(captions))) == changed == list(CAPTIONS.values())


def test_a_mark_depends_only_on_its_caption_and_is_never_missed(folder):
    spec, tokenize = spec_of(folder), Tokenizer(folder / "tokenizer")
    parts = st.sampled_from(
        [*CAPTIONS, *KNOWN, " ", "\u0301", "\x85", "\x1b[1m", "&lt;", "&copy", "ﬁ", "™", "Ã "]
    )

    @settings(derandomize=True, max_examples=100, deadline=None)
    @given(st.lists(st.lists(parts, max_size=4).map("".join), min_size=1, max_size=5))
    def check(captions):
        ids = tokenize(list(map(cleaned, captions)), 512, "longest").input_ids
        for caption, mark, row in zip(captions, spec.revisions(captions), ids, strict=True):
            assert [mark] == spec.revisions([caption])
            assert mark or 3 not in row

    check()


def test_a_vocabulary_with_t5s_id_marks_nothing(tmp_path):
    assert spec_of(write_pipeline(tmp_path, "wan")).revisions(["a 🦙"]) is None


def test_a_broken_vocabulary_is_named(tmp_path):
    (write_pipeline(tmp_path, "wan") / "tokenizer/tokenizer.json").write_text("{}")
    with pytest.raises(VgAssetsError, match="Cannot load the tokenizer"):
        spec_of(tmp_path).revisions(["a dog"])


def test_marking_imports_no_model_code(folder):
    script = f"""
import sys
from vg_assets.encoders.weights import find_weights
from vg_assets.recipes.wan.text import WanText
marks = WanText(weights=find_weights({str(folder)!r}, WanText.checkpoint)).revisions(["a", "\\U0001f999"])
print(marks, {{"torch", "transformers"}} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).strip()
        == "['', 'unknown id'] set()"
    )
