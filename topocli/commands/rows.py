"""The rows of a layer that count: all of them, a group, or a random draw."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from topocli import runtime
from topocli.core.arrays import Array, Ints
from topocli.core.moments import Moments
from topocli.engine.work import Item
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.sources.geometry import Geometry
from topocli.sources.settle import Source
from topocli.sources.stored import Deferred
from topocli.summaries.summary import Size


class Rows(NamedTuple):
    """Some samples of a layer, in order, or all of them."""

    label: str
    geometry: Geometry
    samples: Ints | None = None

    @property
    def n(self) -> int:
        return self.geometry.n if self.samples is None else len(self.samples)

    @property
    def numbers(self) -> Ints:
        return np.arange(self.n) if self.samples is None else self.samples

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.geometry.layer.width

    @property
    def in_any_order(self) -> bool:
        return self.geometry.held is not None or self.geometry.layer.views[0].stored.random_access

    def streamable(self) -> "Rows":
        """With its rows in memory, unless they can be read a block at a time as they lie."""
        whole = isinstance(self.geometry.layer.views[0].stored, Deferred)
        if self.geometry.held is not None or (self.samples is None and not whole):
            return self
        samples = np.sort(self.numbers)
        held = self.geometry.layer.read(samples)
        return self._replace(geometry=replace(self.geometry, held=held, held_samples=samples))

    def take(self, rows: slice | Ints) -> Array:
        layer = self.geometry.layer
        if self.geometry.held is not None:
            return self.geometry.rows(np.r_[rows] if self.samples is None else self.samples[rows])
        if isinstance(rows, slice):
            return layer.block(rows)
        if self.in_any_order and len(rows) < self.n / 50:
            return np.concatenate([layer.block(slice(k, k + 1)) for k in rows.tolist()])
        return layer.read(rows)

    def narrowed(self, chosen: Ints | None) -> "Rows":
        return self if chosen is None else self._replace(samples=self.numbers[chosen])

    def item(self, standardize: Moments | bool) -> Item:
        geometry = self.geometry
        width = 0 if geometry.precomputed else geometry.layer.width
        return Item(
            self.label,
            Size(self.n, width, geometry.metric in ("cosine", "correlation")),
            geometry.nbytes(self.n, bool(standardize)),
            partial(geometry.space, self.samples, standardize),
        )


class Samples(NamedTuple):
    """The rows that were used: their numbers in the source, and what to call them."""

    numbers: Ints
    names: Array

    def called(self, rows: Array) -> list[str]:
        return list(map(str, self.names[rows]))

    def copying(self, originals: "Samples", places: Ints) -> dict[str, Array]:
        """The table of the rows that copy the originals at some `places`, which are else −1."""
        (rows,) = np.nonzero(places >= 0)
        return {
            "row": self.numbers[rows], "sample": self.names[rows],
            "copy_of": originals.numbers[places[rows]],
        }  # fmt: skip


def rows_of(options: Options, sources: Sequence[Source]) -> list[Rows]:
    """Every layer of every source."""
    found = [
        Rows(layer.label, Geometry.of(layer, options.of_input("metric", side)))
        for side, source in enumerate(sources)
        for layer in source.layers
    ]
    for rows in found:
        if rows.geometry.precomputed and options.given.get("standardize"):
            runtime.note(f"--standardize has no effect on {rows.label}, which holds distances")
    return found


def derived_from(options: Options, members: Sequence[Rows], size: int | None) -> dict[str, Any]:
    """What `like` must know of these rows, to take others in the same way."""
    square = any(r.geometry.layer.n == r.geometry.layer.width for r in members)
    given = {"metric": "given"} if square and "euclidean" in options.metric else {}
    return given | ({"sample": size} if options.sample == "min" else {})


def draw(generator: np.random.Generator, n: int, size: int | None) -> Ints | None:
    return None if size is None or size >= n else np.sort(generator.choice(n, size, replace=False))


def sample_size(options: Options, members: Sequence[Rows]) -> int | None:
    size = options.sample
    if size == "min":
        size = options.earlier["derived"].get("sample") or min(rows.n for rows in members)
    for rows in members if size else ():
        if size > rows.n:
            raise InputError(
                f"--sample {size} is more than the {rows.n} rows of {rows.label}. Use --sample min "
                "or less."
            )
    if options.trials > 1 and (whole := [rows.label for rows in members if rows.n == size]):
        runtime.note(f"every trial draws all the rows of {whole[0]}, so it has no error bar")
    return size  # type: ignore[no-any-return]


def drawn(members: Sequence[Rows], size: int | None, trials: int, seed: int) -> list[list[Rows]]:
    """Each trial's rows, drawn from each set on its own."""
    if size is None:
        return [list(members)]
    generators = (np.random.default_rng([seed, 0, trial]) for trial in range(trials))
    return [[rows.narrowed(draw(each, rows.n, size)) for rows in members] for each in generators]


def drawn_alike(
    layers: Sequence[Rows], size: int | None, trials: int, seed: int
) -> list[list[Rows]]:
    """Each trial's rows, the same samples of every layer."""
    places = layers[0]._replace(samples=None)
    return [
        [rows.narrowed(chosen.samples) for rows in layers]
        for (chosen,) in drawn([places], size, trials, seed)
    ]
