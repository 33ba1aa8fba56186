"""Tables that keep their headers, pictures that hold their text, and the page in a browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from clouds import cloud
from matplotlib import style
from matplotlib.figure import Figure

import topocli
from topocli.views import pictures
from topocli.views.canvas import STYLE, Canvas

HOSTILE = "<script>alert(1)</script><img src=x> &amp; \"'"


def model(count, name="layer_", seed=0):
    x = cloud("gaussian", 40, 6)
    return {f"{name}{k}": np.tanh(x @ cloud("gaussian", 6, 5, seed + k)) for k in range(count)}


@pytest.mark.parametrize("width", [80, 100])
@pytest.mark.parametrize("shape", [(7, 13), (33, 33)])
def test_a_wide_table_keeps_its_headers_and_values(cli, monkeypatch, shape, width):
    monkeypatch.setenv("COLUMNS", str(width))
    result = topocli.layers(model(shape[0]), model(shape[1], seed=50), score="cka", output="r.json")
    lines = cli("heatmap r.json").out.splitlines()
    assert max(map(len, lines)) <= width
    headers = [
        word for line in lines if line.lstrip().startswith("layer_…") for word in line.split()[1:]
    ]
    assert headers == [str(k) for k in range(shape[1])]
    last = [
        word
        for line in lines
        if line.startswith(f"layer_{shape[0] - 1} ")
        for word in line.split()[1:]
    ]
    assert list(map(float, last)) == pytest.approx(result.adjusted["cka"][-1], abs=0.005)
    assert any(line.startswith("Best match") for line in lines)


def test_a_value_stands_with_its_error_and_its_chance(cli, xy):
    out = cli("nts x.npy y.npy --sample 40 --trials 4 --format table").out
    assert ("±" in out, "chance" in out, "from unrelated to identical" in out) == (True,) * 3
    assert "<bool>" not in cli("layers --help").out


def results(name):
    x, y = model(2).values()
    for rows, columns, score in (
        (6, 6, "cka"),
        (1, 12, None),
        (2, 9, None),
        (33, 3, "cka,nts_e,rsa,dcor"),
    ):
        result = topocli.layers(model(rows, name), model(columns, name, 9), score=score)
        yield result
        yield topocli.heatmap(result, raw=True)
    yield topocli.layers(model(4, name), model(4, name, 9), paired=True, sample=30, trials=3)
    yield topocli.compare(model(3, name), model(4, name, 5), model(2, name, 9))
    yield topocli.drift(model(3, name), model(3, name, 1), model(3, name, 2))
    yield topocli.drift(model(3, name), model(3, name, 1))
    yield topocli.pldiv(
        {key: 300 * rows for key, rows in model(5, name).items()}, score="pldiv,vendi"
    )
    yield topocli.pldiv(x, barcode=True, max_dim=1)
    yield topocli.srtd(x, y, ids=[f"{name}{k}" for k in range(40)])
    yield topocli.nts(x, y)
    yield topocli.mtd(x, y, x**2)
    yield topocli.dsk(model(9, name), embedding=True)
    for group in (topocli.cluster, topocli.segment):
        yield group(topocli.layers(model(5, name), score="cka"), 2)


@pytest.mark.parametrize("name", ["l", "transformer.blocks.attention.output.dense.WWWWWWWW."])
def test_all_text_lies_inside_each_figure(name):
    for result in results(name):
        with style.context(STYLE):
            pictures.draw(canvas := Canvas(Figure), result)
            figure = canvas.finished()
            figure.draw_without_rendering()
        drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) >= 0, result
        assert not any("e+0" in text.get_text() for axes in figure.axes for text in axes.texts)


@pytest.fixture
def page(here):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=chromium).new_page(), []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on(
            "request",
            lambda r: (
                r.url.partition("#")[0] == (here / "r.html").as_uri()
                or r.url.startswith("data:")
                or events.append(r.url)
            ),
        )

        def show(result):
            topocli.heatmap(result, "r.html")
            page.goto(Path("r.html").resolve().as_uri())
            return page

        yield show
        assert events == []


def test_a_pair_of_models_opens_its_layers(page):
    shown = page(topocli.compare(model(3, "p"), model(4, "q", 5), model(2, "r", 9)))
    shown.locator("a[href='#pair-0-2']").first.click()
    (detail,) = shown.locator(".detail:visible").all()
    assert detail.locator("h2").inner_text().startswith("array_0 (rows) against array_2")
    assert "chance" in detail.locator("td[title]").first.get_attribute("title")


def test_a_layer_opens_its_samples_by_keyboard_on_a_phone(page):
    ids = [f"{HOSTILE} {k}" for k in range(40)]
    shown = page(topocli.drift(model(3), model(3, seed=1), ids=ids, groups=[HOSTILE, "b"] * 20))
    shown.set_viewport_size({"width": 375, "height": 700})
    for key in ("Tab", "Tab", "Tab", "Enter"):
        shown.keyboard.press(key)
    (detail,) = shown.locator(".detail:visible").all()
    assert detail.locator("h2").inner_text().startswith("layer_1")
    assert HOSTILE in detail.inner_text()
    assert shown.locator("script, img").count() == 0
    assert shown.evaluate("document.documentElement.scrollWidth") <= 375


def test_every_result_has_a_page(page):
    x = model(1)["layer_0"]
    others = [topocli.barcode(x), topocli.info(x), topocli.check(topocli.cka(x, x**2), min="cka=1")]
    for result in (*results(HOSTILE), *others):
        shown = page(result)
        assert shown.locator("table").count() > 0, result
        assert shown.locator("script").count() == 0
