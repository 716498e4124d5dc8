"""Builds a project again and again, each time killed at a later change to the disk. Run by test_crashes.

Each build is a fork of this process, which spares it the imports.
"""

import itertools
import json
import os
import shutil
import signal
import sys
import traceback
from multiprocessing import forkserver
from pathlib import Path

import vg_assets.extract.device  # noqa: F401
from vg_assets.extract import child
from vg_assets.store.features import FeatureStore
from vg_assets.store.store import Store
from vg_assets_tests.project import Project, assert_same_set

CHANGES = ("rename", "replace", "link", "symlink", "pwrite", "ftruncate", "rmdir")


def forked(function, *arguments):
    if not (pid := os.fork()):
        try:
            function(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def build_until(project, point, stage_file):
    calls = itertools.count()

    def counted(function):
        def call(*arguments, **options):
            if next(calls) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    for name in CHANGES:
        setattr(os, name, counted(getattr(os, name)))
    stage_file.write_text("encoding")
    build = project.encode()
    stage_file.write_text("publishing")
    build.publish()


def recover(project, old, new):
    """`current` is one of the two whole versions, and the next build computes only what no shard holds."""
    assert project.version().name in (old.version().name, new.version().name)
    assert_same_set(project, old if project.version().name == old.version().name else new)
    store, held = Store(project.output), 0
    for feature in FeatureStore.all_in(store):
        blocks = [*feature.published(store.versions()), *feature.shards()]
        held += len({key for block in blocks for key in block.records()["key"]})
    assert sum(project.build().values()) == 4 * 4 + 1 - held
    assert_same_set(project, new)
    assert not list(store.unfinished.glob("*"))


def main(folder, step):
    # The builds share this process's fork server, which they may not ask after, since it is not their child.
    child.warm_up()
    forkserver.ensure_running = forkserver.ForkServer.ensure_running = lambda *_: None
    old, new, project = (Project(folder) for _ in range(3))
    old.output, new.output = folder / "old", folder / "new"
    old.add_clips(2)
    assert forked(old.build) == 0
    shutil.copytree(old.output, new.output, symlinks=True)
    new.add_clips(4)
    project.add_clips(4)
    assert forked(new.build) == 0
    stages = []
    for point in itertools.count(0, step):
        shutil.rmtree(project.output, ignore_errors=True)
        shutil.copytree(old.output, project.output, symlinks=True)
        if (code := forked(build_until, project, point, folder / "stage")) == 0:
            return print(json.dumps(stages))
        assert code == -signal.SIGKILL
        stages.append((folder / "stage").read_text())
        assert forked(recover, project, old, new) == 0, f"after a kill at change {point}"
    return None


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
