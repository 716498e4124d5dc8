"""Find the captions that lie with the media."""

from vg_assets.captions.sidecars import find_sidecars
from vg_assets.captions.text_files import find_pair
from vg_assets.errors import VgAssetsError
from vg_assets.sources.files import Folder
from vg_assets.sources.locations import redact
from vg_assets.sources.suffixes import split_media_suffix

TABLES = tuple(
    f"{stem}.{suffix}"
    for stem in ("metadata", "captions")
    for suffix in ("csv", "tsv", "json", "jsonl", "parquet")
)


def find_captions(media: str) -> str | None:
    """The location to give `read_captions`: a metadata file, CogVideo's lists, or a folder of sidecars or shards."""
    folder = Folder(media)
    tables = folder.present(TABLES)
    if len(tables) > 1:
        raise VgAssetsError(f"{redact(media)} contains {' and '.join(tables)}. Name the one to read.")
    if tables:
        return folder.locate(tables[0])
    if pair := find_pair(folder):
        return folder.locate(pair[0])
    clips = {stem for stem, suffix in map(split_media_suffix, folder.names()) if suffix}
    described = (split_media_suffix(name)[0] for name in find_sidecars(folder).values())
    return None if clips.isdisjoint(described) else media
