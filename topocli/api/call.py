"""What every call goes through: check its options, run it, and write its files."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO, Any

from topocli import files, machine, runtime
from topocli.api.command import COMMANDS
from topocli.api.result import Result
from topocli.errors import InputError, TopocliWarning
from topocli.options.kinds import File, Option, Switch, flag
from topocli.options.parsed import Options
from topocli.results.document import Document, load
from topocli.results.outputs import Outputs
from topocli.results.tables import write_result, write_table

_MOST_WARNINGS = 10
_FLAG = re.compile(r"(?<![^\s(])(--[a-z][a-z-]*[a-z]|-[sok])(?![\w-])( [\w,=.]*\w)?")


def call(name: str, run: Callable[..., Document], given: Mapping[str, Any], *data: Any) -> Result:
    in_shell, notes = runtime.current().in_shell, list[str]()
    try:
        with runtime.configured(notes=notes):
            result = _call(name, run, given, data)
    except InputError as error:
        error.args = (str(error) if in_shell else _in_keywords(str(error)),)
        raise
    for note in () if in_shell else list(dict.fromkeys(notes))[:_MOST_WARNINGS]:
        warnings.warn(_in_keywords(note), TopocliWarning, stacklevel=3)
    return result


def _call(name: str, run: Callable[..., Document], given: Mapping[str, Any], data: Any) -> Result:
    command = COMMANDS[name]
    with Outputs() as outputs:
        for key, option in command.options.items():
            if isinstance(option, File):
                outputs.plan(key, given.get(key), option.suffixes)
        bare = [
            path
            for key, path in outputs.paths.items()
            if path.suffix.lower() == ".npy" or key in ("kernel", "embedding")
        ]
        with files.recording(list(outputs.paths.values()), bare) as ledger:
            like = given.get("like")
            options = Options(command, given, None if like is None else load(like))
            with runtime.configured(threads=options.threads or machine.available_threads()):
                result = Result.of(run(options, *data))
            ledger.require_unchanged()
        result["notes"] = list(dict.fromkeys([*result.pop("notes", ()), *runtime.current().notes]))
        for key in (
            sorted(outputs.paths, key=lambda key: key == "output") if name != "extract" else ()
        ):
            outputs.write(key, partial(_write, result, key))
        outputs.commit()
        return result


def _write(result: Result, key: str, file: IO[bytes], suffix: str) -> None:
    if key in result.tables:
        write_table(result.tables[key], file, suffix)
    elif suffix in (".json", ".csv", ".npy"):
        write_result(result, file, suffix)
    else:
        from topocli.views import export

        export.write(result, file, suffix)


def _in_keywords(message: str) -> str:
    """Messages are written for the shell: `--max-memory 4G` becomes `max_memory="4G"`."""
    known: dict[str, tuple[str, Option]] = {}
    for command in COMMANDS.values():
        for name, option in command.options.items():
            known |= dict.fromkeys((flag(name), option.short), (name, option))

    def keyword(match: re.Match[str]) -> str:
        negated = match[1] not in known and match[1].startswith("--no-")
        if (found := known.get(match[1].replace("--no-", "--") if negated else match[1])) is None:
            return match[0]
        (name, option), following = found, match[2] or ""
        word = following[1:]
        if isinstance(option, Switch):
            return f"{name}={not negated}{following}"
        choices = [*option.metavar.split("|"), "min", "none", "zeros"]
        if word.isdecimal() or (word.isupper() and word.isalpha()):
            return f"{name}={word}"
        if word[:1].isdigit() or word.split(",")[0] in choices or (word and match[1] == "-s"):
            return f'{name}="{word}"'
        return name + following

    return _FLAG.sub(keyword, message)
