"""Each check fails when it should, and neither the run nor publishing alone then moves `current`."""

import re

import dagster as dg
import pytest

from vg_assets import build_definitions
from vg_assets.errors import VgAssetsError
from vg_assets.stages.publish import stage
from vg_assets_tests.defs.runs import failed_checks, materialize, materialized


@pytest.mark.parametrize(
    ("settings", "planted", "only", "check", "message"),
    [
        (
            {"data_dim": {"latent_dim": 20}},
            "",
            None,
            "clip_index.data_dim",
            "latent_dim is 20, but audio_latents has 4",
        ),
        ({"data_dim": {"clip_dimm": 12}}, "", None, "clip_index.data_dim", "Did you mean 'clip_dim'"),
        ({"data_dim": {"sync_dim": 768}}, "", ["sync_features"], "sync_features.data_dim", "sync_dim is 768"),
        ({"max_rejected": 0.1}, "", None, "clip_index.share_rejected", "25.0% .* 1 missing_file .*absent"),
        ({}, "Clip:nan", None, "clip_features.finite", "clip_features has values that are not finite at c2"),
        ({}, "Text:nan", None, "text_latents.finite", "text_latents has values that are not finite at c2"),
        ({}, "Audio:negative", None, "audio_latents.positive_std", "std that is not positive at c2"),
    ],
)
def test_a_blocking_check_fails(project, fault, settings, planted, only, check, message):
    project.add_clips(2)
    project.build()
    version = project.version().name
    project.write_captions([*project.add_clips(3), ("absent", "caption 0")])
    project.dataset |= settings
    fault(planted)

    result = materialize(project, only=only)
    assert not result.success
    assert re.search(message, failed_checks(result)[check])
    assert "training_set" not in materialized(result)
    with pytest.raises(VgAssetsError, match=message):
        project.encode().publish()
    assert project.version().name == version


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data_dim": {"latent_dim": 20}}, "latent_dim is 20, but audio_latents has 4. Set it to 4"),
        ({"max_rejected": 0.1}, "50.0% .* 1 unreadable .*c1.* Repair those rows .* or raise max_rejected"),
    ],
)
def test_the_runs_log_gives_the_cause_and_the_fix(project, settings, message):
    project.add_clips(2)
    (project.media / "c1.mp4").write_text("not a clip")
    project.dataset |= settings
    instance = dg.DagsterInstance.ephemeral()
    result = materialize(project, only=["captions", "clip_index"], instance=instance)
    lines = [entry.user_message for entry in instance.all_logs(result.run_id) if not entry.dagster_event]
    assert any(re.search(message, line) for line in lines)
    (failure,) = result.get_step_failure_events()
    assert re.search(message, failure.step_failure_data.error.message)


def test_an_encoder_that_breaks_its_own_contract_stores_nothing(project, fault):
    project.add_clips(1)
    fault("Clip:shape")
    with pytest.raises(VgAssetsError, match=r"\(1, 1, 12\).* contract says .*\(1, 2, 12\)"):
        project.build()
    assert not list(project.output.rglob("clip_features.memmap"))


def test_the_audit_check_fails(project, fault):
    project.compute["batch_size"] = 4
    project.add_clips(3)
    fault("Sync:shift")
    assert "sync_features fails the audit" in failed_checks(materialize(project))["training_set.audit"]
    assert not project.current().exists()


def test_publishing_refuses_tensors_of_another_length(project, monkeypatch):
    project.add_clips(2)
    project.build()
    version = project.version().name
    project.add_clips(3)
    build = project.encode()
    write = stage.write_block
    monkeypatch.setattr(stage, "write_block", lambda *arguments: write(*arguments)[:-1])
    with pytest.raises(VgAssetsError, match=r"text_latents has 2 rows, and index.tsv calls for 3"):
        build.publish()
    assert project.version().name == version


def test_the_checks_of_a_published_set_fail(project):
    project.write_captions([*project.add_clips(3), ("absent", "caption")])
    project.build()
    (project.current() / "memmap/std.memmap").unlink()
    project.dataset["max_rejected"] = 0.1
    definitions = build_definitions(project.save())
    keys = [
        dg.AssetCheckKey(dg.AssetKey(["vgg", "training_set"]), name)
        for name in ("one_length", "share_rejected")
    ]
    job = dg.define_asset_job("checks", dg.AssetSelection.checks(*keys))
    checking = dg.Definitions.merge(definitions, dg.Definitions(jobs=[job])).resolve_job_def("checks")
    failed = failed_checks(
        checking.execute_in_process(tags={"dagster/partition": "train"}, raise_on_error=False)
    )
    assert "std.memmap is missing" in failed["training_set.one_length"]
    assert "25.0%" in failed["training_set.share_rejected"]


def test_twins_and_clips_in_two_splits_warn_and_block_nothing(project):
    project.add_clips(2)
    project.write_clip("twin", 1)
    project.write_clip("c5", 5)
    project.write_captions([("twin", "a"), ("c1", "b"), ("c5", "c"), ("c5", "d")], "val")
    assert failed_checks(materialize(project, only=["captions", "clip_index"])) == {
        "clip_index.split_overlap": "The clips of 1 ids are in val too: c1."
    }
    result = materialize(project, "val")
    assert result.success
    assert failed_checks(result) == {
        "clip_index.duplicate_content": "2 ids share their content with another: twin = c1.",
        "clip_index.split_overlap": "The clips of 2 ids are in train too: twin, c1.",
    }
