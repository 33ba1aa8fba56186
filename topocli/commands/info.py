"""info: what some sources hold."""

from typing import Any

from topocli.commands.opening import placeholder, reading
from topocli.options.parsed import Options
from topocli.results.document import Document, document
from topocli.sources.summary import summarize


def info(options: Options, *sources: Any) -> Document:
    options.require_one_value_each(len(sources))
    inputs, arrays = [], []
    for side, given in enumerate(sources):
        label, rows = summarize(given, reading(options, side), placeholder(side, len(sources)))
        inputs.append({"source": label})
        arrays += [{"source": label, **row} for row in rows]
    return document("info", inputs, arrays=arrays)
