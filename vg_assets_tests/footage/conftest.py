import pytest

from vg_assets.footage import endpoint_captioner
from vg_assets_tests.footage.server import endpoint
from vg_assets_tests.project import Project


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(endpoint_captioner, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.delenv("VG_ASSETS_CAPTIONER_KEY", raising=False)
    with endpoint() as started:
        yield started


@pytest.fixture
def raw(tmp_path):
    """A `wan` dataset of uncaptioned files, in rows of 17 frames at 16 fps. Its tables need no weights."""
    project = Project(tmp_path / "raw")
    shape = {"frames": 17, "height": 32, "width": 64}
    project.dataset = {"recipe": "wan", "media": "media", "default_caption": "a video", **shape}
    project.rows = lambda split="train": project.plan(split).tables.selected.rows
    return project
