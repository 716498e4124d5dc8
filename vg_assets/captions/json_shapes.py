"""Where the records are in a JSON document: in a list, under each video's name, or inside other records."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.roles import candidates, is_header
from vg_assets.errors import VgAssetsError
from vg_assets.sources.credentials import quoted
from vg_assets.sources.suffixes import split_media_suffix

_SPLITS = {"train", "training", "val", "valid", "validation", "validate", "dev", "test", "testing", "eval"}
_SAMPLED_RECORDS = 100


def find_records(document: Any, options: CaptionOptions) -> Iterable[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or (
        is_header(list(document), options) and not _is_keyed(document, options)
    ):
        return [document]
    lists = [value for value in document.values() if _is_records(value)]
    if len(lists) == 1 and (_names_clip(lists[0][0], options) or not _is_keyed(document, options)):
        return lists[0]
    wrapped = [value for value in document.values() if isinstance(value, dict) and _is_keyed(value, options)]
    if len(wrapped) == 1 and not _has_caption(wrapped[0], options):  # {"version": ..., "database": {...}}
        return _keyed(wrapped[0], options)
    if _is_keyed(document, options):
        return _keyed(document, options)
    keys = ", ".join(quoted(key, 60) for key in islice(document, 10))
    raise VgAssetsError(
        'expected one list of records such as {"file": ..., "caption": ...}, or captions under the names of '
        f"their files, but found an object with the keys {keys or '(none)'}."
    )


def flatten(records: Iterable[tuple[int, Any]], options: CaptionOptions) -> Iterator[tuple[int, Any]]:
    """`{"video": "a", "clips": [{"text": "x"}, {"text": "y"}]}` gives two records, with one number."""
    records = iter(records)
    head = list(islice(records, _SAMPLED_RECORDS))
    field = next(filter(None, (_nested_field(record, options) for _, record in head)), None)
    if not field:
        return chain(head, records)
    return (
        (number, part) for number, record in chain(head, records) for part in _parts(record, field, options)
    )


def join_msrvtt(document: dict[str, Any]) -> Iterator[Any]:
    """Each sentence with its video's fields, then the videos that have no sentence."""
    try:
        videos = {video["video_id"]: video for video in document["videos"]}
        described = {sentence["video_id"] for sentence in document["sentences"]}
    except (KeyError, TypeError):
        raise VgAssetsError("each item of `videos` and `sentences` needs a `video_id`.") from None
    for video in videos.values():
        if "id" in video:  # a running number, not the file's name
            video["video_number"] = video.pop("id")
    for sentence in document["sentences"]:
        yield videos.get(sentence["video_id"], {}) | sentence
    yield from (video for video_id, video in videos.items() if video_id not in described)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _has_caption(record: dict[str, Any], options: CaptionOptions) -> bool:
    return bool(candidates("caption", list(record), options) or _nested_field(record, options))


def _names_clip(record: dict[str, Any], options: CaptionOptions) -> bool:
    return bool(candidates("file", list(record), options) or candidates("id", list(record), options))


def _nested_field(record: Any, options: CaptionOptions) -> str | None:
    """The field whose records have the captions. A record's own caption comes first."""
    if not isinstance(record, dict):
        return None
    fields = [name for name, value in record.items() if _is_records(value)]
    fields = [name for name in fields if candidates("caption", list(record[name][0]), options)]
    if len(fields) != 1 or set(candidates("caption", list(record), options)) - set(fields):
        return None
    return fields[0]


def _parts(record: Any, field: str, options: CaptionOptions) -> Iterator[Any]:
    if not isinstance(record, dict) or not isinstance(record.get(field), list):
        yield record
        return
    outer = {name: value for name, value in record.items() if name != field}
    if "duration" in outer:  # the whole video's, and not a cut's
        outer["video_duration"] = outer.pop("duration")
    for inner in record[field] or [{}]:
        yield outer | _without_id(inner) if isinstance(inner, dict) else inner


def _without_id(record: dict[str, Any]) -> dict[str, Any]:
    """Inside a video, an id numbers a caption or a cut, and names no file."""
    return {f"item_{name}" if name in ("id", "clip_id") else name: value for name, value in record.items()}


def _is_keyed(document: dict[str, Any], options: CaptionOptions) -> bool:
    """Whether most values are a clip's captions. Single words under plain words are settings."""
    head = list(islice(document.items(), _SAMPLED_RECORDS))
    if is_header([key for key, _ in head], options) and not any(
        split_media_suffix(key)[1] for key, _ in head
    ):
        return False
    values = [value[0] if isinstance(value, list) and value else value for _, value in head]
    values = [value for value in values if value]
    if sum(isinstance(value, dict) and _has_caption(value, options) for value in values) > len(values) / 2:
        return True
    texts = [value for value in values if type(value) is str]
    is_prose = any(not text.isascii() or " " in text for text in texts)
    is_names = any(not key.isalpha() for key, _ in head)
    return len(texts) > len(values) / 2 and (is_prose or is_names)


def _keyed(document: dict[str, Any], options: CaptionOptions) -> Iterator[Any]:
    is_by_split = {key.lower() for key in document} <= _SPLITS
    names_clip: dict[tuple[str, ...], tuple[bool, bool]] = {}
    for key, value in document.items():
        if is_by_split and (_is_records(value) or isinstance(value, dict)):
            for record in find_records(value, options):
                yield {"split": key} | record if isinstance(record, dict) else record
            continue
        if _is_records(value):
            records = [_without_id(item) if isinstance(item, dict) else item for item in value]
        else:
            records = [value if isinstance(value, dict) else {"caption": value} if value else {}]
        for record in records:
            if not isinstance(record, dict):
                yield record
                continue
            if (fields := tuple(record)) not in names_clip:
                names_clip[fields] = bool(candidates("file", fields, options)), _names_clip(record, options)
            has_file, has_name = names_clip[fields]
            is_file = not has_name or (not has_file and split_media_suffix(key)[1])
            yield {"file" if is_file else "key": key} | record
