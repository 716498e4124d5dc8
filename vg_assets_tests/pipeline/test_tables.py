"""Each stage stores its table, and the next one reads it."""

import pytest

from vg_assets.stages.probe.stage import ProbeStage
from vg_assets.stages.select.stage import SelectStage
from vg_assets_tests.project import Project


@pytest.fixture
def ran(monkeypatch):
    stages = []
    for stage in (ProbeStage, SelectStage):
        monkeypatch.setattr(
            stage, "run", lambda own, *given, run=stage.run: stages.append(own.asset) or run(own, *given)
        )
    return stages


def test_a_stage_runs_only_when_its_input_or_its_settings_change(project, ran, monkeypatch):
    monkeypatch.setattr("vg_assets.extract.index_worker.is_settled", lambda stamp: True)
    rows = project.add_clips(2)
    made = project.plan().tables.selected
    stored = project.plan().tables.selected
    assert ran == ["clip_index", "select"]
    assert stored.rows.equals(made.rows) and stored.columns == made.columns

    ran.clear()
    project.dataset["filter"] = "fps > 1"
    assert project.plan().tables.selected.good.all()
    project.write_captions(rows[1:])
    assert len(project.plan().tables.selected.rows) == 1
    assert ran == ["select", "clip_index", "select"]


def test_a_table_of_files_that_may_still_change_serves_only_its_run(project, ran, monkeypatch):
    monkeypatch.setattr("vg_assets.extract.index_worker.is_settled", lambda stamp: False)
    project.add_clips(1)
    for tables in (project.plan().tables, project.plan().tables):
        for asset in ("clip_index", "select", "clip_index"):
            tables.of(asset)
    assert ran == ["clip_index", "select", "clip_index"]


def test_a_stage_must_give_the_columns_that_it_declares(project):
    project.add_clips(1)
    table = project.plan().tables.source
    with pytest.raises(TypeError, match="line"):
        table.with_rows(table.rows.astype({"line": float}))


def test_indexing_needs_no_weights(tmp_path):
    project = Project(
        tmp_path, encoders={}, models=dict.fromkeys(("clip", "sync", "audio_vae"), "./absent"), duration=1
    )
    project.add_clips(2)
    project.write_clip("c1", 1, seconds=0.5)
    assert project.plan().tables.selected.rows["reason"].tolist() == ["", "too_short"]
