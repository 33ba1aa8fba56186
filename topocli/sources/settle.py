"""The one step from a source's arrays to its layers: it settles order, axes, mask and ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from topocli import runtime
from topocli.errors import InputError
from topocli.sources.collection import Collection, Member, arranged, open_source
from topocli.sources.ids import IdFinder
from topocli.sources.layer import Layer
from topocli.sources.masks import DefaultMasks, open_masks, with_masks
from topocli.sources.members import Reading, grouped, wanted_members, why_not_a_layer
from topocli.sources.names import listing, naturally, numbered
from topocli.sources.view import View, require_same_columns

T = TypeVar("T")

_FEATURES_FROM = 64  # a last axis this long, unlike the one before it, may not be an image's width


class Source(NamedTuple):
    label: str
    layers: list[Layer]
    ordered: bool = True  # something settles their order besides the alphabet

    def require_order(self, purpose: str) -> None:
        if not self.ordered:
            names = [layer.name for layer in self.layers]
            raise InputError(
                f"{purpose} depends on the order of the layers of {self.label}, which neither its "
                f"format nor their names give: {listing(names, 6)}. Name them in order, with an "
                "--include for each, or give --order natural to accept that one."
            )

    @property
    def views(self) -> list[View]:
        """The first of each layer."""
        return [layer.views[0] for layer in self.layers]


def open_layers(source: Any, reading: Reading, placeholder: str = "array") -> Source:
    return layers_of(open_source(source, reading.selection, placeholder), reading)


def layers_of(collection: Collection, reading: Reading) -> Source:
    reasons = [why_not_a_layer(member, reading) for member in collection.members]
    members, notes = wanted_members(collection, reasons, "layers"), list[str]()
    members, ordered = arranged(members, reading.selection.include)
    if reading.order == "natural":
        members, ordered = naturally(members, lambda member: member.name), True
    groups = grouped(collection, members, reading.members)
    if reading.members != "layers":
        ordered = ordered or numbered(list(groups)) or members[0].siblings.ordered
    nth = collection.nth
    if nth is not None and reading.layer_axis is None:
        groups, nth = _nth_of_each_file(collection, groups, ordered), None
        members = [member for parts in groups.values() for member in parts]
    for member in members:
        _check_shape(member, reading, notes)
    masks = [] if reading.mask is None or reading.mask_word else open_masks(reading.mask)
    defaults, ids = DefaultMasks(), IdFinder()

    layers = []
    for name, parts in groups.items():
        label = parts[0].label if len(parts) == 1 else collection.label
        indices = _layer_indices(parts, reading)
        for index in indices if nth is None else [_nth(indices, nth, label)]:
            views = [_view(member, index, reading, defaults) for member in parts]
            if masks and _are_tokens(views, masks):
                views = with_masks(views, masks)
            for view in views:
                _check_image(view, reading)
            _check_widths(views, reading)
            require_same_columns(views)
            own, own_label = name, label
            if index is not None:
                own = f"layer_{index}" if len(parts) == len(members) else f"{name}/layer_{index}"
                own_label = f"layer {index} of {label}"
            elif 1 < len(parts) < len(members):
                own_label = f"{name} of {label}"
            paths = frozenset(member.path.absolute() for member in parts if member.path)
            layers.append(Layer(own, own_label, views, paths=paths))
            layers[-1].find_ids = ids.of(layers[-1], parts, reading.members)

    source = Source(collection.label, layers, ordered)
    deepest = max((view.shape for view in source.views), key=len)
    if masks and len(deepest) > 3 and all(view.mask is None for view in source.views):
        raise InputError(
            f"--mask needs (samples, tokens, features), not {deepest}. Try --layer-axis."
        )
    if defaults.used:
        notes.append(f"{collection.label}: padding is left out, as its attention_mask marks it")
    for note in notes + _assumptions([v for v in source.views if v.sample_axis is not None]):
        runtime.note(note)
    return source


def _nth(items: Sequence[T], nth: int, label: str) -> T:
    if not -len(items) <= nth < len(items):
        raise InputError(
            f"{label} has {len(items)} layers, so there is no @{nth}. They count from 0."
        )
    return items[nth]


def _nth_of_each_file(
    collection: Collection, groups: dict[str, list[Member]], ordered: bool
) -> dict[str, list[Member]]:
    by_file: dict[str, list[str]] = {}
    for name, (member, *_) in groups.items():
        by_file.setdefault(member.file * (name.startswith(f"{member.file}/")), []).append(name)
    chosen = {}
    for file, names in by_file.items():
        known = ordered or (file and arranged([groups[name][0] for name in names], ())[1])
        layers = [Layer(name, name, []) for name in names]
        Source(file or collection.label, layers, bool(known)).require_order(f"@{collection.nth}")
        name = _nth(names, collection.nth or 0, file or collection.label)
        chosen[file or name] = groups[name]
    return chosen


def _are_tokens(views: Sequence[View], masks: Sequence[Member]) -> bool:
    """Three axes are. More are only if they start with the masks' samples and tokens."""
    rows, shape = sum(view.shape[0] for view in views), views[0].shape
    if len(shape) <= 3:
        return len(shape) == 3
    stacked = masks[0].stored.shape in (shape[1:3], shape[:3:2])
    return not stacked and masks[0].stored.shape in ((rows, shape[1]), shape[:2])


def _assumptions(views: Sequence[View]) -> list[str]:
    """Notes on the readings that the arrays themselves could not confirm."""
    notes = []
    if flat := [view for view in views if len(view.shape) > 2 and not view.pool]:
        view = flat[0]
        notes.append(
            f"{view.label}{' and others' * (len(flat) > 1)}: the shape {view.shape} is flattened "
            f"to {view.shape[0]} samples of {view.width} features; see --pool and --layer-axis"
        )
    pooled = [view for view in views if len(view.shape) == 3 and view.pool in ("mean", "last")]
    if bare := [view for view in pooled if view.mask is None and view.zeros == "ask"]:
        notes.append(
            f"{bare[0].label}{' and others' * (len(bare) > 1)}: there is no mask, so all "
            f"{bare[0].shape[1]} tokens count as real; see --mask"
        )
    return notes


def _check_shape(member: Member, reading: Reading, notes: list[str]) -> None:
    stored, shape = member.stored, member.stored.shape
    if stored.doubt:
        raise InputError(stored.doubt)
    if 0 in shape or not shape:
        raise InputError(f"{member.label} has no values to compare: its shape is {shape}.")
    if len(shape) == 1 and reading.members != "samples" and reading.metric != "precomputed":
        raise InputError(
            f"{member.label} is a vector of {shape[0]}. Use --metric precomputed if it holds "
            "condensed distances, or save it as (samples, features)."
        )
    if (names := listing([name for name in stored.beside if name])) and not notes:
        notes.append(f"{member.label}: columns not read as features: {names}")


def _layer_indices(parts: Sequence[Member], reading: Reading) -> Sequence[int | None]:
    axis, least = reading.layer_axis, 2 if reading.members == "samples" else 3
    if axis is None:
        return [None]
    for member in parts:
        if (
            len(member.stored.shape) < least
            or member.stored.shape[axis] != parts[0].stored.shape[axis]
        ):
            raise InputError(
                f"{member.label} has the shape {member.stored.shape}, which does not fit "
                f"--layer-axis {axis}. For one of two inputs alone, write --layer-axis "
                f"{axis},none or none,{axis}."
            )
    return range(parts[0].stored.shape[axis])


def _view(member: Member, index: int | None, reading: Reading, defaults: DefaultMasks) -> View:
    sample_axis = reading.sample_axis * (len(member.stored.shape) > 1)
    view = View(
        member.label,
        member.stored,
        None if index is None else (reading.layer_axis or 0, index),
        None if reading.members == "samples" else sample_axis,
        reading.pool,
        reading.channels == "last",
        padding=reading.padding,
        zeros={"none": "data", "zeros": "padding"}.get(reading.mask_word, "ask"),
    )
    return defaults.apply(view, member) if reading.mask is None else view


def _check_image(view: View, reading: Reading) -> None:
    shape = view.shape
    if view.pooled and view.is_image:
        if reading.pool != "mean":
            raise InputError(
                f"--pool {reading.pool} needs (samples, tokens, features), and {view.label} "
                f"gives {shape}. Use --pool mean for images, or --layer-axis for stacked layers."
            )
        unusual = shape[1] == shape[2] or shape[-1] >= _FEATURES_FROM or view.sample_axis is None
        if reading.channels is None and shape[-1] != shape[-2] and unusual:
            raise InputError(
                f"{view.label} has the shape {view.stored.shape}, which may not be channels, "
                "then height and width. Give --channels first or last, or --layer-axis if it has "
                "layers."
            )


def _check_widths(views: Sequence[View], reading: Reading) -> None:
    for view in views:
        if view.width != views[0].width:
            remedy = (
                "Leave one out with --exclude"
                if view.pool or len(view.shape) < 3
                else "Use --pool mean"
            )
            raise InputError(
                f"{view.label} gives {view.width} features and {views[0].label} gives "
                f"{views[0].width}, so they are not {reading.members} of one layer. {remedy}."
            )
