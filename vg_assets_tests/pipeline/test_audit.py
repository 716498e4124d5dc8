import logging

import numpy as np
import pytest

from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.verify import verify
from vg_assets.stages.audit import early
from vg_assets.stages.audit import stage as audit
from vg_assets.stages.audit.stage import AuditFailed
from vg_assets.stages.publish import stage as publish
from vg_assets.store.disk import write_json
from vg_assets_tests.project import Project, assert_same_set, flip_bit, overwrite


@pytest.fixture
def clean(tmp_path):
    (project := Project(tmp_path / "clean")).add_clips(4)
    project.build()
    return project


@pytest.fixture
def built(project):
    project.add_clips(4)
    project.build()
    return project


def verified(project):
    build = project.plan()
    return verify(project.version(), build.tables, build.features)


def test_a_sound_version_passes_and_reports_each_feature(built):
    verdict = verified(built)
    assert (verdict.faults, verdict.outdated) == ([], [])
    for results in (verdict.audit, built.version().manifest.audit):
        assert list(results) == ["text_latents", "audio_latents", "clip_features", "sync_features"]
        assert all(result.rows >= 3 and result.error < 1e-6 for result in results.values())


def test_verify_names_two_swapped_rows_and_the_next_build_repairs_them(built, clean):
    rows = built.tensors()["clip_features"]
    overwrite(built.current() / "memmap/clip_features.memmap", 0, rows[[0, 3, 2, 1]].tobytes())
    assert verified(built).faults == ["clip_features does not match its checksums at c1, c3."]
    assert built.build() == {"clip_features": 2}
    assert_same_set(built, clean)


def test_verify_names_a_flipped_byte(built, clean):
    file = built.current() / "memmap/std.memmap"
    flip_bit(file, 2 * 80)
    assert verified(built).faults == ["audio_latents does not match its checksums at c2."]
    assert built.build() == {"audio_latents": 1}
    assert_same_set(built, clean)


def test_verify_names_captions_shifted_in_the_index(built, clean):
    index = built.table()
    index.loc[1:, "label"] = np.roll(index["label"][1:], 1)
    index.to_csv(built.current() / "index.tsv", sep="\t", index=False)
    assert verified(built).faults == [
        "index.tsv does not match its checksum.",
        "text_latents has another row's features at c1, c2, c3.",
    ]
    assert built.build() == {}
    assert_same_set(built, clean)


def test_verify_names_stale_rows(built):
    built.write_clip("c2", 9)
    verdict = verified(built)
    assert verdict.faults == []
    assert verdict.outdated == ["The caption or the file has changed, or is gone, at c2."]


@pytest.mark.parametrize(("encoder", "asset"), [("Text", "text_latents"), ("Clip", "clip_features")])
def test_an_encoder_that_shifts_rows_fails_the_audit_before_current_moves(
    project, clean, fault, encoder, asset
):
    project.compute["batch_size"] = 8
    project.add_clips(1)
    project.build()
    version = project.version().name
    project.add_clips(4)
    fault(f"{encoder}:shift")
    with pytest.raises(AuditFailed, match=f"{asset} fails the audit at c1, c2, c3"):
        project.build()
    assert project.version().name == version

    fault("")
    assert project.build() == {asset: 3}
    assert_same_set(project, clean)


def test_a_publisher_that_shifts_captions_fails_the_audit(project, monkeypatch):
    def shifted(table, write=publish.tsv_bytes):
        return write(table.assign(label=np.roll(table["label"], 1)) if "label" in table else table)

    monkeypatch.setattr(publish, "tsv_bytes", shifted)
    project.add_clips(3)
    with pytest.raises(AuditFailed, match="text_latents fails the audit at c0, c1, c2"):
        project.build()
    assert not project.current().exists()


@pytest.mark.parametrize("kind", ["overflow", "rounding"])
def test_an_encoder_that_goes_wrong_in_reduced_precision_starts_again_in_float32(
    project, clean, fault, caplog, kind
):
    project.add_clips(4)
    fault(f"Sync:{kind}")
    project.build()

    assert_same_set(project, clean)
    manifest = project.version().manifest
    assert [entry.precision for entry in manifest.features] == ["default"] * 4
    for said in (caplog.text, *manifest.notes):
        assert "sync_features in reduced precision" in said and " at c" in said and "next path down" in said
    assert project.build() == {}


def test_a_store_that_an_earlier_release_moved_to_float32_keeps_its_rows(project):
    project.add_clips(2)
    folder = project.plan().features.get("sync_features").stored.folder
    project.compute["precision"] = "float32"
    project.build()
    write_json(folder / "float32.json", {"why": "it overflows"})
    del project.compute["precision"]
    assert "sync_features" not in project.build()
    assert project.version().manifest.entry("sync_features").precision == "float32"


def test_a_packed_version_outlives_a_step_down(built, fault, cli):
    first, rows = built.version().name, built.tensors()["sync_features"]
    built.add_clips(3, first=1)
    built.build()
    assert cli(built, "gc").code == 0
    assert built.plan().split.folder.find(first).state == "packed"
    built.add_clips(5)
    fault("Sync:rounding")
    assert built.build()["sync_features"] == 1 + 5
    assert built.build() == {}
    assert cli(built, "gc").code == 0
    assert cli(built, "restore", "vgg", "train", first).code == 0
    np.testing.assert_array_equal(built.tensors()["sync_features"], rows)


def test_verify_finds_rounding_that_the_first_sample_missed(built, fault, monkeypatch):
    built.write_clip("c3", 9)
    fault("Sync:rounding")
    with monkeypatch.context() as patch:
        patch.setattr(audit, "audit_tasks", lambda *_: [])
        built.build()
    fault("Sync:rounding")
    (found,) = verified(built).faults
    assert "sync_features in reduced precision" in found and "at c3" in found
    assert built.build() == {"sync_features": 4}


def test_a_long_build_audits_its_first_rows(project, fault, monkeypatch, caplog):
    monkeypatch.setattr(early, "LONG_BUILD_SECONDS", 0)
    monkeypatch.setattr("vg_assets.extract.backlog.LARGEST_TASK", 2)
    caplog.set_level(logging.INFO, "vg_assets")
    project.compute["batch_size"] = 2
    project.add_clips(24)
    fault("Clip:shift")
    build = project.plan()
    with pytest.raises(VgAssetsError, match="clip_features fails the audit"):
        build.encode(build.split.dataset.media_assets)
    assert build.tally.computed["clip_features"] < 24
    assert "audio_latents: the first rows pass the audit" in caplog.text
