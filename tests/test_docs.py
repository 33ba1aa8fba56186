"""Every command and snippet in the docs runs."""

import importlib.util
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import yaml
from conftest import ROOT, SCHEMA

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = re.compile(r"^(?:import|from) (?:topocli\.)?(torch|transformers)\b", re.MULTILINE)
SECTIONS = {
    f"{page.stem}: {section.splitlines()[0]}": blocks
    for page in PAGES
    for section in re.split(r"^## ", page.read_text(), flags=re.MULTILINE)
    if (blocks := re.findall(r"^```(sh|python|make|yaml|json)\n(.*?)^```", section, re.M | re.S))
}


@pytest.fixture
def workspace(here, monkeypatch):
    """The files that the pages speak of."""
    samples = ROOT / "sample_data"
    copies = {
        "minilm": "a real held_out generated original quantized "
        "runs/step_0 runs/step_5 runs/step_10 models/one models/two",
        "distilgpt2": "b models/three",
    }
    for model, names in copies.items():
        for name in names.split():
            Path(name).parent.mkdir(exist_ok=True)
            shutil.copy(samples / f"{model}.h5", f"{name}.h5")
    for path in (samples, samples / "diagrams", samples / "sentences.txt"):
        Path(path.name).symlink_to(path)
    tokens = np.random.default_rng(0).normal(size=(40, 5, 8))
    with h5py.File("tokens.h5", "w") as file:
        file["hidden"], file["attention_mask"] = tokens, np.ones((40, 5), int)
    np.save("a.npy", tokens[:, 0])
    np.save("b.npy", tokens[:, 1])
    Path("labels.txt").write_text("p\nq\nq\nr\n" * 10)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def shell(script):
    """Installs and the project's own make targets are only planned, since they need a network."""
    script = re.sub(r"^make ", f"make -n -C {ROOT} ", script, flags=re.MULTILINE)
    script = re.sub(r"^pip install (\S+).*", r"true", script, flags=re.MULTILINE)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        script = script.replace("8786", str(free.getsockname()[1]))
    with Path("log").open("w") as log:
        process = subprocess.Popen(
            ["bash", "-ec", script], stdout=log, stderr=log, start_new_session=True
        )
        process.wait()
    if "&\n" in script:
        os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, Path("log").read_text()[-2000:]


def local_slurm(**job):
    """A cluster on this machine, in place of a batch system."""
    from distributed import LocalCluster

    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    cluster.scale = lambda jobs, scale=cluster.scale: scale(min(jobs, 1))
    return cluster


@pytest.mark.parametrize("section", SECTIONS)
def test_section(workspace, monkeypatch, section):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=local_slurm))
    for language, code in SECTIONS[section]:
        for module in NEEDS.findall(code) + ["transformers"] * ("topocli extract" in code):
            if not importlib.util.find_spec(module):
                pytest.skip(f"needs {module}: run `make torch`")
        if language == "python":
            exec(code, {})
        elif language == "json":
            SCHEMA.validate(json.loads(code))
        elif language == "make":
            Path("Makefile").write_text(code)
            shell("command make -j8 && command make -q")
        elif language == "yaml":
            steps = [step.get("run", "") for step in yaml.safe_load(code)["jobs"]["gate"]["steps"]]
            shell("\n".join(step for step in steps if step.startswith("topocli")))
            assert "<testcase" in Path("gate.xml").read_text()
        else:
            shell(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
