"""What root's capabilities hide. `make test` runs this folder without them."""

import errno
import fcntl
import json
import os
import subprocess
import tempfile

import pytest
from tensordict import TensorDict

from vg_assets import ExtractedVGG


def may_write_anything():
    with tempfile.NamedTemporaryFile() as file:
        os.fchmod(file.fileno(), 0o444)
        return os.access(file.name, os.W_OK)


AS_A_USER = pytest.mark.skipif(may_write_anything(), reason="run under `setpriv --bounding-set=-all`")


@pytest.fixture
def built(project):
    project.add_clips(2)
    project.build()
    return project


@AS_A_USER
def test_tensordict_opens_a_tensor_larger_than_memory(built):
    file, meta = built.current() / "memmap/mean.memmap", built.current() / "memmap/meta.json"
    shapes = json.loads(meta.read_text())
    shapes["mean"]["shape"] = [2, 5, 1 << 35]
    meta.write_text(json.dumps(shapes))
    mode = file.stat().st_mode
    file.chmod(0o644)
    os.truncate(file, 40 << 35)  # 1.4 TB, of holes
    file.chmod(mode)
    try:
        assert TensorDict.load_memmap(built.current() / "memmap")["mean"][1, 4, -1] == 0
    finally:
        file.unlink()


@AS_A_USER
def test_status_and_verify_take_a_read_only_output(built, cli):
    subprocess.run(["chmod", "-R", "a=rX", built.output], check=True)
    try:
        assert "up to date" in cli(built, "status").out
        assert cli(built, "verify").code == 0
        built.add_clips(3)
        assert "1 to compute" in cli(built, "status").out
        assert cli(built, "build").code == 1
    finally:
        subprocess.run(["chmod", "-R", "u+w", built.output], check=True)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_reading_needs_no_file_locks(built, cli, monkeypatch, number):
    def unsupported(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert (
        len(
            ExtractedVGG(
                built.current() / "index.tsv", premade_mmap_dir=built.current() / "memmap", data_dim={}
            )
        )
        == 2
    )
    assert cli(built, "verify").code == 0
    assert "has no file locks" in cli(built, "gc").err
