"""compare, against the sweeps that it summarizes."""

import numpy as np
import pytest
from clouds import cloud
from test_layouts import POOLED, padded, save

import topocli


@pytest.fixture
def models():
    x = cloud("gaussian", 70, 8)
    return [
        [
            np.tanh(x @ cloud("gaussian", 8, 6, 10 * m + k)) * 10.0 ** np.arange(6)
            for k in range(count)
        ]
        for m, count in enumerate((3, 4, 2))
    ]


@pytest.mark.parametrize("summary", ["matched", "best", "last"])
def test_a_pair_is_the_mean_over_its_picked_cells(models, summary):
    names = "nts_e,mutual_knn,srtd_lite,cknna"
    result = topocli.compare(*models, score=names, summary=summary, metric="cosine")
    sweep = topocli.layers(models[0], models[1], score=names, standardize=True, metric="cosine")
    assert result.grids[0]["scores"] == sweep.scores
    for name in sweep.scores:
        merit = sweep.array(name, "adjusted")
        for part in ("scores", "chance", "adjusted"):
            v = sweep.array(name, part)
            matched = v[range(3), merit.argmax(1)].mean() + v[merit.argmax(0), range(4)].mean()
            wanted = {"matched": matched / 2, "best": v.flat[merit.argmax()], "last": v[-1, -1]}
            assert result[part][name][0][1] == pytest.approx(wanted[summary])
        assert np.diag(result.array(name, "adjusted")) == pytest.approx(1)
    assert result.scores["cknna"][0][1] != result.scores["cknna"][1][0]


def test_p_values_error_bars_and_constant_layers(models):
    models[0].append(np.ones((70, 3)))
    noise = [cloud("gaussian", 70, 5, seed) for seed in (7, 8)]
    result = topocli.compare(*models[:2], noise, permutations=19, sample=60, trials=2)
    assert result.p_value["cka_debiased"][0][1] == 0.05 < result.p_value["cka_debiased"][0][2]
    assert result.stderr["mutual_knn"][0][1] > 0
    assert topocli.cluster(result, 2).labels == [0, 0, 1]


def test_tokens_are_pooled_and_doubts_are_asked(cli, refused):
    hidden, mask = padded("left", 9.0)
    save("a.h5", one=hidden, two=hidden**2, attention_mask=mask)
    np.save("b.npy", POOLED["mean"])
    np.save("stack.npy", hidden)
    result = cli("compare a.h5 b.npy --summary best").result
    assert (result["rows"], result["scores"]["nts_e"][0][1]) == (["a", "b"], 1)
    refused("compare a.h5 b.npy --summary last", "--order")
    refused("compare stack.npy b.npy", "--layer-axis")
    refused("compare a.h5", "two models")
