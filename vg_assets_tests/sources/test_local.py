import os
import subprocess
import sys
import time

import pytest

from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources.files import Folder, listing_stamp, open_local, stamp
from vg_assets.sources.local import is_settled


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"one")
    return path


def test_a_replaced_file_of_the_same_size_and_date_has_another_stamp(clip):
    before, times = stamp(str(clip)), clip.stat()
    while clip.stat().st_ctime_ns == times.st_ctime_ns:
        clip.write_bytes(b"two")
    os.utime(clip, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert stamp(str(clip)) != before


def test_a_missing_file_has_no_stamp(tmp_path):
    with pytest.raises(VgAssetsError, match=r"gone\.mp4: No such file"):
        stamp(str(tmp_path / "gone.mp4"))


@pytest.mark.parametrize("modified_offset_seconds", [0, -1000, 1000])
def test_a_file_settles_whatever_its_date_says(clip, monkeypatch, modified_offset_seconds):
    now = time.time_ns()
    os.utime(clip, ns=(now, now + modified_offset_seconds * 10**9))
    monkeypatch.setattr(time, "time_ns", lambda: now + 10**9)
    assert not is_settled(stamp(str(clip)))
    monkeypatch.setattr(time, "time_ns", lambda: now + 60 * 10**9)
    assert is_settled(stamp(str(clip)))


def grow_and_fail(path):
    path.write_bytes(b"longer")
    raise Rejection(Reason.TRUNCATED, "ends early")


def fail(path):
    raise Rejection(Reason.TRUNCATED, "ends early")


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (lambda path: path.write_bytes(b"longer"), Reason.READ_ERROR),
        (lambda path: path.unlink(), Reason.MISSING_FILE),
        (lambda path: path.parent.read_bytes(), Reason.READ_ERROR),
        (grow_and_fail, Reason.READ_ERROR),
        (fail, Reason.TRUNCATED),
    ],
)
def test_trouble_while_reading(clip, tmp_path, block, reason):
    with pytest.raises(Rejection) as caught, open_local(str(clip), stamp(str(clip)), tmp_path) as path:
        block(path)
    assert caught.value.reason == reason


def test_a_file_changed_since_its_stamp_is_not_opened(clip, tmp_path):
    before = stamp(str(clip))
    clip.write_bytes(b"longer")
    with pytest.raises(Rejection, match="changed"), open_local(str(clip), before, tmp_path):
        pytest.fail("opened")


def test_listing_follows_links_once_and_skips_hidden_files(clip, tmp_path):
    (tmp_path / "._a.mp4").touch()
    (tmp_path / ".store").mkdir()
    (tmp_path / ".store/b.mp4").touch()
    (tmp_path / "linked").symlink_to(".store")
    (tmp_path / "circle").symlink_to(".")
    assert sorted(Folder(str(tmp_path)).names()) == ["a.mp4", "linked/b.mp4"]


def test_cross_linked_folders_are_listed_once_under_their_real_names(tmp_path):
    for one in range(7):
        (tmp_path / f"d{one}").mkdir()
        (tmp_path / f"d{one}/{one}.mp4").touch()
        for other in range(7):
            (tmp_path / f"d{one}/a{other}").symlink_to(f"../d{other}")
    listing = Folder(str(tmp_path)).listing()
    assert sorted(listing.names) == [f"d{one}/{one}.mp4" for one in range(7)]
    assert listing.real_name("d1/a4/a2/2.mp4") == "d2/2.mp4"


@pytest.mark.parametrize(
    ("change", "is_noticed"),
    [
        (lambda clip: clip.write_bytes(b"longer"), True),
        (lambda clip: clip.rename(clip.with_name("b.mp4")), True),
        (lambda clip: clip.with_name("b.wav").touch(), True),
        (lambda clip: clip.with_name("b.mp4.part").touch(), False),
    ],
)
def test_listing_stamp(clip, tmp_path, change, is_noticed):
    before = listing_stamp(str(tmp_path))
    change(clip)
    assert (listing_stamp(str(tmp_path)) != before) is is_noticed


def test_imports_are_light():
    code = (
        "import sys, vg_assets.sources.files, vg_assets.captions.options;"
        "print({'pandas', 'fsspec', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
