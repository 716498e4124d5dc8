import pytest

from vg_assets_tests.exports.sets import copy_of, video_project
from vg_assets_tests.sources.servers import bucket as proxied_bucket
from vg_assets_tests.stand_ins import write_pipeline

__all__ = ["proxied_bucket"]


@pytest.fixture
def bucket(proxied_bucket, monkeypatch):
    """Straight to moto, since the proxy passes no uploads."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxied_bucket.client.meta.endpoint_url)
    yield proxied_bucket
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="session")
def built_wan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wan")
    models = {"pipeline": str(write_pipeline(folder / "models", "wan"))}
    project = video_project(folder / "project", "wan", models, task="i2v")
    project.build()
    return project


@pytest.fixture
def wan(built_wan, tmp_path):
    """A built i2v set of `sets.SHAPES`, which the test may change."""
    return copy_of(built_wan, tmp_path / "project")
