"""Computing the cells whose layers are in memory together, each shared part once."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from topocli import runtime
from topocli.core.passes import Share
from topocli.engine.plan import Plan
from topocli.engine.work import Outcome, Work
from topocli.errors import Undefined
from topocli.summaries.subjects import Pair, Representation, Shuffled, Subject
from topocli.summaries.survey import Request, survey, survey_part


class Block:
    def __init__(
        self,
        members: Mapping[int, Representation],
        cells: Sequence[Sequence[int]],
        work: Work,
        plan: Plan,
    ) -> None:
        self._members, self._cells, self._work, self._plan = members, cells, work, plan
        self._functions = {q.name: q.bound(q.function, work.options) for q in work.quantities}
        self._chances = {
            q.name: q.bound(q.chance, work.options)
            for q in work.quantities
            if q.chance and work.closed_forms
        }
        # The first shuffles share the pass with the rows as they are.
        self._batches = [range(min(plan.batch, work.turns) + 1)]
        for start in range(plan.batch + 1, work.turns + 1, plan.batch):
            self._batches.append(range(start, min(start + plan.batch, work.turns + 1)))

    def _subjects(self, turn: int) -> list[Any]:
        last = {cell[-1]: self._members[cell[-1]] for cell in self._cells}
        if turn:
            orders = {
                n: np.random.default_rng([*self._work.seed, turn - 1]).permutation(n)
                for n in {member.n for member in last.values()}
            }
            last = {k: Shuffled(member, orders[member.n]) for k, member in last.items()}
        return [
            Pair(self._members[cell[0]], last[cell[1]]) if len(cell) == 2 else last[cell[0]]
            for cell in self._cells
        ]

    def _requests(self, turns: range) -> list[Request]:
        return [(self._work.summaries(turn), self._subjects(turn)) for turn in turns]

    def part(self, share: Share) -> list[Any]:
        """One share of the pass over the tiles, for `evaluate` in another process."""
        return survey_part(self._requests(self._batches[0]), share)

    def evaluate(self, done: Callable[[int, Outcome], None], parts: Sequence[Any] = ()) -> None:
        """Call `done` with each cell's number and outcome."""
        found: dict[int, dict[int, Outcome]] = {k: {} for k in range(len(self._cells))}

        def compute(job: tuple[int, int, Any]) -> None:
            k, turn, subjects = job
            subject, subjects[k] = subjects[k], None  # so that its memory goes with it
            turns = found[k]
            turns[turn] = self._values(subject, turn)
            if len(turns) > self._work.turns and found.pop(k, {}):
                outcome = turns[0]
                for later in range(1, len(turns)):
                    for name, values in turns[later].items():
                        outcome.setdefault(name, []).extend(values)
                done(k, outcome)

        with runtime.stage("Shuffles", len(self._batches)) as advance:
            for turns in self._batches:
                requests = self._requests(turns)
                survey(requests, () if turns.start else parts)
                jobs = [
                    (k, turn, subjects)
                    for k in range(len(self._cells))
                    for turn, (_, subjects) in zip(turns, requests, strict=True)
                ]
                runtime.parallel_map(compute, jobs, self._plan.cell_seconds, self._plan.at_once)
                advance(1)

    def _values(self, subject: Subject, turn: int) -> Outcome:
        subject.memory = self._plan.spare
        outcome: Outcome = {}
        for name in (each.name for each in self._work.in_turn(turn)):
            try:
                outcome[name] = [self._functions[name](subject)]
                if not turn:
                    chance = self._chances.get(name)
                    outcome[name].append(chance(subject) if chance else math.nan)
            except Undefined as undefined:
                outcome[name] = [math.nan] * (1 if turn else 2)
                what, why = undefined.args
                if not turn:
                    outcome.setdefault("", []).append(f"{name} is undefined for {what}: {why}")
        return outcome
