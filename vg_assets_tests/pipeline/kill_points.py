"""Builds, packs or restores a project again and again, each time killed at a later change to the disk.

Run by test_crashes. Each build is a fork of this process, which spares it the imports.
"""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import traceback
from multiprocessing import forkserver
from pathlib import Path

import vg_assets.extract.device  # noqa: F401
from vg_assets.extract import child
from vg_assets.pipeline.verify import byte_faults
from vg_assets.store import assembly
from vg_assets.store.compaction import tidy
from vg_assets.store.features import FeatureStore
from vg_assets.store.gc import collect_garbage
from vg_assets.store.packing import make_whole
from vg_assets.store.store import Store
from vg_assets_tests.project import Project, assert_same_set

CHANGES = ("rename", "replace", "link", "symlink", "pwrite", "ftruncate", "rmdir", "utime", "unlink")


def forked(function, *arguments):
    if not (pid := os.fork()):
        try:
            function(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def killed_at(point, action, *arguments):
    calls = itertools.count()

    def counted(function):
        def call(*arguments, **options):
            if next(calls) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    for name in CHANGES:
        setattr(os, name, counted(getattr(os, name)))
    action(*arguments)


def build(project):
    (project.folder / "stage").write_text("encoding")
    encoded = project.encode()
    (project.folder / "stage").write_text("publishing")
    encoded.publish()


def recover_build(project, old, new):
    """`current` is one of the two whole versions, and the next build computes only what no shard has."""
    if old.current().exists():
        assert project.version().name in (old.version().name, new.version().name)
        assert_same_set(project, old if project.version().name == old.version().name else new)
    store, stored = Store(project.output), 0
    for feature in FeatureStore.all_in(store):
        blocks = [*feature.published(store.versions()), *feature.shards()]
        stored += len({key for block in blocks for key in block.records()["key"]} - {b""})
    assert sum(project.build().values()) == 4 * 4 + 1 - stored
    assert_same_set(project, new)
    assert not list(store.unfinished.glob("*"))
    assert all(byte_faults(version) == [] for version in store.versions())
    # Nothing that the crash added is left in a file, and the versions still share it.
    means = {(found := file.stat()).st_ino: found.st_size for file in project.output.rglob("mean.memmap")}
    assert list(means.values()) == [4 * 80]


def pack_and_restore(project):
    store = Store(project.output)
    (project.folder / "stage").write_text("packing")
    collect_garbage(store)
    (project.folder / "stage").write_text("restoring")
    with store.publishing():
        make_whole(store, store.split("vgg", "train").find("v1"))
    tidy(store)


def recover_upkeep(project, old, new):
    pack_and_restore(project)
    assert [byte_faults(version) for version in Store(project.output).versions()] == [[], []]


def copy_output(source, target):
    shutil.rmtree(target.output, ignore_errors=True)
    source.output.mkdir(exist_ok=True)
    subprocess.run(["cp", "-a", source.output, target.output], check=True)


def main(folder, scenario, step):
    # The builds share this process's fork server, which they may not ask after, since it is not their child.
    child.warm_up()
    forkserver.ensure_running = forkserver.ForkServer.ensure_running = lambda *_: None
    assembly.SMALLEST_STEP_BYTES, assembly.GATHER_STEPS = 1, 2
    old, new, project = (Project(folder) for _ in range(3))
    old.output, new.output = folder / "old", folder / "new"
    action, recover = build, recover_build
    if scenario == "first":  # the rows are in shards, and no version has them
        old.add_clips(4)
        assert forked(old.encode) == 0
    else:
        old.add_clips(2)
        assert forked(old.build) == 0
    if scenario == "upkeep":
        old.add_clips(2, first=1)
        assert forked(old.build) == 0
        action, recover = pack_and_restore, recover_upkeep
    copy_output(old, new)
    new.add_clips(4)
    project.add_clips(4)
    assert forked(new.build) == 0
    stages = []
    for point in itertools.count(0, step):
        copy_output(old, project)
        if (code := forked(killed_at, point, action, project)) == 0:
            return print(json.dumps(stages))
        assert code == -signal.SIGKILL
        stages.append((folder / "stage").read_text())
        assert forked(recover, project, old, new) == 0, f"after a kill at change {point}"
    return None


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
