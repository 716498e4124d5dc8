"""Reads files under ever looser limits, each time in a new process. Prints the outcomes of each file as JSON."""

import json
import multiprocessing
import resource
import sys
import zlib
from pathlib import Path

import psutil

from vg_assets.errors import Rejection
from vg_assets.extract.readers import MediaReader
from vg_assets.media import decode, probe  # noqa: F401 (a decoder process starts with these loaded)
from vg_assets.media.requests import FramesByStride, Resize, Sound
from vg_assets.sources.files import stamp

STEP_BYTES = 4_000_000


def work(path, known, kind, spare, answers):
    process, reader = psutil.Process(), MediaReader(Path())
    call = path, stamp(path), (None, None)
    if kind is not None:
        limit = spare + (process.memory_info().vms if kind == resource.RLIMIT_AS else 0)
        resource.setrlimit(kind, (limit, limit))
    try:
        found = known or reader.probe(*call)
        requests = [FramesByStride(5, Resize(64, 64, "cover")), Sound(16000, 4000, True, 1)]
        (arrays,), _ = reader.decode(*call, found, requests[: 2 if found.samples else 1], [0])
        if isinstance(arrays, Rejection):
            raise arrays
        answers.send((found, [zlib.crc32(array) for array in arrays]))
    except Rejection as rejection:
        answers.send(rejection.reason.value)


def attempt(path, known=None, kind=None, spare=0):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=work, args=(path, known, kind, spare, theirs))
    child.start()
    child.join()
    return ours.recv() if ours.poll() else "died"


def outcomes(path):
    right = attempt(path)
    assert not isinstance(right, str), right
    seen = [attempt(path, None, resource.RLIMIT_NOFILE, 1)]
    for known in (None, right[0]):  # the probe and the decoding are each the first to run short
        for spare in range(0, 500_000_000, STEP_BYTES):
            seen.append(attempt(path, known, resource.RLIMIT_AS, spare))
            if seen[-1] == right:
                break
    return ["right" if each == right else str(each) for each in seen]


if __name__ == "__main__":
    print(json.dumps({path: outcomes(path) for path in sys.argv[1:]}))
