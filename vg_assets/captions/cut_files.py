"""Recognize a file that is already cut to its row's times, by its name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from vg_assets.sources.files import Folder
from vg_assets.sources.suffixes import split_media_suffix

_NUMBER = r"\d{1,9}(?:\.\d{1,6})?"
_START_AND_END = re.compile(rf"(.+)[_-]({_NUMBER})[_-]({_NUMBER})", re.DOTALL)
_START = re.compile(r"(.+)_(\d{5,9})", re.DOTALL)  # a shorter number counts the video's clips


class CutFiles:
    """The files of a folder whose names end in times: `abc_000030_000040`, `abc_30.0-40.0` or `abc_30000`."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def find(self, video: str, start: float, end: float) -> list[str]:
        """The stems of this cut of a video. The times may be milliseconds, and AudioSet puts a Y first."""
        stem = split_media_suffix(video.strip())[0]
        folder, _, name = stem.rpartition("/")
        for ends in ((end, end * 1000), (-1, -1)):
            for times in zip((start, round(start * 1000, 3)), ends, strict=True):
                for prefix in (name, f"Y{name}"):
                    found = self._stems.get((prefix, times[0], round(times[1], 6)), ())
                    if found := sorted({each for each in found if not folder or f"/{folder}/" in f"/{each}"}):
                        return found
        return []

    @cached_property
    def _stems(self) -> dict[tuple[str, float, float], list[str]]:
        stems = defaultdict(list)
        for stem, suffix in map(split_media_suffix, self._folder.names()):
            for key in _readings(stem.rpartition("/")[2]) if suffix else ():
                stems[key].append(stem)
        return stems


def is_named_for(location: str, start: float, end: float) -> bool:
    """Whether the file's own name ends in these two times."""
    stem = split_media_suffix(location.rpartition("/")[2])[0]
    times = ((start, end), (round(start * 1000, 3), round(end * 1000, 3)))
    return any(reading[1:] in times for reading in _readings(stem))


def _readings(stem: str) -> Iterator[tuple[str, float, float]]:
    """The video, start and end (or -1) that a name could stand for."""
    if found := _START_AND_END.fullmatch(stem):
        yield found[1], float(found[2]), float(found[3])
    if found := _START.fullmatch(stem):
        yield found[1], float(found[2]), -1
