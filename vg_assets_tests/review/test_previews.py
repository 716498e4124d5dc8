import io
import shutil
import subprocess
import sys
from dataclasses import dataclass

import av
import numpy as np
import pytest
import torch
from PIL import Image

from vg_assets.demo.clips import write_clip, write_sound
from vg_assets.encoders.spec import TensorSpec
from vg_assets.extract.device import Device
from vg_assets.extract.readers import ReaderPool
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets.recipes.opensora.stand_ins import write_clip_text
from vg_assets.review import decoder, previews
from vg_assets.review.previews import review_version
from vg_assets.store.gc import forgetting
from vg_assets_tests.project import Project, clip_bytes, toy
from vg_assets_tests.stand_ins import write_pipeline
from vg_assets_tests.toys import Audio, Toy


@dataclass(frozen=True, kw_only=True)
class PlainVideo(Toy):
    """Its latent is the first frame itself."""

    def request(self):
        return FramesByTime(5, 8, Resize(32, 48, "squash"))

    def tensors(self):
        return {"mean": TensorSpec({"channels": 3, "frames": 1, "height": 32, "width": 48})}

    def compute(self, batch):
        return {"mean": batch[:, :1].movedim(-1, 1) / 127.5 - 1}


@dataclass(frozen=True, kw_only=True)
class LosslessVideo(PlainVideo):
    def reconstruct(self, model, mean):
        return mean


@dataclass(frozen=True, kw_only=True)
class BrokenDecoder(Audio):
    def mel_and_reconstruction(self, model, sound, mean):
        raise RuntimeError("planted")


def review(project):
    build = project.plan()
    with build.split.store.in_use():
        return review_version(build, project.version())


def built(project):
    project.build()
    return review(project)


def by_id(found):
    return {preview.id: preview for preview in found.previews}


def kinds(preview):
    return {name.partition("/")[0] for name in preview.files}


def frames_of(file):
    with av.open(file) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).astype(int)


def use_video_toy(project, name):
    own = {"text_latents": toy("text_latents"), "video_latents": {"encoder": f"{__name__}:{name}"}}
    project.dataset.update(recipe="wan", frames=5, height=32, width=48, encoders=own)


@pytest.fixture
def work(monkeypatch):
    """The names of the clips that are decoded, and of the assets whose models are asked for."""
    done, decode, model = [], ReaderPool.decode, Device.model

    def noted_decode(self, jobs, *rest):
        done.append(jobs[0].source.location.rpartition("/")[2])
        return decode(self, jobs, *rest)

    def noted_model(self, feature, *rest):
        done.append(feature.asset)
        return model(self, feature, *rest)

    monkeypatch.setattr(ReaderPool, "decode", noted_decode)
    monkeypatch.setattr(Device, "model", noted_model)
    return done


@pytest.fixture(scope="module")
def wan(tmp_path_factory):
    """A wide clip, a tall one and a still, through the real VAE's code."""
    project = Project(tmp_path_factory.mktemp("wan"), recipe="wan")
    shapes = [{"frames": 13, "height": 16, "width": 32}, {"frames": 5, "height": 32, "width": 16}]
    project.dataset.update(
        models={"pipeline": str(write_pipeline(project.folder / "models", "wan"))},
        encoders={"text_latents": toy("text_latents")},
        buckets=shapes,
    )
    project.write_clip("wide", 0)
    write_clip(project.media / "tall.mp4", 1, seconds=1, size=(32, 64), fps=25)
    Image.new("RGB", (64, 32), "red").save(project.media / "still.png")
    project.write_captions([(name, f"a {name} one") for name in ("wide", "tall", "still")])
    project.build()
    return project


@pytest.fixture
def fresh_wan(wan):
    shutil.rmtree(wan.current().with_name("reports"), ignore_errors=True)
    wan.dataset["preview_latents_only"] = False
    return wan


def test_mmaudio_shows_each_encoders_input_and_the_mel(project, tiny_models):
    project.dataset.update(models=tiny_models, encoders={}, duration=1.0)
    project.add_clips(1)
    found = built(project)
    (preview,) = found.previews
    assert not preview.notes
    for asset in ("clip_features", "sync_features"):
        request = project.plan().features.get(asset).spec.request()
        shape = (request.count, request.resize.height, request.resize.width, 3)
        assert frames_of(found.folder / preview.file_of(asset)).shape == shape
        with av.open(found.folder / preview.file_of(asset)) as container:
            assert container.streams.video[0].average_rate == request.fps
            assert container.streams.audio
    with av.open(found.folder / preview.file_of("audio_latents")) as container:
        assert sum(frame.samples for frame in container.decode(audio=0)) == 16384
    mel, decoded = (
        Image.open(found.folder / preview.file_of(kind)) for kind in ("mel", "mel_reconstruction")
    )
    brightness = np.asarray(mel.convert("L")).mean(axis=1)
    assert brightness[80:].mean() > brightness[:80].mean(), "the tune's low tones belong at the bottom"
    assert mel.size == decoded.size
    assert mel.tobytes() != decoded.tobytes()


def test_sound_files_show_each_window(project, tiny_models):
    models = {name: tiny_models[name] for name in ("clip", "audio_vae")}
    project.dataset.update(recipe="mmaudio-audio-16k", models=models, encoders={})
    write_sound(project.media / "tune.flac", 0, seconds=17, sample_rate=16000)
    project.write_captions([("tune", "a tune")])
    found = built(project)
    assert sorted(by_id(found)) == ["tune_0", "tune_1"]
    assert all(kinds(each) == {"audio_latents", "mel", "mel_reconstruction"} for each in found.previews)
    assert len({(found.folder / each.file_of("audio_latents")).read_bytes() for each in found.previews}) == 2


def test_opensora_shows_captions_and_a_strip(project):
    pytest.importorskip("datasets")
    models = {"text": str(write_clip_text(project.folder / "models"))}
    project.dataset.update(recipe="opensora-text", models=models, encoders={}, parts=1)
    project.add_clips(1)
    found = built(project)
    assert found.previews[0].files == ["strip/000000.jpg"]
    assert Image.open(found.folder / "strip/000000.jpg").size == (5 * 170, 96)
    assert (found.folder / "captions.txt").read_text() == "caption 0\n"


def test_video_shows_every_bucket_and_a_grid(fresh_wan):
    found = review(fresh_wan)
    shapes = {"wide": (13, 16, 32, 3), "tall": (5, 32, 16, 3), "still": (1, 16, 32, 3)}
    for kind in ("inputs", "reconstructions"):
        assert {p.id: frames_of(found.folder / p.file_of(kind)).shape for p in found.previews} == shapes
    assert frames_of(found.folder / "grid.mp4").shape == (13, 3 * 32, 2 * 32, 3)
    red = frames_of(found.folder / by_id(found)["still"].file_of("inputs"))
    assert np.abs(red - (255, 0, 0)).max() < 6


@pytest.mark.parametrize(
    ("limit", "value", "frames", "note"),
    [
        ("CPU_PIXELS", 15 * 512, 9, "stops after frame 9"),
        ("CPU_PIXELS", 3 * 512, 1, "stops after frame 1"),
        ("CPU_WORK", 1, 0, "No reconstruction: without a GPU"),
    ],
)
def test_a_cpu_reconstructs_only_what_it_can_afford(fresh_wan, monkeypatch, work, limit, value, frames, note):
    monkeypatch.setattr(decoder, limit, value)
    found = review(fresh_wan)
    name = by_id(found)["wide"].file_of("reconstructions")
    assert (len(frames_of(found.folder / name)) if name else 0) == frames
    assert note in found.report.read_text()
    assert ("video_latents" in work) == bool(frames)


def test_latents_only_decodes_nothing(fresh_wan, work):
    fresh_wan.dataset["preview_latents_only"] = True
    found, tensors = review(fresh_wan), fresh_wan.tensors()
    assert not work
    assert {file.name for file in found.folder.iterdir()} == {"captions.txt", "contents.json", "latent.pt"}
    latents = torch.load(found.folder / "latent.pt", weights_only=True)
    assert len(latents) == 3
    for preview, latent in zip(found.previews, latents, strict=True):
        np.testing.assert_array_equal(latent, tensors[f"{preview.bucket}/mean"][0])


def test_caption_input_and_stored_latent_belong_together_with_a_source_gone(project):
    use_video_toy(project, "LosslessVideo")
    project.add_clips(4)
    first = built(project).previews[0].id
    (project.media / f"{first}.mp4").unlink()
    shutil.rmtree(project.current().with_name("reports"))
    found = review(project)
    captions = (found.folder / "captions.txt").read_text().splitlines()
    assert not found.previews[0].files
    for number, preview in list(enumerate(found.previews))[1:]:
        seed = int(preview.id[1:])
        assert captions[number] == f"caption {seed}"
        source = frames_of(io.BytesIO(clip_bytes(seed)))[:3]
        for kind in ("inputs", "reconstructions"):
            shown = frames_of(found.folder / kind / f"{number:06d}.mp4")[0]
            assert np.abs(source - shown).mean(axis=(1, 2, 3)).min() < 6


@pytest.mark.parametrize(
    ("encoder", "expected"),
    [
        (None, {"strip", "audio_latents", "clip_features", "sync_features"}),
        ("PlainVideo", {"strip", "inputs"}),
    ],
)
def test_an_encoder_without_a_decoder_shows_its_input(project, encoder, expected):
    if encoder:
        use_video_toy(project, encoder)
    project.add_clips(1)
    (preview,) = built(project).previews
    assert (kinds(preview), preview.notes) == (expected, [])


@pytest.mark.parametrize(("rows", "shown"), [(0, 0), (2, 2), (9, 3)])
def test_preview_rows_counts_distinct_clips(project, rows, shown):
    project.write_captions([*project.add_clips(3), ("c0", "a second caption")])
    built(project)
    project.dataset["preview_rows"] = rows
    found = review(project)
    assert len(found.previews) == len(by_id(found)) == len(list(found.folder.glob("strip/*"))) == shown
    assert found.report.read_text().count("<audio") == shown


@pytest.mark.parametrize("video", [False, True])
def test_a_caption_edit_links_the_earlier_files(project, work, video):
    if video:
        use_video_toy(project, "LosslessVideo")
    rows = project.add_clips(2)
    before = built(project)
    project.write_captions([rows[1], ("c0", "edited")])
    project.build()
    work.clear()
    after = review(project)
    assert not work
    old = list(before.folder.rglob("*.mp4"))
    assert len(old) == (5 if video else 4)
    assert all(file.samefile(after.folder / file.relative_to(before.folder)) for file in old)
    assert "edited" in (after.folder / "captions.txt").read_text()
    assert "edited" in after.report.read_text()
    assert "edited" not in (before.folder / "captions.txt").read_text()


def test_only_a_changed_clip_is_decoded_again(project, work):
    project.add_clips(3)
    before = built(project)
    project.write_clip("c1", 7)
    project.build()
    work.clear()
    after = review(project)
    assert work == ["c1.mp4"]
    for name, preview in by_id(after).items():
        old = before.folder / by_id(before)[name].file_of("strip")
        assert old.samefile(after.folder / preview.file_of("strip")) == (name != "c1")


def test_nothing_to_do_writes_nothing_and_imports_nothing_heavy(project):
    project.add_clips(1)
    report = built(project).report
    written = report.stat()
    code = """if True:
        import sys
        import dagster as dg
        from vg_assets.defs import build_definitions
        job = build_definitions(sys.argv[1]).resolve_job_def("build_vgg")
        job.execute_in_process(partition_key="train", asset_selection=[dg.AssetKey(["vgg", "previews"])])
        print(sorted({"torch", "av", "matplotlib"} & set(sys.modules)))
    """
    ran = subprocess.run([sys.executable, "-c", code, project.config_file], capture_output=True, text=True)
    assert ran.stdout.strip() == "[]", ran.stderr
    assert (report.stat().st_ino, report.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


@pytest.mark.parametrize("name", ["report.html", "previews/strip/000000.jpg", "previews/contents.json"])
def test_a_deleted_file_is_made_again(project, name):
    project.add_clips(1)
    (file := built(project).folder.parent / name).unlink()
    review(project)
    assert file.exists()


def test_a_source_that_is_gone_is_a_note_until_it_is_back(project):
    project.add_clips(2)
    project.build()
    (project.media / "c0.mp4").unlink()
    found = review(project)
    assert "its source file is gone" in found.report.read_text()
    assert {name: bool(each.files) for name, each in by_id(found).items()} == {"c0": False, "c1": True}
    project.write_clip("c0", 0)
    found = review(project)
    assert all(each.files and not each.notes for each in found.previews)
    assert "is gone" not in found.report.read_text()


def test_other_settings_are_not_shown_as_the_versions(project):
    project.add_clips(1)
    project.build()
    project.dataset["encoders"]["audio_latents"]["seconds"] = 0.5
    (preview,) = review(project).previews
    assert not preview.files
    assert "audio_latents are no longer this version's" in preview.notes[0]


def test_a_decoder_that_fails_costs_only_its_picture(project):
    project.dataset["encoders"]["audio_latents"] = {"encoder": f"{__name__}:BrokenDecoder"}
    project.add_clips(1)
    (preview,) = built(project).previews
    assert preview.notes == ["No mel spectrogram: RuntimeError: planted."]
    assert "clip_features" in kinds(preview)


def test_an_interruption_leaves_nothing_half_written(project, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    project.add_clips(1)
    project.build()
    monkeypatch.setattr(previews, "make_report", interrupt)
    with pytest.raises(KeyboardInterrupt):
        review(project)
    assert not list(project.output.rglob("*.mp4"))


def test_forgetting_a_version_takes_its_previews_and_spares_the_links(project):
    project.add_clips(1)
    before = built(project)
    project.write_captions([("c0", "edited")])
    after = built(project)
    split = project.plan().split
    with forgetting(split.store, [split.folder.find("v1")]) as plan:
        plan.apply()
    assert not before.folder.parent.exists()
    assert previews.Review.open(after.folder) == after
