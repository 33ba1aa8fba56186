"""What a command shows while it runs, and once it has its result."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from topocli import runtime
from topocli.cli.progress import Announcer, ProgressBars, say
from topocli.errors import InputError
from topocli.results.document import Document
from topocli.results.tables import write_result

_MOST_LINES = 10

cleanup = ExitStack()  # what must be undone even if a signal ends the process


def _is_terminal(stream: Any) -> bool:
    return bool(stream and stream.isatty())


@contextmanager
def watched(quiet: bool) -> Iterator[None]:
    observer = (
        runtime.Observer() if quiet else ProgressBars() if _is_terminal(sys.stderr) else Announcer()
    )
    with cleanup, runtime.configured(observer=observer, in_shell=True):
        if isinstance(observer, ProgressBars):
            cleanup.callback(observer.close)
        yield


def _print(result: Document, format: str) -> None:
    if sys.stdout is None:
        raise InputError("standard output is closed. Open it, or write the result with -o FILE.")
    if format == "table":
        from topocli.views.terminal import as_text

        sys.stdout.buffer.write(as_text(result).encode(sys.stdout.encoding, "replace"))
    else:
        write_result(result, sys.stdout.buffer, f".{format}")
    sys.stdout.flush()


def _say_some(kind: str, messages: list[str]) -> None:
    for message in messages[:_MOST_LINES]:
        say(kind, message)
    if len(messages) > _MOST_LINES:
        say(kind, f"and {len(messages) - _MOST_LINES:,} more, which the JSON result lists")


def _default_format(name: str, in_file: bool, quiet: bool) -> str | None:
    terminal = _is_terminal(sys.stdout)
    if name == "heatmap":
        return None if in_file else "table"
    if in_file:  # a person at a terminal still sees the result
        return "table" if terminal and not quiet else None
    return "table" if terminal else "json"


def report(
    name: str, result: Document, given: Mapping[str, Any], format: str | None, quiet: bool
) -> int:
    """Print a result, and return the exit code."""
    failed = name == "check" and not result["passed"]
    format = format or _default_format(name, "output" in given, quiet)
    try:
        if format:
            _print(result, format)
    except BrokenPipeError:
        return 1 if failed else 141
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror}.") from None
    if not quiet and name != "heatmap":
        _say_some("note", result["notes"])
    if name == "check":
        violations, count = result["violations"], result["checked"]
        if format != "table":
            _say_some("violation", [violation["message"] for violation in violations])
        if failed or not quiet:
            if "cause" in (checked := result.drawing["checked"]):
                from topocli.views.findings import findings

                _say_some("drift", findings(checked))
            say(
                "failed" if failed else "passed",
                f"{len(violations) or count:,} of {count:,} checks",
            )
    return int(failed)
