"""What a user of the Python functions sees."""

import doctest
import inspect
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from clouds import cloud
from conftest import ROOT
from matplotlib import pyplot

import topocli
from topocli import runtime
from topocli.api.command import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_each_function_documents_its_keywords_with_an_example_that_runs(xy, name):
    function = getattr(topocli, name)
    parameters = inspect.signature(function).parameters
    assert set(COMMANDS[name].options) <= set(parameters)
    assert all(f"\n{key} : " in function.__doc__ for key in parameters)
    assert "\nReturns\n-------\n" in function.__doc__
    if name == "extract":
        pytest.importorskip("transformers")
    for example in doctest.DocTestParser().get_examples(function.__doc__):
        exec(example.source, {"topocli": topocli, "x": xy[0], "y": xy[1]})


def test_mypy_sees_the_keywords(here):
    Path("use.py").write_text(
        "import topocli\ntopocli.nts(1, 2, sample=5)\n"
        "topocli.nts(1, 2, epsilon=1.0)\ntopocli.nts(1, 2, seed='x')\n"
    )
    line = [sys.executable, "-m", "mypy", str(here / "use.py"), "--no-error-summary"]
    found = subprocess.run(line, capture_output=True, text=True, cwd=ROOT).stdout
    assert [row.split(":")[1] for row in found.splitlines() if "error" in row] == ["3", "4"]


def test_a_keyword_that_does_not_apply_is_an_error(xy):
    with pytest.raises(TypeError, match="epsilon"):
        topocli.nts(*xy, epsilon=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"trials": 3}, "trials repeats a random draw, so it needs sample=N"),
        ({"sample": 61}, 'sample=61 is more .* sample="min"'),
        ({"max_memory": "9M"}, 'lite=True .*score="srtd_lite".* max_memory="[0-9]+M"'),
    ],
)
def test_errors_name_keywords(xy, options, words):
    with pytest.raises(topocli.InputError, match=words):
        topocli.srtd(*xy, **options)


def test_notes_are_warnings_at_the_callers_line(xy):
    with pytest.warns(topocli.TopocliWarning, match="^max_dim has no effect") as caught:
        result = topocli.cka(*xy, max_dim=2)
    assert (caught[0].filename, len(result.notes)) == (__file__, 1)


def test_a_result_shows_itself(xy):
    result = topocli.layers({"<b>": xy[0], "y": xy[1], "flat": np.ones((60, 2))}, score="cka,nts_e")
    assert repr(result) == "<Result of layers: 3 × 3, cka, nts_e>"
    assert repr(topocli.cka(xy[0], xy[0], score="cka")) == "<Result of cka: cka=1>"
    assert "&lt;b&gt;" in result._repr_html_()
    assert np.isnan(result.array("cka")).sum() == 5
    assert result.to_frame().shape == (18, 6)
    figure, ax = pyplot.subplots()
    assert result.plot(ax) is figure
    assert ax.get_title() == "CKA, adjusted"
    assert len(result.plot().axes) == 2
    pyplot.close("all")


def test_calls_leave_the_hosts_pools_and_loggers_alone(here):
    import scipy.linalg  # noqa: F401

    def sizes():
        return [
            p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"
        ]

    x, level = cloud("gaussian", 1500), logging.getLogger("matplotlib").level
    with threadpoolctl.threadpool_limits(2):
        with runtime.blas_threads(1):
            assert set(sizes()) == {1}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda k: topocli.nts(x, x**2, threads=1 + k % 2), range(12)))
        topocli.pldiv(x, plot="p.png")
        assert set(sizes()) == {2}
    assert logging.getLogger("matplotlib").level == level
