"""The clips, captions and models of a whole build."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

WORDS = "a dog cat train child crowd engine bell river runs sings passes rings loudly softly near far".split()  # noqa: SIM905
VIDEO_SHAPES = {
    "scepter": (49, 480, 720),
    "cogvideox": (49, 480, 720),
    "wan": (81, 480, 832),
    "wan-5b": (121, 704, 1280),
    "ltx-2": (121, 512, 768),
}
"""Each recipe's default frames, height and width."""


@dataclass(frozen=True)
class Workload:
    """Models are full size, with random weights. `stand_ins` takes the demo's, and a quarter of a VAE's sides."""

    recipe: str
    files: int
    baseline_files: int
    size: tuple[int, int] = (1280, 720)
    seconds: int = 10
    captions_a_file: int = 1
    distinct_captions: int | None = None
    stand_ins: bool = False
    skilled: bool = False
    """Also time MMAudio's loop with bfloat16 autocast and `torch.compile`."""

    @property
    def is_sound(self) -> bool:
        return self.recipe.startswith("mmaudio-audio")

    @property
    def audio_vae(self) -> str:
        return f"audio_vae_{self.recipe[-3:]}"

    @property
    def family(self) -> str:
        return {"scepter": "cogvideox", "wan-5b": "wan_5b", "ltx-2": "ltx"}.get(self.recipe, self.recipe)

    @property
    def shape(self) -> tuple[int, int, int]:
        frames, *sides = VIDEO_SHAPES[self.recipe]
        step = 32 if self.recipe in ("wan-5b", "ltx-2") else 16
        height, width = (side // (4 * step) * step for side in sides) if self.stand_ins else sides
        return frames, height, width

    def captions(self) -> list[list[str]]:
        """For each file."""
        count, random = self.files * self.captions_a_file, np.random.default_rng(0)
        pool = [f"{' '.join(random.choice(WORDS, 4))} {n}" for n in range(self.distinct_captions or count)]
        return np.resize(pool, (self.files, self.captions_a_file)).tolist()

    def settings(self, models: dict[str, Path]) -> dict[str, object]:
        """The recipe's part of a dataset's config."""
        sources = {name.replace(self.audio_vae, "audio_vae"): str(path) for name, path in models.items()}
        shape = (
            zip(("frames", "height", "width"), self.shape, strict=True) if self.recipe in VIDEO_SHAPES else ()
        )
        no_sound = {"audio": False} if self.recipe == "ltx-2" else {}  # the baseline encodes only the picture
        return {"recipe": self.recipe, "models": sources, **dict(shape), **no_sound}


def write_media(load: Workload, folder: Path) -> list[Path]:
    from benchmarks.clips import make_clips, make_sounds

    if load.is_sound:
        return make_sounds(folder, load.files, seconds=load.seconds)
    return make_clips(folder, load.files, size=load.size, seconds=load.seconds)


def write_models(load: Workload, folder: Path) -> dict[str, Path]:
    if load.recipe.startswith("mmaudio"):
        return _write_mmaudio(load, folder)
    if load.recipe == "opensora-text":
        from transformers import CLIPTextConfig, CLIPTextModel

        from vg_assets.recipes.opensora.stand_ins import write_clip_text

        small = CLIPTextConfig.from_pretrained(write_clip_text(folder))
        if not load.stand_ins:  # the defaults are clip-vit-base-patch32's sizes
            ids = {"bos_token_id": small.bos_token_id, "eos_token_id": small.eos_token_id}
            CLIPTextModel(CLIPTextConfig(**ids)).save_pretrained(folder)
        return {"text": folder}
    from benchmarks.video_stock import write_full_size_vae

    import_module(f"vg_assets.recipes.{load.family}.stand_ins").write_pipeline(folder)
    if not load.stand_ins:  # the text encoder stays small: the baseline has none
        write_full_size_vae(folder, load.family)
    return {"vae" if load.recipe == "scepter" else "pipeline": folder}


def _write_mmaudio(load: Workload, folder: Path) -> dict[str, Path]:
    from benchmarks.mmaudio_stock import write_random_checkpoints
    from vg_assets.recipes.mmaudio import stand_ins

    names = ("clip", load.audio_vae) if load.is_sound else ("clip", "sync", load.audio_vae)
    if not load.stand_ins:
        return write_random_checkpoints(folder, names)
    paths = stand_ins.write_models(folder, tiny=False)
    return {name: paths[name] for name in names}
