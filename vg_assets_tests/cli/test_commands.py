import json

import pytest

from vg_assets_tests.project import flip_bit, toy


def test_build_prints_one_json_list(project, cli):
    project.write_captions([*project.add_clips(2), ("absent", "caption")])
    project.add_clips(1, "val")
    ran = cli(project, "build", "vgg", "--json")
    assert ran.code == 0
    train, val = json.loads(ran.out)
    assert train == {
        "dataset": "vgg",
        "split": "train",
        "version": project.version().name,
        "rows": 2,
        "rejected": 1,
        "path": str(project.version().path),
        "computed": {"text_latents": 3, "audio_latents": 2, "clip_features": 2, "sync_features": 2},
        "reused": {"text_latents": 0, "audio_latents": 0, "clip_features": 0, "sync_features": 0},
    }
    assert (set(val["computed"].values()), set(val["reused"].values())) == ({0}, {1})
    assert "2 of 2 clips" in ran.err
    assert "in train too: c0" in ran.err


def test_a_split_that_fails_gives_its_message_and_the_others_are_built(project, cli):
    project.write_captions([("absent", "caption")])
    project.add_clips(1, "val")
    ran = cli(project, "build")
    assert ran.code == 1
    assert "Error: vgg/train failed. None of the 1 rows matches a file" in ran.err
    assert "Traceback" not in ran.err
    assert project.current("val").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "vg"], "no dataset 'vg'. Did you mean 'vgg'?"),
        (["status", "--split", "trian"], "no split 'trian'. Did you mean 'train'?"),
        (["verify"], "vgg/train has no version 'current'"),
        (["restore", "vgg", "train", "../x"], "has no version '../x'"),
        (["status", "--config", "other.yaml"], "vg-assets init"),
        (["demo", "."], "would write over"),
        (["init", "media"], "exists already"),
    ],
)
def test_mistakes_get_a_message(project, cli, arguments, message):
    project.add_clips(1)
    ran = cli(project, *arguments)
    assert ran.code == 1
    assert message in ran.err


def test_a_missing_checkpoint_says_what_to_do(project, cli):
    project.add_clips(1)
    project.dataset |= {
        "encoders": {},
        "models": dict.fromkeys(("clip", "sync", "audio_vae"), "./absent.pth"),
    }
    ran = cli(project, "build")
    assert ran.code == 1
    assert "absent.pth does not exist. Correct its path under `models:`" in ran.err


def test_status_says_what_is_missing_and_why(project, cli):
    def status():
        (found,) = json.loads(cli(project, "status", "--json").out)
        return found["state"], {each["asset"]: each for each in found["features"]}

    rows = project.add_clips(6)
    state, features = status()
    assert (state, features["audio_latents"]["why"]) == ("not built", ["never built"])
    assert [features["audio_latents"][name] for name in ("to_compute", "bytes", "seconds")] == [
        6,
        6 * 160,
        None,
    ]
    assert not list(project.output.rglob("*.memmap"))

    project.build()
    assert status()[0] == "up to date"
    project.write_captions(rows[1:])
    assert "a build publishes a new version" in status()[0]

    project.write_clip("c1", 8)
    project.write_clip("new", 9)
    project.write_captions([("c0", "edited"), *rows[1:], ("new", "caption 1")])
    project.dataset["encoders"]["sync_features"] = toy("sync_features", gain=2.0)
    state, features = status()
    assert state == "outdated"
    assert {name: (each["to_compute"], each["why"]) for name, each in features.items()} == {
        "text_latents": (1, ["1 changed captions"]),
        "audio_latents": (2, ["1 new", "1 changed files"]),
        "clip_features": (2, ["1 new", "1 changed files"]),
        "sync_features": (7, ["gain: 1.0 -> 2.0"]),
    }
    assert features["sync_features"]["seconds"] > 0
    assert "7 to compute (1.01 kB, about 0:00:0" in cli(project, "status").out


def test_versions_diff_pin_restore_and_gc(project, cli):
    rows = project.add_clips(4)
    project.build()
    first = project.version()
    project.write_clip("c1", 8)
    project.write_clip("new", 9)
    project.write_captions([("c0", "edited"), *rows[1:3], ("new", "caption")])
    project.build()

    difference = json.loads(cli(project, "diff", "vgg", "train", "--json").out)
    assert (difference["old"], difference["added"], difference["removed"]) == (first.name, ["new"], ["c3"])
    assert difference["recomputed"]["text_latents"] == {"caption changed": ["c0"]}
    assert difference["recomputed"]["sync_features"] == {"file or cut changed": ["c1"]}
    assert "removed, 1: new" in cli(project, "diff", "vgg", "train", "v2", "v1").out

    assert cli(project, "pin", "vgg", "train", "1").out.strip() == str(first.path)
    assert "Packed vgg" not in cli(project, "gc").out
    listed = json.loads(cli(project, "versions", "--json").out)
    assert [(each["current"], each["pinned"]) for each in listed] == [(False, True), (True, False)]

    assert cli(project, "restore", "vgg", "train", first.name).code == 0
    assert project.table()["id"].tolist() == ["c0", "c1", "c2", "c3"]
    assert project.build() == {}
    cli(project, "unpin", "vgg", "train", "v1")
    assert f"Would pack vgg/train {first.name}" in cli(project, "gc", "--dry-run").out
    assert (first.path / "memmap").exists()
    cli(project, "gc")
    assert not (first.path / "memmap").exists()


def test_verify(project, cli):
    project.add_clips(2)
    project.build()
    ran = cli(project, "verify")
    assert ran.code == 0
    assert "sync_features  error 0.0e+00 in 2 rows" in ran.out
    flip_bit(project.current() / "memmap/mean.memmap", 81)
    ran = cli(project, "verify")
    assert ran.code == 1
    assert "audio_latents does not match its checksums at c1" in ran.out
