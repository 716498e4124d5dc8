"""What each way in may import. Start-up time, and trainers' environments, depend on it."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from vg_assets_tests.project import ROOT

IDLE_BUILD = """
import contextlib
from vg_assets.cli import main
sys.argv = ["vg-assets", "build"]
with contextlib.suppress(SystemExit):
    main()
"""


def imported(code, folder):
    command = [sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return result.stdout, set(result.stdout.split())


@pytest.mark.parametrize(
    ("code", "needed", "barred"),
    [
        ("import vg_assets.cli", "typer", "dagster torch pandas numpy pydantic"),
        ("from vg_assets.definitions import defs; assert defs.assets", "dagster", "torch av matplotlib"),
        (
            "from vg_assets import BatchLoader, ExtractedVGG, Integrator, VideoGenDataset",
            "torch",
            "dagster av",
        ),
        ("import vg_assets.pipeline.verify, vg_assets.pipeline.status", "pandas", "dagster torch av"),
    ],
)
def test_boundaries(project, code, needed, barred):
    project.add_clips(1)
    project.dataset["encoders"] = {}
    _, modules = imported(code, project.save().parent)
    assert needed in modules
    assert not modules & set(barred.split())


def test_an_idle_build_imports_no_model_code(project, cli):
    project.add_clips(1)
    assert cli(project, "build").code == 0
    printed, modules = imported(IDLE_BUILD, project.folder)
    assert "computed nothing" in printed
    assert not modules & {"torch", "matplotlib"}


def test_imports_run_one_way():
    """Each part may import only those above it in the architecture page's table, in functions too."""
    order = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    package, upward = ROOT / "vg_assets", []
    for file in set(package.rglob("*.py")) - set(package.glob("__*__.py")):
        own = order.index(file.relative_to(package).with_suffix("").parts[0])
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("vg_assets."):
                upward += [f"{file}: {node.module}"] * (order.index(node.module.split(".")[1]) > own)
    assert upward == []


def test_no_file_imports_itself_through_others():
    package = ROOT / "vg_assets"
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in package.rglob("*.py")
    }
    graph = {}
    for module, file in files.items():
        nodes = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        named = ((node.module, f"{node.module}.{each.name}") for node in nodes for each in node.names)
        graph[module] = {inner if inner in files else outer for outer, inner in named} & files.keys()
    assert len(list(TopologicalSorter(graph).static_order())) == len(files)
