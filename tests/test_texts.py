"""The texts that `extract` reads, and the labels beside them."""

import pytest

from topocli.sources.labels import read_labels
from topocli.sources.layer import Ids
from topocli.sources.texts import read_texts

TABLE = 'id,text,label\n1,"Fine, warm\nfilm",pos\n2,Dull,neg\n3,,neg\n'
TABLES = {
    "clean": TABLE,
    "empty rows": TABLE.replace("2,", "\n,,\n2,") + ",,\n\n",
    "title": "Reviews\n\n" + TABLE,
    "semicolons": TABLE.replace(",", ";").replace("Fine;", "Fine,"),
    "spaces": TABLE.replace(",", ", ").replace("Fine, ", "Fine,"),
}


@pytest.mark.parametrize("form", TABLES)
def test_texts_and_labels_of_one_table_stay_in_step(tmp_path, form):
    path = tmp_path / "reviews.csv"
    path.write_text(TABLES[form])
    texts = read_texts(f"{path}::text")
    assert texts == ["Fine, warm\nfilm", "Dull", ""]
    assert read_labels(f"{path}::label", 3, "--groups", Ids(texts, "its ids", True)) == [
        "pos",
        "neg",
        "neg",
    ]


def test_only_an_empty_text_among_others_keeps_its_row(tmp_path):
    (tmp_path / "lines.txt").write_text("a\n\nb\n\n  \n")
    (tmp_path / "column.csv").write_text('text\na\n""\n\nb\n')
    assert read_texts(tmp_path / "lines.txt") == ["a", "", "b"]
    assert read_texts(f"{tmp_path}/column.csv::text") == ["a", "", "b"]
