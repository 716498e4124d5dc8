"""Which column has which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vg_assets.captions.options import CaptionOptions, Role
from vg_assets.errors import VgAssetsError
from vg_assets.sources.credentials import quoted

_YOUTUBE_IDS = "youtubeid ytid"
_TIME_UNITS = ("", "s", "sec", "secs", "second", "seconds", "time", "times", "timesec", "timeseconds")

# Folded names, in ranks. A column of an earlier rank wins; two of one rank are a doubt.
_KNOWN: dict[Role, tuple[str, ...]] = {
    "file": (
        "file filename filepath path video videopath videofile videofilename audio audiopath audiofile "
        "audiofilename clippath mediapath fname",
        "image imagepath imagefile",
    ),
    "id": (f"id videoid clipid audioid clip clipname videoname vid {_YOUTUBE_IDS}", "key uid"),
    "caption": (
        "caption captions cap text texts prompt prompts sentence sentences",
        "description",
        "label",
    ),
    "split": ("split", "subset"),
    "start": (" ".join(f"start{unit}" for unit in _TIME_UNITS), "starttimecode"),
    "end": (" ".join(f"end{unit}" for unit in _TIME_UNITS), "endtimecode"),
}
_NUMBERED_CAPTION = re.compile(r"(caption|text|prompt|sentence)\d+")


@dataclass(frozen=True)
class Roles:
    """Column names. `name_start` is a second that is part of the clip's name, not a cut."""

    captions: tuple[str, ...]
    id: str | None = None
    file: str | None = None
    split: str | None = None
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    name_start: str | None = None

    @property
    def clip(self) -> str:
        """The column that names the media file."""
        return self.file or self.id or ""

    def used(self) -> set[str | None]:
        return {*self.captions, self.id, self.file, self.split, self.start, self.end}

    def __str__(self) -> str:
        named = {"id": self.id, "file": self.file, "caption": ", ".join(self.captions), "split": self.split}
        named |= {"start": self.start, "end": self.end, "duration": self.duration}
        named["start second in the name"] = self.name_start
        return "; ".join(f"{role}: {column}" for role, column in named.items() if column)


def fold(name: str) -> str:
    """`Video ID`, `video_id` and `videoId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_header(cells: Sequence[str], options: CaptionOptions) -> bool:
    """Whether these cells name a caption column and a clip column."""
    roles: tuple[Role, ...] = ("caption", "id", "file")
    caption, id_, file = (candidates(role, cells, options) for role in roles)
    return bool((caption or _wants_no_captions(options)) and (id_ or file))


def has_known_name(cells: Sequence[str]) -> bool:
    return any(candidates(role, cells, CaptionOptions()) for role in _KNOWN)


def is_youtube_id(column: str) -> bool:
    return fold(column) in _YOUTUBE_IDS.split()


def find_roles(columns: Sequence[str], options: CaptionOptions) -> Roles:
    """The roles that these columns' names give, or an error that lists them. `find_times` adds to them."""
    found = {role: candidates(role, columns, options) for role in _KNOWN}
    for role, name in options.columns.items():
        if name is not None and not found[role]:
            raise column_error(f"`columns` gives {name!r} as the {role} column, but there is none", columns)
    if found["file"] and len(found["id"]) > 1:  # the file is known, so any id will do
        found["id"] = [name for name in found["id"] if fold(name) == "id"][:1] or found["id"][:1]
    for role, names in found.items():
        numbered = role == "caption" and all(_NUMBERED_CAPTION.fullmatch(fold(name)) for name in names)
        if len(names) > 1 and not numbered:
            choice = " or ".join(map(repr, names))
            raise column_error(f"the {role} column could be {choice}", columns, f"{role}: {names[0]}")
    if not found["caption"] and not _wants_no_captions(options):
        raise column_error("no column is known to contain the captions", columns, "caption: NAME")
    if not found["id"] and not found["file"]:
        raise column_error("no column is known to name the clips", columns, "file: NAME")

    one: dict[str, str] = {role: names[0] for role, names in found.items() if names and role != "caption"}
    return Roles(captions=tuple(found["caption"]), **one)


def column_error(problem: str, columns: Sequence[str], example: str = "") -> VgAssetsError:
    shown = ", ".join(quoted(name, 60) for name in columns[:40])
    fix = f" Name it in the config, as in `columns: {{{example}}}`." if example else ""
    return VgAssetsError(f"{problem}. Columns found: {shown or 'none'}.{fix}")


def _wants_no_captions(options: CaptionOptions) -> bool:
    return options.columns.get("caption", "") is None


def candidates(role: Role, columns: Sequence[str], options: CaptionOptions) -> list[str]:
    """The columns that could have this role."""
    if role in options.columns:
        name = options.columns[role]
        if name is None:
            return []
        return [name] if name in columns else [column for column in columns if fold(column) == fold(name)]
    taken = {fold(name) for name in options.columns.values() if name}
    free = [(column, fold(column)) for column in columns if fold(column) not in taken]
    for rank, known in enumerate(_KNOWN[role]):
        numbered = role == "caption" and rank == 0
        if names := [
            column
            for column, folded in free
            if folded in known.split() or (numbered and _NUMBERED_CAPTION.fullmatch(folded))
        ]:
            return names
    if role == "caption" and "videoid" in map(fold, columns):  # WebVid
        return [column for column, folded in free if folded == "name"]
    return []
