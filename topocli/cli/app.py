"""The Typer application, built from the declarations of the public functions."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

import topocli
from topocli import scores
from topocli.api.command import COMMANDS, describe
from topocli.cli import printing
from topocli.errors import InputError
from topocli.options.kinds import Choice, Option, Switch, flag
from topocli.options.parsed import Command

_FORMAT = Choice(
    "table|json|csv", "For standard output. Default: a table on a terminal, else JSON.",
    panel="Output",
)  # fmt: skip
_QUIET = Switch("", "No progress and no notes.", short="-q", panel="Output")


class _PlainFlags:
    """Typer would show `<bool>` beside each flag, its own among them."""

    def get_params(self, context: Any) -> Any:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            parameter.metavar = " " if getattr(parameter, "is_flag", False) else parameter.metavar
        return parameters


class _Group(_PlainFlags, TyperGroup):
    pass


class _Subcommand(_PlainFlags, TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        if not context.resilient_parsing:
            self._refuse_repeats(context, arguments)
        return super().parse_args(context, arguments)

    def _refuse_repeats(self, context: Any, arguments: list[str]) -> None:
        """Typer would keep the last of an option's values, and drop the others in silence."""
        single = [p for p in self.params if isinstance(p, TyperOption) and not p.multiple]
        collecting = copy.copy(self)
        collecting.params = list(map(copy.copy, self.params))
        for parameter in collecting.params:
            parameter.multiple = isinstance(parameter, TyperOption)
        values = collecting.make_parser(context).parse_args(list(arguments))[0]
        for option in single:
            if len(set(values.get(option.name or "", ()))) > 1:
                raise InputError(
                    f"{option.opts[-1]} is given twice, with two values. Give it once."
                )


def _option(name: str, option: Option, help: str, words: Sequence[str]) -> Any:
    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    long, metavar = flag(name), option.metavar
    if isinstance(option, Switch) and option.negatable:
        long += f"/--no-{long[2:]}"
    if isinstance(option, Choice):
        words = metavar.split("|")
        metavar = "NAME"
        help = f"{' or '.join(filter(None, (', '.join(words[:-1]), words[-1])))}. {help}"
    declared = typer.Option(
        *filter(None, (option.short, long)), metavar=metavar, help=help, show_default=False,
        rich_help_panel=option.panel, autocompletion=complete if words else None,
    )  # fmt: skip
    return Annotated[option.typed | None, declared]


def _function(command: Command, wanted: bool) -> Callable[..., None]:
    """A function whose signature is the command's flags, as Typer wants it."""
    public = getattr(topocli, command.name)
    own = inspect.signature(public).parameters
    starred = [name for name, p in own.items() if p.kind is p.VAR_POSITIONAL]

    def function(format: str | None = None, quiet: bool | None = None, **flags: Any) -> None:
        given = {name: value for name, value in flags.items() if value not in (None, [], ())}
        sources = [given.pop(name) for name in command.arguments] if starred else [[]]
        format = format and _FORMAT.parse("format", format)
        with printing.watched(bool(quiet)):
            result = public(*sources[:-1], *sources[-1], **given)
        raise typer.Exit(printing.report(command.name, result, given, format, bool(quiet)))

    hints: dict[str, Any] = {}
    for name, argument in command.arguments.items():
        declared = typer.Argument(metavar=argument.metavar, help=argument.help, show_default=False)
        hints[name] = Annotated[list[str] if name in starred else str, declared]
    for name, option in command.options.items() if wanted else ():
        words = (scores.of_kind(command.offered) or list(scores.SCORES)) * (name == "score")
        hints[name] = _option(name, option, describe(command, name), words)
    for name, option in (("format", _FORMAT), ("quiet", _QUIET)) if wanted else ():
        hints[name] = _option(name, option, option.help, ())
    empty, only = inspect.Parameter.empty, inspect.Parameter.KEYWORD_ONLY
    required = {name for name, p in own.items() if p.default is empty}
    function.__annotations__ = hints
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                name, only, default=empty if name in required else None, annotation=hint
            )
            for name, hint in hints.items()
        ]
    )
    return function


def _version(wanted: bool) -> None:
    if wanted:
        print(f"topocli {topocli.__version__}")
        raise typer.Exit


def build(arguments: list[str]) -> typer.Typer:
    """The application, with options only for the command that `arguments` run."""
    app = typer.Typer(
        name="topocli",
        cls=_Group,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Start with: topocli compare a.h5 b.h5 c.h5 --plot models.html",
    )

    @app.callback(help="Compare saved neural-network activations by their topology.")
    def _(
        version: Annotated[
            bool,
            typer.Option("--version", callback=_version, is_eager=True, help="Show the version."),
        ] = False,
    ) -> None:
        pass

    for name, command in COMMANDS.items():
        examples = "\n\n".join(f"Example: topocli {example}" for example in command.examples)
        app.command(
            name, cls=_Subcommand, help=command.help, epilog=examples, rich_help_panel=command.panel
        )(_function(command, not arguments or name in arguments))
    return app
