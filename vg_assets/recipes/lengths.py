"""Chooses the lengths of rows for clips that are shorter than a recipe's default."""

import math

FEWEST_FRAMES = 9
MOST_BUCKETS = 4
LEAST_GAIN = 0.05
"""Another bucket must add this share of the clips' frames."""


def frame_counts(available: list[int], most: int, step: int) -> list[int]:
    """A few counts of `step` k + 1 frames, longest first, that leave out no clip and few of its frames."""
    longest = [most if count >= most else (count - 1) // step * step + 1 for count in available]
    if not (longest := [count for count in longest if count >= min(FEWEST_FRAMES, most)]):
        return [most]

    def used(counts: set[int]) -> int:
        return sum(max(count for count in counts if count <= own) for own in longest)

    chosen = {min(longest), most} & set(longest)
    while len(chosen) < MOST_BUCKETS:
        best = max(sorted(set(longest)), key=lambda count: used(chosen | {count}))
        if used(chosen | {best}) - used(chosen) < LEAST_GAIN * sum(longest):
            break
        chosen.add(best)
    return sorted(chosen, reverse=True)


def one_duration(seconds: list[float], most: float, spare_share: float) -> float:
    """The longest whole number of seconds that all but `spare_share` of the clips have, up to `most`.

    A few very short clips must not cut every row short: then it is the length that uses the most seconds.
    """
    counts = {
        each: sum(own >= each for own in seconds) for each in (most, *range(math.ceil(most) - 1, 0, -1))
    }
    fullest = max(counts, key=lambda each: each * counts[each])
    for each, count in counts.items():
        if count >= (1 - spare_share) * len(seconds):
            return each if 2 * each * count >= fullest * counts[fullest] else fullest
    return fullest
