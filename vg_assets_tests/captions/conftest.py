import io
import tarfile

import pytest

from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.read import read_captions


@pytest.fixture
def write(tmp_path):
    """Write `{name: text}` under tmp_path, and give the path of the first."""

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / next(iter(files)))

    return write


@pytest.fixture
def read(write):
    """The rows of a caption file with this text."""
    return lambda text, name="rows.csv", **options: read_captions(
        write({name: text}), CaptionOptions(**options)
    )


def tar_bytes(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()
