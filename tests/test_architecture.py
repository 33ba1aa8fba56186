"""Imports point one way and never in a circle, and each kernel has one signature."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from clouds import cloud, matrix
from numba.core.dispatcher import Dispatcher

import topocli
from topocli.api.command import COMMANDS
from topocli.scores import SCORES, of_kind

PACKAGE = Path(topocli.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}
ANYONE = {"errors", "files", "lazy", "machine", "runtime", "version"}
MAY_IMPORT = {
    "cli": {"api", "options", "results", "scores", "views"},
    "api": {"commands", "options", "results", "scores", "views"},
    "commands": {"sources", "torch", "engine", "scores", "summaries", "core", "results", "options"},
    "torch": {"results", "summaries", "core"},
    "views": {"results", "scores", "core"},
    "results": {"options", "scores", "core"},
    "engine": {"scores", "summaries", "core"},
    "scores": {"summaries", "core"},
    "summaries": {"core"},
    "sources": {"core"},
    "options": set(),
    "core": set(),
}
ONLY_IN = {
    "typer": {"cli"},
    "rich": {"cli", "views"},
    "matplotlib": {"views", "api"},
    "numba": {"core"},
    "h5py": {"sources", "torch"},
    "torch": {"sources", "torch"},
    "jinja2": {"views"},
    "distributed": {"engine"},
}


def imports(module):
    """Every name that it imports, anywhere in it, or reaches through a lazy package."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in (
            "core",
            "commands",
        ):
            yield f"topocli.{node.value.id}.{node.attr}"


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    for module in (name for name in TREES if name.startswith(f"{package}.")):
        for top, part, *_ in (f"{name}.".split(".") for name in imports(module)):
            assert package in ONLY_IN.get(top, {package}), module
            assert top != "topocli" or part in {package, ""} | ANYONE | MAY_IMPORT[package], module


def test_no_import_runs_in_a_circle():
    def home(name):
        parts = name.split(".")[1:]
        paths = (".".join(parts[:k]) for k in range(len(parts), 0, -1))
        return next((p + end for p in paths for end in ("", ".__init__") if p + end in TREES), None)

    graph = {
        module: {home(name) for name in imports(module) if name.startswith("topocli.")} - {None}
        for module in TREES
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_a_class_name_has_one_meaning():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_the_engine_names_no_score():
    for path in (PACKAGE / "engine").glob("*.py"):
        assert not set(re.findall(r"\w+", path.read_text())) & set(SCORES), path


def test_each_command_has_the_options_of_its_scores():
    for command in COMMANDS.values():
        for name in of_kind(command.offered):
            assert set(SCORES[name].options) <= set(command.options), (command.name, name)


def test_a_score_takes_one_file(here, xy):
    """This one is directional, so a square sweep must not mirror it."""
    Path("spread.py").write_text(
        "from topocli.scores.declaration import distance\n"
        "from topocli.summaries.trees import SpanningTree\n"
        "@distance('Stretch', 'A tree in B', symmetric=False, needs=[SpanningTree()])\n"
        "def stretch(pair):\n"
        "    own = pair.b[SpanningTree()].weights.sum()\n"
        "    return pair.b.space.lengths(pair.a[SpanningTree()].pairs).sum() / own - 1\n"
    )
    np.savez("m.npz", x=xy[0], y=xy[1])
    script = (
        "import spread; from topocli.cli.main import run\n"
        "for line in ('layers m.npz -s stretch -o r.json', 'heatmap r.json -o r.svg',"
        "             'check r.json --max stretch=9', 'nts --help'):\n"
        "    assert run(line.split()) == 0"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    result = topocli.Result.load("r.json")
    (same, forth), (back, _) = result.array("stretch")
    assert (same, forth != back) == (pytest.approx(0), True)
    assert 0 < result.adjusted["stretch"][0][1] < 1
    assert "stretch" in done.stdout


def test_each_kernel_has_one_signature():
    frozen = matrix("ties", 300)
    frozen.flags.writeable = False
    for x in (cloud("float32", 300), np.asfortranarray(cloud("tight clusters", 300)), frozen):
        topocli.srtd(x, frozen, score="srtd,srtd_lite,nts_m,cka_rbf", rescale=x is frozen)
        topocli.pldiv(x, score="pldiv,pldiv_sparse", max_dim=1)
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("topocli.core") else ():
            for kernel in value.values() if isinstance(value, dict) else [value]:
                assert not isinstance(kernel, Dispatcher) or len(kernel.signatures) <= 1, kernel
