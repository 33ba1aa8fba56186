"""A gate's verdict for a pull request. Users' text goes into code spans, so it stays text."""

import re
from collections.abc import Iterator

from topocli.results.document import Document
from topocli.results.tables import printable
from topocli.views.explanations import in_brief
from topocli.views.findings import findings
from topocli.views.listings import listings
from topocli.views.wording import TextTable

_MOST_ROWS = 20


def _fence(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", text)))


def _code(text: str) -> str:
    text = printable(text)
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}".replace("|", "\\|") if text.strip() else ""


def _table(listing: TextTable) -> Iterator[str]:
    title, comma, name = listing.title.partition(", in ")
    yield from [f"**{title}**{comma}{_code(name)}", ""] * bool(title)
    yield f"| {' | '.join(listing.headings)} |"
    yield "|" + "".join(
        " --- |" if k in listing.texts else " ---: |" for k in range(len(listing.headings))
    )
    for row in listing.rows[:_MOST_ROWS]:
        yield f"| {' | '.join(_code(c) if k in listing.texts else c for k, c in enumerate(row))} |"
    yield from ["", f"And {len(listing.rows) - _MOST_ROWS:,} more."] * (
        len(listing.rows) > _MOST_ROWS
    )
    yield ""


def summary(report: Document, checked: Document) -> str:
    failed, count = len(report["violations"]), report["checked"]
    verdict = f"failed {failed:,} of {count:,} checks" if failed else f"passed all {count:,} checks"
    lines = [f"### {_code(report['inputs'][0]['source'])} {verdict}", ""]
    if said := "\n".join(map(printable, findings(checked))):
        lines += [f"{_fence(said, 3)}text", said, _fence(said, 3), ""]
    for listing in (*listings(report), *(in_brief(checked) if failed else ())):
        lines += _table(listing)
    return "\n".join(lines)
