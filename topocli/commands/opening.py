"""From a call's options to its sources, its scores and the settings that its result records."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from topocli import runtime, scores
from topocli.errors import InputError
from topocli.options.kinds import flag
from topocli.options.parsed import Options
from topocli.results.tables import require_one_score
from topocli.sources.collection import split_source
from topocli.sources.layer import Layer
from topocli.sources.members import Reading
from topocli.sources.names import listing
from topocli.sources.settle import Source, open_layers
from topocli.sources.stored import Selection


def chosen_scores(options: Options, names: Iterable[str] | None = None) -> list[str]:
    command = options.command
    names = names or options.score or command.defaults["score"]
    chosen = scores.chosen(names, scores.of_kind(command.offered), command.name)
    if options.output and Path(options.output).suffix.lower() == ".npy":
        require_one_score(chosen)
    return chosen


def settings(
    options: Options, names: Sequence[str], metrics: Sequence[Iterable[str]]
) -> dict[str, Any]:
    """The options that change these quantities' values. `metrics` are those of each input."""
    found: dict[str, Any] = {}
    if metrics:
        found["metric"] = [each.pop() if len(each) == 1 else "auto" for each in map(set, metrics)]
        found["standardize"] = options.standardize
    used = dict.fromkeys(option for name in names for option in scores.QUANTITIES[name].options)
    found |= {name: options[name] for name in used if metrics or name not in ("rescale", "max_dim")}
    offered = map(scores.SCORES.__getitem__, scores.of_kind(options.command.offered))
    for name in sorted({o for score in offered for o in score.options} & options.given.keys()):
        if name not in used:
            runtime.note(f"{flag(name)} has no effect on {', '.join(names)}")
    return found | options.recorded()


def reading(options: Options, side: int) -> Reading:
    metric, pool, mask, layer_axis, sample_axis, channels, members = (
        options.of_input(name, side)
        for name in ("metric", "pool", "mask", "layer_axis", "sample_axis", "channels", "members")
    )
    include, exclude, labels = (options[k] or () for k in ("include", "exclude", "label_column"))
    return Reading(
        Selection(include, exclude, options.header, labels),
        metric, pool, mask, layer_axis and int(layer_axis), int(sample_axis or 0), channels,
        members or "layers", options.of_input("padding", side), options.order,
    )  # fmt: skip


def placeholder(side: int, count: int) -> str:
    """What to call an input that was given in Python."""
    return "array" if count == 1 else "ab"[side] if count == 2 else f"array_{side}"


def opened(options: Options, given: Sequence[Any]) -> list[Source]:
    options.require_one_value_each(len(given))
    return [
        open_layers(source, reading(options, side), placeholder(side, len(given)))
        for side, source in enumerate(given)
    ]


def only_layer(source: Source, command: str) -> Layer:
    if len(source.layers) > 1:
        last = source.layers[-1].label
        raise InputError(
            f"{source.label} holds {len(source.layers)} arrays, and {command} needs one: "
            f"{listing([layer.name for layer in source.layers], 40)}. Pick one, as in "
            f"{last if '::' in last or not last.startswith('layer ') else 'a file of its own'}, "
            "or use `topocli layers` for all, or --members if they are shards or samples."
        )
    return source.layers[0]


def member_name(source: Source, name: str, members: int, sources: int) -> str:
    """A member's own name, with its file's where several sources could share it."""
    if sources == 1:
        return name
    stem = Path(split_source(source.label)[0]).stem
    if members > 1:
        return f"{stem}/{name}"
    return stem if "::" not in source.label or name == stem else f"{stem}/{name}"


def file_names(sources: Sequence[Source]) -> list[str]:
    """A short name for each input."""
    labels = [source.label for source in sources]
    paths = [(Path(path), name) for path, name in map(split_source, labels)]
    for names in (
        [p.stem for p, _ in paths],
        [n for _, n in paths],
        [p.parent.name for p, _ in paths],
    ):
        if len(set(filter(None, names))) == len(names) and not any("*" in name for name in names):
            return names
    return distinct_names(labels, labels)


def distinct_names(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """The short names if they tell members apart, or else the full labels, numbered if need be."""
    for choice in (names, labels):
        if len(set(choice)) == len(choice):
            return list(choice)
    return [f"{label} #{k + 1}" for k, label in enumerate(labels)]


def described(label: str, total: int, used: int) -> dict[str, Any]:
    return {"source": label, "samples": used} | ({"sampled_from": total} if used < total else {})
