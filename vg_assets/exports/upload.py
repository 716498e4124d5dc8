"""Writes an export to an object store, which has no rename: the file that lists the others goes last."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vg_assets.errors import VgAssetsError
from vg_assets.exports.contents import CONTENTS, Contents, Written, require_ours
from vg_assets.exports.format import File, Format
from vg_assets.extract.progress import Progress
from vg_assets.sources import remote
from vg_assets.sources.locations import join

THREADS = 4
"""Each keeps one file on the local disk while it is sent."""
UNFINISHED = Written("", 0, 0, False, ())


def upload(format_: Format, contents: Contents, scratch: Path) -> int:
    """Fill `contents.files`. Returns how many files were sent."""
    try:
        return _upload(format_, contents, scratch)
    except OSError as error:
        raise VgAssetsError(f"Cannot export to {format_.target}: {error.strerror}.") from None


def _upload(format_: Format, contents: Contents, scratch: Path) -> int:
    url, note = format_.target, scratch / CONTENTS
    sizes, earlier = remote.sizes(url), Contents(contents.export, "")
    if sizes:
        found = Contents.parse(remote.read(join(url, CONTENTS))) if CONTENTS in sizes else None
        earlier = require_ours(found, contents, url)
    files = list(format_.files(earlier.groups))

    def is_there(file: File) -> bool:
        """An object is whole or absent, so one that has its key in its name needs no finished list."""
        if (written := earlier.files.get(file.name)) == UNFINISHED:
            return file.name in sizes and file.key in file.name
        return written is not None and (written.key, written.size) == (file.key, sizes.get(file.name))

    def send(file: File) -> None:
        file.write(path := scratch / file.key)
        remote.upload(path, join(url, file.name))
        sizes[file.name] = path.stat().st_size
        path.unlink()

    def save(state: Contents) -> None:
        note.write_bytes(state.to_bytes())
        remote.upload(note, join(url, CONTENTS))

    if missing := [file for file in files if not is_there(file)]:
        # If this run dies, the next one knows which objects are its own.
        earlier.files |= {file.name: UNFINISHED for file in missing}
        save(earlier)
        progress = Progress(contents.export, len(missing), "files")
        with ThreadPoolExecutor(THREADS) as threads:
            for phase in (
                [each for each in missing if each.members],
                [each for each in missing if not each.members],
            ):
                for _ in threads.map(send, phase):
                    progress.advance(1)
    contents.files = {
        file.name: Written(file.key, sizes[file.name], 0, False, file.members) for file in files
    }
    for name in (earlier.files.keys() - contents.files.keys()) & sizes.keys():
        remote.delete(join(url, name))
    if contents != earlier:
        save(contents)
    return len(missing)
