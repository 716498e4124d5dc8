"""What a run's launchpad changes reaches that run's build."""

import pytest

from vg_assets_tests.defs.runs import materialize


def test_a_run_takes_another_precision_and_keeps_the_other_settings(project, fault):
    project.compute["batch_size"] = 1
    project.add_clips(2)
    fault("Text:shift")  # harmless only in batches of one
    assert materialize(project, vg_gpu={"precision": "float32"}).success
    assert {entry.precision for entry in project.version().manifest.features} == {"float32"}


def test_a_run_takes_other_weights(project):
    project.add_clips(1)
    for name, gain in (("configured", "1"), ("launched", "2")):
        (project.folder / name).write_text(gain)
    project.dataset["encoders"]["clip_features"]["weights"] = "./configured"
    project.build()
    before = project.tensors()["clip_features"]
    sources = {"vgg.encoders.clip_features": str(project.folder / "launched")}
    assert materialize(project, vg_models={"sources": sources}).success
    assert (project.tensors()["clip_features"] == 2 * before).all()


def test_a_run_takes_another_output_folder(project):
    project.add_clips(1)
    assert materialize(project, vg_store={"output": "trial"}).success
    assert (project.folder / "trial/vgg/train/current/index.tsv").exists()
    assert not project.current().exists()


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"vg_gpu": {"precision": "fp16"}}, "vg_gpu: precision: Input should be 'default' or 'float32'"),
        ({"vg_models": {"sources": {"vgg.clips": "/x"}}}, "Did you mean 'vgg.clip'?"),
    ],
)
def test_a_mistake_in_the_launchpad_is_named(project, resources, message):
    project.add_clips(1)
    (failure,) = materialize(project, **resources).get_step_failure_events()
    assert message in failure.step_failure_data.user_failure_data.description
