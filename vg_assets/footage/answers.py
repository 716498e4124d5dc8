"""What the stages ask of a stored scan. None of it opens the video."""

import json
from pathlib import Path
from typing import Any

from vg_assets.footage.bars import find_bars
from vg_assets.footage.samples import between, read_samples, shots
from vg_assets.footage.scores import score


def answer(file: Path, question: str, spans: list[tuple[float, float]]) -> list[dict[str, Any]]:
    """For each span: its scores, or its `parts` as JSON, each a start, an end and the bars between them.

    The parts are its shots, or for the question `bars` the whole span.
    """
    samples = read_samples(file)
    of_file = find_bars(samples)
    if question == "scores":
        return [score(samples, *span, of_file)._asdict() for span in spans]
    answers = []
    for span in spans:
        parts = shots(samples, *span) if question == "shots" else [span]
        answers.append(
            {"parts": json.dumps([[*part, find_bars(between(samples, *part), of_file)] for part in parts])}
        )
    return answers
