"""Between sources and a sweep: refuse what cannot run, check every input, and keep what fits."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path

import numpy as np

from topocli import runtime
from topocli.commands.rows import Rows
from topocli.core.arrays import Ints
from topocli.core.moments import Moments
from topocli.engine.journal import Journal
from topocli.engine.remote import connected
from topocli.engine.sweep import Sweep, announce
from topocli.engine.work import Item, Work
from topocli.errors import InputError
from topocli.options.parsed import Options
from topocli.results.outputs import is_device, journal_path
from topocli.scores import SCORES
from topocli.sources.geometry import Geometry
from topocli.version import __version__

_WORTH_A_JOURNAL = 2.0  # seconds
_WORTH_HOLDING = 2**30  # bytes of rows that are needed only one layer at a time

Trials = Sequence[Sequence[Rows]]
Errand = tuple[Ints, Work]  # some cells, and what to do with each


@contextmanager
def sweeps(
    options: Options,
    trials: Trials,
    errands: Sequence[Errand],
    *,
    reserved: float = 0,
    pooled: bool = False,
    resumable: bool = False,
    combine: Callable[[list[Item]], list[Item]] = list,
) -> Iterator[Iterator[Sweep]]:
    """A sweep for each trial, which will be asked for those `errands`.

    `reserved` bytes are for the result. With `pooled`, all sets are standardized together.
    `combine` makes the engine's items from those of the rows.
    """
    _require_ordinal_scores_if_negative(trials[0], errands)
    with ExitStack() as stack:
        stack.enter_context(runtime.blas_threads())
        workers = stack.enter_context(connected(options.scheduler)) if options.scheduler else None
        items = [rows.item(options.standardize) for rows in trials[0]]
        first = Sweep(combine(items), options.budget, reserved, workers)
        times, sizes = zip(*(first.appraise(*errand) for errand in errands), strict=True)
        seconds = sum(times) * len(trials)

        holds, held = _wanted_rows(trials)
        # One grid needs its layers in memory anyway, unless it works on copies of them.
        copied = options.standardize or any(
            rows.samples is not None or rows.geometry.metric == "correlation" for rows in trials[0]
        )
        cells = errands[0][0]
        extra = held * (copied or (len(cells) > 1 and len(np.unique(cells)) == cells.size))
        too_much = extra > _WORTH_HOLDING and len(holds) > 2
        if workers or too_much or combine is not list or max(sizes) + extra > options.budget:
            holds, extra = dict.fromkeys(holds, False), 0

        output = Path(options.output).expanduser() if resumable and options.output else None
        path = journal_path(output) if output and not is_device(output) else None
        path = path if path and (seconds > _WORTH_A_JOURNAL or path.exists()) else None
        announce(seconds)

        def check(geometry: Geometry) -> None:
            geometry.check(holds[geometry], options.standardize, path is not None)
            advance(1)

        with runtime.stage("Reading", len(holds)) as advance:
            each = max(geometry.layer.nbytes for geometry in holds) * 5e-10
            runtime.parallel_map(check, holds, each, at_most=4)
        journal = Journal(path, _key(trials, errands, options.standardize)) if path else None

        def sweep(trial: Sequence[Rows]) -> Sweep:
            standardize = options.standardize and (_pooled(trial) if pooled else True)
            items = [rows.item(standardize) for rows in trial]
            return Sweep(combine(items), options.budget, reserved + extra, workers, journal)

        yield map(sweep, trials)


def _require_ordinal_scores_if_negative(layers: Sequence[Rows], errands: Sequence[Errand]) -> None:
    if all(each.ordinal for _, work in errands for each in work.quantities):
        return
    for rows in layers:
        if rows.geometry.least < 0:
            defined = ", ".join(name for name, score in SCORES.items() if score.ordinal)
            raise InputError(
                f"{rows.label} has negative distances, down to {rows.geometry.least:.3g}. Only the "
                f"scores of their order are defined there: {defined}. Pick from those with -s, or "
                "save distances if these are similarities."
            )


def _wanted_rows(trials: Trials) -> tuple[dict[Geometry, Ints | bool], int]:
    """The rows of each layer that some trial uses, or True for all, and their bytes."""
    uses: dict[Geometry, list[Rows]] = defaultdict(list)
    for rows in (rows for trial in trials for rows in trial):
        uses[rows.geometry].append(rows)
    holds: dict[Geometry, Ints | bool] = {}
    held = 0
    for geometry, own in uses.items():
        parts = [rows.samples for rows in own if rows.samples is not None]
        union = np.unique(np.concatenate(parts)) if len(parts) == len(own) else None
        holds[geometry] = True if union is None or len(union) == geometry.n else union
        if not geometry.precomputed:
            held += geometry.nbytes(geometry.n if union is None else len(union))
    return holds, held


def _key(trials: Trials, errands: Sequence[Errand], standardize: bool) -> str:
    """All that a journal's cells depend on."""
    digest = hashlib.sha256(f"{__version__} {standardize}".encode())
    for cells, work in errands:
        names = [each.name for each in work.quantities]
        digest.update(
            f"{names} {work.options} {work.shuffles} {work.closed_forms} {work.seed}".encode()
        )
        digest.update(cells.tobytes())
    for rows in (rows for trial in trials for rows in trial):
        digest.update(ascii([rows.label, rows.geometry.metric, rows.geometry.fingerprint]).encode())
        digest.update(rows.numbers.tobytes())
    return digest.hexdigest()


def _pooled(sets: Sequence[Rows]) -> Moments | bool:
    sets = [rows for rows in sets if not rows.geometry.precomputed]
    for rows in sets:
        if rows.geometry.layer.width != sets[0].geometry.layer.width:
            raise InputError(
                f"--standardize works over all sets together, but {rows.label} and {sets[0].label} "
                "differ in width. Score them in separate runs."
            )
    return bool(sets) and reduce(
        Moments.joined, (Moments.of(r.geometry.rows(r.samples)) for r in sets)
    )


def singles(count: int) -> Ints:
    """A cell for each item."""
    return np.arange(count)[:, None]
