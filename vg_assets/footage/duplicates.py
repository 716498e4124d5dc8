"""Finds the rows that show the same footage, in time that grows in step with their number.

A signature is a row's picture in CELLS x CELLS cells at each of a few MOMENTS, and its mean colour. Two rows must
agree in what stays and in what changes, so different moments from one fixed camera are not duplicates.
"""

import numpy as np

CELLS, MOMENTS = 12, 4
SIGNATURE = np.dtype(("<f2", MOMENTS * CELLS**2 + 2))
"""Whole levels would be too coarse: leaves in the wind change a cell by less than one."""

_TABLES, _NEIGHBOURS = 32, 4
_HASH_WORDS = _TABLES // 2  # of 64 bits; a table is sorted by 32 of them
_MOST_DIFFERING_BITS = 0.25 * 64 * _HASH_WORDS
_NOISE = 0.15  # in levels out of 255: what compression leaves in a cell
_AT_ONCE = 8192


def find_duplicates(signatures: np.ndarray) -> np.ndarray:
    """For each of these SIGNATUREs, the number of the first of its group, which may be its own."""
    hashes = np.concatenate([_hash(part) for part in _parts(signatures)])
    first = np.arange(len(signatures))
    for table in hashes.view(np.uint32).T:
        order = np.argsort(table, kind="stable")
        ordered = hashes[order]
        for step in range(1, _NEIGHBOURS + 1):
            is_near = np.bitwise_count(ordered[step:] ^ ordered[:-step]).sum(1) < _MOST_DIFFERING_BITS
            pairs = np.c_[order[step:], order[:-step]][is_near]
            pairs = pairs[first[pairs[:, 0]] != first[pairs[:, 1]]]
            same = [are_duplicates(signatures[part[:, 0]], signatures[part[:, 1]]) for part in _parts(pairs)]
            first = _joined(first, pairs[np.concatenate(same)])
    return first


def are_duplicates(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Compares the signatures pair by pair."""
    (level, still, moving), (other_level, other_still, other_moving) = _split(some), _split(others)
    contrast, change = (
        np.maximum(_rms(still), _rms(other_still)),
        np.maximum(_rms(moving), _rms(other_moving)),
    )
    return (
        (np.abs(level - other_level).max(1) < 12)
        & (_rms(still - other_still) < 0.2 * contrast + 5 * _NOISE)
        & (_rms(moving - other_moving) < 0.6 * change + _NOISE)
    )


def _parts(array: np.ndarray) -> list[np.ndarray]:
    return [array[first : first + _AT_ONCE] for first in range(0, max(len(array), 1), _AT_ONCE)]


def _rms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nd,nd->n", vectors, vectors) / vectors.shape[1])


def _split(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean Y, U and V; the picture that stays, around that mean; and each moment's difference from it."""
    cells = signatures[:, :-2].reshape(-1, MOMENTS, CELLS**2).astype(np.float32)
    still = cells.mean(1)
    level = still.mean(1, keepdims=True)
    moving = (cells - still[:, None]).reshape(-1, MOMENTS * CELLS**2)
    return np.c_[level, signatures[:, -2:].astype(np.float32)], still - level, moving


def _hash(signatures: np.ndarray) -> np.ndarray:
    """The signs of random projections. Alike rows share most of them."""
    level, still, moving = _split(signatures)
    parts = [
        (level - 128) / 64,
        *(part / (_rms(part)[:, None] + 14 * _NOISE) for part in (still, moving / 2)),
    ]
    vectors = np.concatenate(parts, axis=1)
    # RandomState, since its stream is the same in every release of numpy.
    planes = np.random.RandomState(0).standard_normal((vectors.shape[1], 64 * _HASH_WORDS)).astype(np.float32)
    return np.packbits(vectors @ planes > 0, axis=1).view(np.uint64)


def _joined(first: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Merges the groups of each pair."""
    while len(pairs := pairs[first[pairs[:, 0]] != first[pairs[:, 1]]]):
        groups = first[pairs]
        np.minimum.at(first, groups.max(1), groups.min(1))
        while (first != first[first]).any():
            first = first[first]
    return first
