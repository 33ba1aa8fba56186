"""Tables as people really save them."""

import io
import itertools
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import topocli
from topocli.sources.labels import read_labels
from topocli.sources.members import Reading
from topocli.sources.settle import open_layers
from topocli.sources.stored import Selection

X = np.random.default_rng(0).normal(size=(300, 4))
NAMED = pd.DataFrame(X, columns=["f0", "f1", "f2", "f3"])
WORDS = [
    ["café", "##ing", "a, b", 'say "hi"', "two\nlines", "12", "C# x"][k % 7] for k in range(300)
]
DIGITS = np.arange(300) % 10
PLAIN = NAMED.to_csv(index=False, header=False)
HEADED = NAMED.to_csv(index=False)


TWO_LEVELS = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a", "b"], [0, 1]]))


def savetxt(values, **options):
    np.savetxt(text := io.StringIO(), values, **options)
    return text.getvalue()


def bare_tokens(separator):
    rows = PLAIN.replace(",", separator).splitlines()
    return zip(itertools.cycle(["the", '"', "of", "and", '"a', "it"]), rows, strict=False)


def replaced(text, line, new):
    lines = text.splitlines()
    lines[line] = new
    return "\n".join(lines)


TABLES = {
    "plain": PLAIN,
    "header": HEADED,
    "pandas": pd.DataFrame(X).to_csv(),
    "pandas without index": pd.DataFrame(X).to_csv(index=False),
    "pandas saved twice": NAMED.reset_index(names="Unnamed: 0").to_csv(),
    "shuffled index": NAMED.set_axis(np.random.default_rng(0).permutation(300)).to_csv(),
    "text labels": NAMED.set_axis(WORDS).to_csv(),
    "text labels last": NAMED.assign(word=WORDS).to_csv(index=False),
    "text labels, no header": NAMED.set_axis(WORDS).to_csv(header=False),
    "number labels": NAMED.assign(digit=DIGITS).to_csv(index=False),
    "number labels, numbered columns": pd.DataFrame(X).assign(Label=DIGITS).to_csv(index=False),
    "number labels, named columns": NAMED.set_axis(list("xyzw"), axis=1)
    .assign(CLASS=DIGITS)
    .to_csv(index=False),
    "tabs": NAMED.to_csv(sep="\t"),
    "spaces": NAMED.to_csv(sep=" ", index=False),
    "R": NAMED.to_csv(sep=" ", index_label=False, quoting=2),
    "decimal commas": NAMED.to_csv(sep=";", decimal=",", index=False),
    "decimal commas and labels": NAMED.set_axis(WORDS).to_csv(sep=";", decimal=","),
    "quoted decimal commas": NAMED.to_csv(decimal=",", index=False),
    "all quoted": NAMED.to_csv(index=False, quoting=1),
    "spreadsheet": "\ufeff" + ("Layer 4,,,\n,,,\n" + HEADED + ",,,\n,,,\n").replace("\n", "\r\n"),
    "title": "Run 7, seed 3\n\n" + HEADED,
    "title, no header": "Features of layer 4\n" + PLAIN,
    "comments and blanks": "# made today\n" + PLAIN.replace("\n", "\n\n# more\n", 250),
    "trailing separator": HEADED.replace("\n", ",\n"),
    "padded": HEADED.replace(",", " , "),
    "pandas with text labels": pd.DataFrame(X).assign(label=WORDS).to_csv(),
    "pandas, repeated numbers": pd.DataFrame(X, columns=[0, 1, 0, 1]).to_csv(),
    "pandas, two header levels": TWO_LEVELS.to_csv(),
    "pandas, two header levels, no index": TWO_LEVELS.to_csv(index=False),
    "pandas, two index levels": pd.DataFrame(X, [DIGITS, np.arange(300)]).to_csv(),
    "savetxt with names": savetxt(np.c_[X, DIGITS], header="f0 f1 f2 f3 label"),
    "savetxt with commas": savetxt(np.c_[DIGITS, X], header="id,x,y,z,w", delimiter=","),
    "savetxt with prose": savetxt(X, header="class activations, last layer"),
    "bare quotes first": "".join(f"{t} {row}\n" for t, row in bare_tokens(" ")),
    "bare quotes last": "".join(f"{row}\t{t}\n" for t, row in bare_tokens("\t")),
    "separator hint": "sep=;\n" + HEADED.replace(",", ";"),
}


def read(text, **options):
    Path("t.csv").write_bytes(text.encode())
    return open_layers("t.csv", Reading(Selection(**options))).layers[0].read()


@pytest.mark.parametrize("name", TABLES)
def test_same_rows_as_a_clean_file(here, name):
    assert np.array_equal(read(TABLES[name]), X)


@pytest.mark.parametrize(
    ("text", "words", "settles"),
    [
        (NAMED.to_csv(header=False), "--label-column 0", {"label_columns": ["0"]}),
        (
            NAMED.assign(d=DIGITS).to_csv(header=False, index=False),
            "--label-column 4",
            {"label_columns": ["-1"]},
        ),
        (
            NAMED.assign(loss=X[:, 0]).to_csv(index=False),
            "--label-column 4",
            {"label_columns": ["loss"]},
        ),
        ("1,2,3,4\n" + PLAIN, "--header", {"header": True}),
        ("3,17,20,41\n" + PLAIN, "--header", {"header": True}),
        ("0,1,0,1\n" + PLAIN, "--header", {"header": True}),
        ("41,3,20,17\n" + PLAIN, "--header", {"header": True}),
        (pd.DataFrame(X, columns=[0.5, 1.5, 2.5, 3.5]).to_csv(), "--header", {"header": True}),
        (pd.Series(X[:, 0]).to_csv(index=False), "--header", None),
        (savetxt(np.c_[X, DIGITS]), "--label-column 4", {"label_columns": ["4"]}),
        (replaced(HEADED, 1, "#DIV/0!,1.5,3.5,4.5"), "line 2,", None),
        (replaced(HEADED, 250, "#VALUE!,1.5,3.5,4.5"), "line 251,", None),
        (replaced(PLAIN, 0, "1.5,2.5,3.5"), "line 1 ", None),
        (replaced(PLAIN, 0, "1.5,2.5,oops,3.5"), "line 1,", None),
        (replaced(HEADED, 1, "1.5,2.5,3.5"), "line 2 ", None),
        (replaced(HEADED, 250, "1.5,2.5,3.5,4.5,5.5"), "line 251", None),
        (replaced(HEADED, 250, "1.5,#DIV/0!,3.5,4.5"), "line 251", None),
        (HEADED + HEADED, "line 302", None),
        (NAMED.assign(f3=[f"{v:.1%}" for v in X[:, 3]]).to_csv(index=False), "not a number", None),
        (
            NAMED.assign(f3=[f"tensor({v:.3f})" for v in X[:, 3]]).to_csv(index=False),
            "not a number",
            None,
        ),
        ("1,234\t2,500\n3,100\t4,200\n", "thousands", None),
        ("a,b\n", "no rows", None),
    ],
    ids=lambda value: "" if isinstance(value, str) and "\n" in value else None,
)
def test_doubts_name_the_cause_and_the_flag(here, text, words, settles):
    with pytest.raises(topocli.InputError, match=words):
        read(text)
    if settles:
        assert np.array_equal(read(text, **settles), X)


@pytest.mark.parametrize("row", [0, 5, 280])
@pytest.mark.parametrize("cell", ["", "NA", "nan"])
def test_a_missing_value_names_its_row(refused, row, cell):
    Path("t.csv").write_text(replaced(HEADED, row + 1, f"1.5,{cell},2.5,3.5"))
    refused("pldiv t.csv", f"row {row} of t.csv")


def test_a_family_of_whole_numbers_is_data(here):
    counts = NAMED.assign(n0=DIGITS, n1=DIGITS[::-1])
    assert np.array_equal(read(counts.to_csv(index=False)), counts)


def test_a_data_frame_reads_as_its_csv_would():
    wanted, order = topocli.pldiv(X).scores, np.random.default_rng(0).permutation(300)
    for frame in (NAMED.assign(label=DIGITS), NAMED.assign(word=WORDS), NAMED.convert_dtypes()):
        assert topocli.pldiv(frame).scores == wanted
    with pytest.raises(topocli.InputError, match='align="ids"'):
        topocli.nts(NAMED, NAMED.iloc[order])
    assert topocli.nts(NAMED, NAMED.iloc[order], align="ids").scores["nts_e"] == 1
    first, second = (NAMED.assign(sample_id=np.arange(300) + start) for start in (0, 1))
    with pytest.raises(topocli.InputError, match="not the same samples"):
        topocli.nts(first, second)


def test_like_reads_the_same_columns(cli):
    Path("t.csv").write_text("1,2,3,4\n" + PLAIN)
    cli("pldiv t.csv --header --label-column 2 -o old.json")
    assert cli("pldiv t.csv --like old.json").out == Path("old.json").read_text()


def test_a_labelled_distance_matrix(cli):
    d = np.abs(np.subtract.outer(X[:9, 0], X[:9, 0]))
    for names in (list("abcdefghi"), range(9), range(10, 100, 10)):
        pd.DataFrame(d, names, names).to_csv("d.csv")
        assert cli("pldiv d.csv").result["scores"] == topocli.pldiv(d).scores


def test_utf16_is_named(refused):
    Path("t.csv").write_text(HEADED, "utf-16")
    refused("pldiv t.csv", "UTF-8")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "a, x\nb\n\nc\n"),
        ("l.csv", '"a, x"\nb\nc\n'),
        ("l.csv", '\ufefflabel\r\n"a, x"\r\nb\r\nc\r\n'),
        ("l.csv", ',0\n0,"a, x"\n1,b\n2,c\n'),
        ("l.csv", 'Samples\n\nLabel\n"a, x"\nb\nc\n'),
        ("l.csv", 'label,\n"a, x",\nb,\nc,\n'),
        ("l.csv", '0\n"a, x"\nb\nc\n'),
        ("l.txt", "# saved today\na, x\nb\nc\n"),
        ("l.csv::name", "Samples;\nid;name\n1;a, x\n2;b\n3;c\n"),
        ("l.csv::NAME", "Samples\nid;name\n1;a, x\n2;b\n;\n3;c\n"),
    ],
)
def test_labels(here, name, text):
    Path(name.partition("::")[0]).write_bytes(text.encode())
    assert read_labels(name, 3, "--ids") == ["a, x", "b", "c"]


def test_numbers_as_labels(here):
    np.savetxt("l.txt", [2, 0, 2], header="digit")
    pd.Series([2, 0, 2]).to_csv("l.csv", index=False)
    assert read_labels("l.txt", 3, "") == read_labels("l.csv::0", 3, "") == ["2", "0", "2"]


@pytest.mark.parametrize("text", ["digit\n1\n2\n3\n", "label\na\na\na\n", "0\n0\n1\n1\n2\n"])
def test_labels_that_are_off_by_a_line(here, text):
    Path("l.csv").write_text(text)
    with pytest.raises(topocli.InputError, match="4 rows"):
        read_labels("l.csv", 4, "--groups")


@pytest.mark.parametrize("name", TABLES)
def test_the_parser_of_large_files_gives_the_same_rows(here, monkeypatch, name):
    monkeypatch.setattr("topocli.sources.formats.text._LARGE_FILE", 0)
    assert np.array_equal(read(TABLES[name]), X)


def test_a_table_saved_in_any_style_is_right_or_refused(here):
    rng, right = np.random.default_rng(0), 0
    for _ in range(400):
        x = rng.normal(size=(rng.integers(12, 30), rng.integers(3, 7))).round(5)
        frame = pd.DataFrame(
            x, columns=[f"f{k}" for k in range(x.shape[1])] if rng.random() < 0.7 else None
        )
        if rng.random() < 0.5:
            frame.insert(rng.choice([0, x.shape[1]]), "text", rng.choice(WORDS[:5], len(x)))
        if rng.random() < 0.3:
            frame.insert(0, "id", rng.permutation(len(x)))
        separator = rng.choice([*",;\t|"])
        text = frame.to_csv(
            sep=separator, index=rng.random() < 0.5, header=rng.random() < 0.7,
            decimal="," if separator == ";" and rng.random() < 0.5 else ".",
            lineterminator=rng.choice(["\n", "\r\n", "\n\n"]),
        )  # fmt: skip
        with suppress(topocli.InputError):
            assert np.array_equal(read(rng.choice(["", "My vectors\n", "# note\n"]) + text), x), (
                text
            )
            right += 1
    assert right > 250


def test_fuzzed_tables_never_crash(here):
    rng, refusals = np.random.default_rng(0), 0
    seeds = ["\n".join(text.splitlines()[:8]) for text in TABLES.values()]
    seeds += [
        "dim,birth,death\n0,0,inf\n1,0.5,0.7\n",
        "persistence intervals in dim 0:\n [0,1.5)\n [0, )\n",
    ]
    for _ in range(1500):
        text = list(seeds[rng.integers(len(seeds))])
        for place in rng.integers(len(text), size=rng.integers(1, 5)):
            text[place] = rng.choice([*',;\t\n "#.-e01x', "", "inf", "\n\n"])
        Path("t.csv").write_text("".join(text)[: rng.integers(1, 2 * len(text))])
        for attempt in (
            lambda: topocli.cka("t.csv", "t.csv"),
            lambda: topocli.dsk("t.csv", "t.csv", max_dim=0),
            lambda: read_labels("t.csv", 7, "--ids"),
        ):
            try:
                attempt()
            except topocli.InputError:
                refusals += 1
    assert 0 < refusals < 4500
