"""A fix to the decoder encodes the rows that it changes again, and no others."""

import shutil
from dataclasses import replace

from vg_assets.extract.readers import ReaderPool
from vg_assets_tests.media.test_channels import TONE, wav
from vg_assets_tests.project import toy


def test_only_marked_clips_are_encoded_again(project, monkeypatch):
    project.dataset |= {"recipe": "mmaudio-audio-16k"}
    project.dataset["encoders"] = {asset: toy(asset) for asset in ("text_latents", "audio_latents")}
    for name, channels in {"mono": [TONE], "stereo": [TONE, TONE], "inverted": [TONE, -TONE]}.items():
        wav(project.media / f"{name}.wav", *channels)
    project.write_captions([(name, "a tone") for name in ("mono", "stereo", "inverted")])
    read = ReaderPool.read

    def unmarked(pool, method, *arguments, **options):
        answer = read(pool, method, *arguments, **options)
        return replace(answer, revision="") if method == "probe" else answer

    with monkeypatch.context() as patch:  # as before the fix
        patch.setattr(ReaderPool, "read", unmarked)
        assert project.build()["audio_latents"] == 3
    (probes,) = project.output.rglob("probes-*")
    shutil.rmtree(probes)  # as raising PROBE_VERSION does
    assert project.build() == {"audio_latents": 1}
    assert project.build() == {}
