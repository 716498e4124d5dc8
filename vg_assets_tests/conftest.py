import logging
import os
import signal
from collections import namedtuple

import pytest

from vg_assets.cli import main
from vg_assets_tests.project import ROOT, Project
from vg_assets_tests.toys import FAULT

Ran = namedtuple("Ran", "code out err")

# Workers and daemons that the tests start must find the toy encoders.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """`models:` for mmaudio-16k: the real loaders and networks, at tiny sizes."""
    from vg_assets.recipes.mmaudio.stand_ins import write_models

    paths = write_models(tmp_path_factory.mktemp("models"), tiny=True)
    return {"clip": str(paths["clip"]), "sync": str(paths["sync"]), "audio_vae": str(paths["audio_vae_16k"])}


@pytest.fixture
def fault(monkeypatch):
    """Plant one of the faults of `toys` (`fault("Audio:nan")`), or take it away (`fault("")`)."""
    return lambda text: monkeypatch.setenv(FAULT, text)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run `vg-assets` in this process, in a folder. Gives its exit code, standard output and standard error."""
    log = logging.getLogger("vg_assets")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.delenv("VG_ASSETS_CONFIG", raising=False)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def run(where, *arguments):
        monkeypatch.chdir(where.save().parent if isinstance(where, Project) else where)
        monkeypatch.setattr("sys.argv", ["vg-assets", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
