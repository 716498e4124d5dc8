import logging
from types import SimpleNamespace

from vg_assets.extract import progress


def test_no_time_is_estimated_until_the_rate_is_steady(monkeypatch, caplog):
    """Start-up takes 25 s and the warm-up 24 s. After that a clip takes 0.1 s."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    caplog.set_level(logging.INFO, progress.__name__)
    counter, estimates = progress.Progress("clips", 2000, "clips"), []
    for done, seconds in enumerate([25, 8, 8, 8, *[0.1] * 1996], 1):
        clock.now += seconds
        caplog.clear()
        counter.advance(1)
        if "left" in caplog.text and done < 2000:
            estimates.append(counter.seconds_left / ((2000 - done) * 0.1))
    assert len(estimates) > 10
    assert 1 <= min(estimates) <= max(estimates) < 2
