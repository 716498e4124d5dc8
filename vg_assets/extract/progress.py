"""Says how far a long step has come."""

import logging
import math
import time
from datetime import timedelta

log = logging.getLogger(__name__)

EVERY_SECONDS = 10.0
SETTLED = 0.25
"""The time left is given once the rate has moved by less than this share from one line to the next."""


def duration_text(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    def __init__(self, label: str, total: int, unit: str) -> None:
        self._label, self._total, self._unit = label, total, unit
        self._started = self._said = time.monotonic()
        self._first: tuple[float, int] | None = None
        self._done, self._last_rate, self._has_settled = 0, math.nan, False
        log.info("%s: %s %s to go", label, f"{total:,}", unit)

    @property
    def is_steady(self) -> bool:
        """Whether enough is done for the rate to leave out start-up."""
        return self._first is not None and self._done >= 4 * self._first[1]

    @property
    def rate(self) -> float:
        since, before = self._first if self._first and self.is_steady else (self._started, 0)
        return (self._done - before) / max(time.monotonic() - since, 1e-6)

    @property
    def seconds_left(self) -> float:
        return (self._total - self._done) / self.rate

    def advance(self, count: int) -> None:
        now = time.monotonic()
        self._done += count
        self._first = self._first or (now, self._done)
        if now - self._said >= EVERY_SECONDS or self._done == self._total:
            self._said = now
            self._say()

    def _say(self) -> None:
        line, rate = f"{self._done:,} of {self._total:,} {self._unit}", self.rate
        if self.is_steady:
            self._has_settled |= math.isclose(rate, self._last_rate, rel_tol=SETTLED)
            self._last_rate = rate
        if self._has_settled or self._done == self._total:
            shown = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
            line += f", {shown} a second, {duration_text(self.seconds_left)} left"
        log.info("%s: %s", self._label, line)
