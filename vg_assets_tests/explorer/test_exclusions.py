import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vg_assets.errors import VgAssetsError
from vg_assets.explorer.exclusions import exclude, include
from vg_assets.stages.select.stage import excluded_ids
from vg_assets_tests.project import Project


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("exclusions"))
    project.add_clips(1)
    return project.plan().split


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    row_id=st.text(' \t\n",#é\u2028ab', min_size=1, max_size=6).filter(lambda text: text.strip()),
    before=st.sampled_from(["", "x\n", "\ufeffx\r\ny\r\n", '"x\ty"\ta caption\n\n']),
)
def test_undo_gives_back_the_file(split, row_id, before):
    split.exclude_file.write_bytes(before.encode())
    others = excluded_ids(split)
    for _ in range(2):
        exclude(split, row_id)
    assert excluded_ids(split) >= others | {row_id}
    include(split, row_id)
    assert split.exclude_file.read_bytes() == before.encode()


def test_a_users_own_lines_are_understood_and_their_file_stays_theirs(split, tmp_path):
    (own := tmp_path / "own.txt").write_text("c0\ta line of index.tsv\n  c0 \nc00")
    own.chmod(0o640)
    split.exclude_file.unlink(missing_ok=True)
    split.exclude_file.symlink_to(own)
    exclude(split, "c1")
    include(split, "c0")
    assert (own.read_text(), own.stat().st_mode & 0o777) == ("c00\nc1\n", 0o640)
    split.exclude_file.unlink()


def test_a_file_that_cannot_be_read_is_left_alone(split):
    split.exclude_file.write_text("c0\n", encoding="utf-16")
    with pytest.raises(VgAssetsError, match="Save it as UTF-8"):
        exclude(split, "c1")
    assert split.exclude_file.read_text(encoding="utf-16") == "c0\n"


def test_the_next_build_leaves_the_row_out(project):
    project.add_clips(2)
    exclude(project.plan().split, "c1")
    project.build()
    assert project.rejected() == {"c1": "excluded"}
