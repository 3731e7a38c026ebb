"""Races the finalists inside the user's program. One run tries one for every layer at once."""

import logging
from collections.abc import Callable, Iterator
from math import hypot, prod

from gemm_tuner.acl.launches.layers import Look
from gemm_tuner.journal.program_runs import Raced
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.geometry import Role, Size3, global_size
from gemm_tuner.problem.local_sizes import untuned_lws
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.program.launcher import ProgramFailed
from gemm_tuner.program.lineup import Field, Group, Lineup, Pick
from gemm_tuner.program.runs import Program
from gemm_tuner.program.scores import Score, Scores
from gemm_tuner.results.noise import STANDARD_ERRORS

log = logging.getLogger(__name__)

FEWEST_HEATS, HEATS = 4, 8  # runs that try new configs
FEWEST_SIZE_HEATS, SIZE_HEATS = 2, 6  # and new local sizes
REPEATS = 2
PATIENCE, WORTH_A_RUN = 2, 0.003  # so many runs in a row that save less of the time end a stage
LEAST_GAIN = 0.01  # a layer stays with ACL for less
_STEPS = ((0.5, 1, 1), (1, 2, 1), (2, 0.5, 1), (0.5, 2, 1), (1, 0.5, 1), (2, 1, 1), (1, 1, 2))
_LARGEST_WORK_GROUP = 256


class Finals:
    def __init__(self, program: Program, field: Field) -> None:
        self._program, self._field, self._scores = program, field, Scores(field)
        self._groups = list(field.finalists)
        self._network_us = 0.0
        self._has_obeyed = False

    def run(self) -> Lineup:
        """Each layer's fastest pick, or ACL's own where that is not beaten beyond noise."""
        inference = self._program.time(self._field.files({}))
        self._scores.note({}, inference)
        self._network_us = sum(inference.breakdown())
        self._stage(self._next_finalist, FEWEST_HEATS, HEATS)
        self._race_acls_sizes()
        self._stage(self._next_sizes, FEWEST_SIZE_HEATS, SIZE_HEATS)
        self._race({})
        for _ in range(REPEATS):
            self._race({group: self._best(group, -STANDARD_ERRORS) for group in self._groups})
        return {x: pick for group in self._groups for x, pick in self._winner(group).items()}

    def results(self, lineup: Lineup) -> Iterator[Raced]:
        for number, pick in lineup.items():
            layer, acls = self._field.layers[number], self._field.acls[number]
            if acls in self._scores.of(number, acls.config):
                times_us = (self._score({number: x}).time_us / layer.count for x in (pick, acls))
                sizes = self._field.local_sizes(number, pick)
                yield Raced(layer.run_with(pick.config), sizes, *(round(x, 3) for x in times_us))

    def _stage(self, propose: Callable[[Group], Lineup | None], fewest: int, most: int) -> None:
        """A shape with nothing new to try repeats the pick that is most in doubt."""
        idle = 0
        for number in range(most):
            before_us, new = self._total_us(), {group: propose(group) for group in self._groups}
            if (idle >= PATIENCE and number >= fewest) or not any(new.values()):
                return
            self._race({x: new[x] or self._best(x, -STANDARD_ERRORS) for x in self._groups})
            saved = (before_us - self._total_us()) / self._network_us
            log.debug("A run in the program saved %.1f%% more", 100 * saved)
            idle = 0 if saved >= WORTH_A_RUN else idle + 1

    def _next_finalist(self, group: Group) -> Lineup | None:
        return next(filter(self._is_new, self._field.finalists[group]), None)

    def _race_acls_sizes(self) -> None:
        """ACL's tuner sees the leaders' real kernels, though it launches each size only once."""
        leaders = {x: pick for group in self._groups for x, pick in self._best(group).items()}
        keys = {x: self._field.keys(x, pick.config)[Role.GEMM] for x, pick in leaders.items()}
        files = self._field.files(leaders)
        for key in keys.values():
            files.table.rows.pop(key, None)
        rows = self._program.tune(files).rows
        for number, key in keys.items():
            x, y, z, *_ = rows.get(key, leaders[number].lws)
            leaders[number] = leaders[number]._replace(lws=(x, y, z))
        self._race({group: {x: leaders[x] for x in group} for group in self._groups})

    def _next_sizes(self, group: Group) -> Lineup | None:
        """The leaders, each at an untried neighbour of its best local size."""
        lineup = {}
        for number, pick in self._best(group).items():
            experiment = self._field.layers[number].run_with(pick.config)
            known = self._scores.of(number, pick.config)
            sizes = (x.lws for x in sorted(known, key=known.__getitem__) if x.lws != DRIVER_LWS)
            start = next(sizes, untuned_lws(experiment, Role.GEMM, Device("")))
            options = (
                pick._replace(lws=x) for x in _around(start, global_size(experiment, Role.GEMM))
            )
            lineup[number] = next((x for x in options if self._is_new({number: x})), pick)
        return lineup if self._is_new(lineup) else None

    def _race(self, parts: dict[Group, Lineup], is_retry: bool = False) -> None:
        """If the program fails, halves the field until the shapes to blame are found."""
        lineup = {number: pick for part in parts.values() for number, pick in part.items()}
        try:
            inference = self._program.time(self._field.files(lineup), is_risky=True)
        except ProgramFailed as failure:
            if not is_retry:  # this raises if the program no longer runs at all
                self._scores.note({}, self._program.time(self._field.files({})))
            if len(parts) <= 1:
                self._disqualify(lineup, failure)
                return
            groups = list(parts)
            for half in groups[: len(groups) // 2], groups[len(groups) // 2 :]:
                self._race({group: parts[group] for group in half}, is_retry=True)
            return
        as_planned = self._scores.note(lineup, inference)
        changed = {x for x, pick in lineup.items() if self._look(x, pick) != self._look(x, None)}
        if len(changed) > 1 and changed.isdisjoint(as_planned) and not self._has_obeyed:
            raise TunerError("the program ignores the .mlgo file: ACL launched its own choices")
        self._has_obeyed |= bool(changed & as_planned)

    def _disqualify(self, lineup: Lineup, failure: ProgramFailed) -> None:
        for number, pick in lineup.items():
            self._scores.tried.add((number, pick))
            if pick.config != self._field.acls[number].config:
                self._scores.forget(number, pick.config)
            experiment = self._field.layers[number].run_with(pick.config)
            log.warning("Leaving out %s: with it, %s", experiment, str(failure).splitlines()[0])

    def _look(self, number: int, pick: Pick | None) -> Look:
        config = (pick or self._field.acls[number]).config
        return Look.of(self._field.layers[number].run_with(config))

    def _is_new(self, lineup: Lineup) -> bool:
        return not self._scores.tried.issuperset(lineup.items())

    def _best(self, group: Group, errors: float = 1.0) -> Lineup:
        """By the time plus so many errors. Below 0, that favours what has run least."""
        acls = {number: self._field.acls[number] for number in group}
        options = (self._at_best_sizes(x, errors) for x in (acls, *self._field.finalists[group]))
        timed = filter(None, options)
        return min(timed, key=lambda lineup: self._score(lineup).bound_us(errors), default=acls)

    def _at_best_sizes(self, lineup: Lineup, errors: float) -> Lineup | None:
        known = {number: self._scores.of(number, pick.config) for number, pick in lineup.items()}
        if not all(known.values()):
            return None
        return {
            x: min(own, key=lambda pick: own[pick].bound_us(errors)) for x, own in known.items()
        }

    def _winner(self, group: Group) -> Lineup:
        """No layer may lose for the sake of another with its shape."""
        acls = {number: self._field.acls[number] for number in group}
        if not all(pick in self._scores.of(x, pick.config) for x, pick in acls.items()):
            return acls
        options = (self._at_best_sizes(x, 1.0) for x in (acls, *self._field.finalists[group]))
        fit = [
            lineup
            for lineup in filter(None, options)
            if self._beats(lineup, acls)
            and not any(self._beats({x: acls[x]}, {x: lineup[x]}) for x in group)
        ]
        return min(fit, key=lambda lineup: self._score(lineup).bound_us(1.0), default=acls)

    def _beats(self, lineup: Lineup, rival: Lineup) -> bool:
        own, other = self._score(lineup), self._score(rival)
        noise_us = STANDARD_ERRORS * hypot(own.error_us, other.error_us)
        return other.time_us - own.time_us > max(noise_us, LEAST_GAIN * other.time_us)

    def _score(self, lineup: Lineup) -> Score:
        nothing = Score(0.0, 0.0)
        scores = (self._scores.of(x, pick.config).get(pick, nothing) for x, pick in lineup.items())
        return Score.total(scores)

    def _total_us(self) -> float:
        return sum(self._score(self._best(group)).time_us for group in self._groups)


def _around(lws: Size3, gws: Size3) -> Iterator[Size3]:
    for step in _STEPS:
        x, y, z = (
            int(min(size, total) * by) for size, total, by in zip(lws, gws, step, strict=True)
        )
        if (
            1 < prod((x, y, z)) <= _LARGEST_WORK_GROUP
            and x <= gws[0]
            and y <= gws[1]
            and z <= gws[2]
        ):
            yield x, y, z
