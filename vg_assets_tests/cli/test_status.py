import json

import numpy as np

from vg_assets.media.write import write_video
from vg_assets_tests.project import Project


def status(cli, project):
    (found,) = json.loads(cli(project, "status", "--json").out)
    return found["state"], {each["reason"]: (each["ids"], each["tried_again"]) for each in found["rejected"]}


def test_rejected_rows_are_known_before_any_download(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    project = Project(tmp_path, encoders={}, duration=1, max_rejected=0.9)
    project.write_clip("mute", 1, sound=False)
    project.write_captions([*project.add_clips(1), ("mute", "x"), ("a", "x"), ("b", "x")])
    state, rejected = status(cli, project)
    assert "a build downloads it and computes up to 1 rows" in state
    assert rejected == {"missing_file": (["a", "b"], False), "no_audio": (["mute"], False)}
    assert "no_audio       1 rejected: mute (mute: the clip has no sound)" in cli(project, "status").out

    project.dataset["max_rejected"] = 0.1
    assert "cannot be published. 75.0% of the rows are rejected" in status(cli, project)[0]


def test_failures_of_decoding_are_remembered(tmp_path, cli, tiny_models):
    project = Project(tmp_path, encoders={}, models=tiny_models, duration=1)
    write_video(
        project.media / "hush.mp4", np.zeros((30, 32, 48, 3), np.uint8), 25, np.zeros(20000, "f4"), 16000
    )
    project.write_captions([*project.add_clips(2), ("hush", "x")])
    assert status(cli, project) == ("not built", {})
    project.build()
    assert status(cli, project) == ("up to date", {"silent_audio": (["hush"], False)})


def test_a_failure_that_may_pass_stops_nothing(project, cli):
    project.add_clips(1)
    build = project.plan()
    entry = build.tables.selected.rows.assign(
        key=lambda rows: rows["clip_key"], reason="timeout", detail="slow"
    )
    build.features.get("audio_latents").stored.failures.append(entry[["key", "reason", "detail"]])
    assert status(cli, project) == ("not built", {"timeout": (["c0"], True)})


def test_rejected_rows_are_known_before_videos_are_cut(project, cli):
    project.dataset |= {"crop_bars": True, "filter": "id != 'b'"}
    project.write_captions([*project.add_clips(1), ("a", "x"), ("b", "x")])
    state, rejected = status(cli, project)
    assert state.startswith("a build has 1 ")
    assert rejected == {"missing_file": (["a"], False), "filtered": (["b"], False)}
