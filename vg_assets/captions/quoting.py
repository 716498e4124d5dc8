"""Lines into cells, with `csv`. A line that breaks CSV's rules keeps its quote marks as text."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vg_assets.sources.suffixes import split_media_suffix


@dataclass(frozen=True)
class Dialect:
    """`padded` files have a blank after each delimiter. A delimiter of several characters has no quoting."""

    delimiter: str
    padded: bool = False

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if len(self.delimiter) > 1:
            return map(self.split_plainly, lines)
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.padded, strict=True)

    def split_plainly(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self.delimiter)
        return [cell.lstrip(" ") for cell in cells] if self.padded else cells

    def split(self, line: str) -> list[str]:
        try:
            return next(self.reader([line]))
        except csv.Error:
            return self.split_plainly(line)


def split_rows(
    lines: Iterator[str], number: int, dialect: Dialect, width: int, clip_column: int
) -> Iterator[tuple[int, list[str], str]]:
    """Each row's line number, from `number` on; its cells; and what is wrong with its quoting, if anything."""
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        fault = ""
        try:
            for cells in dialect.reader(feed()):
                if len(cells) > width and "".join(cells[width:]).strip():
                    break
                if len(taken) > 1 and (
                    len(cells) < width or _swallows_rows(taken, dialect, width, clip_column)
                ):
                    fault = (
                        f"a quote mark opens here and closes on line {number + len(taken) - 1}, across rows"
                    )
                    break
                yield number, cells, ""
                number += len(taken)
                taken.clear()
            else:
                return
            is_open = len(taken) > 1
        except csv.Error as error:
            is_open = len(taken) > 1 or "end of data" in str(error)
        if is_open and not fault and dialect.delimiter != "\t":  # between tabs, a quote mark is often text
            fault = "a quote mark opens here and does not close"
        yield number, dialect.split_plainly(taken[0]), fault
        number += 1
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def _swallows_rows(lines: list[str], dialect: Dialect, width: int, clip_column: int) -> bool:
    """Whether a later line of a quoted cell is a row like the first: a parser alone would lose it."""
    first, *later = map(dialect.split_plainly, lines)
    names = [cells[clip_column] for cells in later if len(cells) >= width]
    if len(first) < width or not names:
        return False
    if split_media_suffix(name := first[clip_column])[1]:
        return any(split_media_suffix(other)[1] for other in names)
    # A doubled quote mark shows a writer that follows the rules, and a blank after the comma shows prose.
    names = [
        cells[clip_column]
        for cells, line in zip(later, lines[1:], strict=True)
        if len(cells) >= width and cells[1][:1] != " " and '""' not in line and '""' not in lines[0]
    ]
    return any(
        len(other) == len(name) or any(map(str.isdigit, other)) == any(map(str.isdigit, name))
        for other in names
        if other and (" " not in other or " " in name)
    )
