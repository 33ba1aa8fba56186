"""Declaring a public function as a command. Its signature and docstring come from its options."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, get_args

from topocli import scores
from topocli.options.declared import declarations
from topocli.options.kinds import Argument, Option, listed
from topocli.options.parsed import Command

F = TypeVar("F", bound=Callable[..., Any])

COMMANDS: dict[str, Command] = {}


def describe(command: Command, name: str) -> str:
    """An option's help, with the choices and the default that it has in this command."""
    text, default = command.options[name].help, command.defaults[name]
    if name == "score" and command.offered:
        text += f" Any of {', '.join(scores.of_kind(command.offered))}."
    if isinstance(default, bool):
        negatable = getattr(command.options[name], "negatable", False)
        return text + f" Default: {'on' if default else 'off'}." * negatable
    if default is None or default == []:
        return text
    return f"{text} Default: {', '.join(map(str, listed(default)))}."


def _entry(name: str, hint: Any, text: str) -> str:
    kind = inspect.formatannotation(hint).replace("collections.abc.", "").replace("os.", "")
    return f"{name} : {kind}\n" + textwrap.indent(textwrap.fill(text, 84), "    ") + "\n"


def command(
    panel: str, *examples: str, offered: Sequence[str] = (), **defaults: Any
) -> Callable[[F], F]:
    """`offered` are the kinds of score that it takes, and `defaults` replace the options' own."""

    def declare(function: F) -> F:
        signature = inspect.signature(function)
        *positional, keywords = signature.parameters.values()
        (group,) = get_args(keywords.annotation)
        declared = {p.name: get_args(p.annotation)[1] for p in positional} | declarations(group)
        options = {name: each for name, each in declared.items() if isinstance(each, Option)}
        summary, _, rest = inspect.cleandoc(function.__doc__ or "").partition("\n")
        found = COMMANDS[function.__name__] = Command(
            function.__name__, summary, panel, examples,
            {name: each for name, each in declared.items() if isinstance(each, Argument)}, options,
            {name: option.default for name, option in options.items()} | defaults, offered,
        )  # fmt: skip

        only = inspect.Parameter.KEYWORD_ONLY
        parameters = [p.replace(annotation=get_args(p.annotation)[0]) for p in positional] + [
            inspect.Parameter(
                name, only, default=found.defaults[name], annotation=get_args(hint)[0]
            )
            for name, hint in group.__annotations__.items()
        ]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        entries = "".join(
            _entry(
                p.name,
                p.annotation,
                describe(found, p.name) if p.name in options else declared[p.name].help,
            )
            for p in parameters
        )
        before, heading, after = rest.partition("Returns\n")
        function.__doc__ = f"{summary}\n{before}Parameters\n----------\n{entries}\n{heading}{after}"
        return function

    return declare
