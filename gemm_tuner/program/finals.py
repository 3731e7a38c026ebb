"""Races the finalists inside the user's program. One run tries one for every layer at once."""

import logging
from collections.abc import Iterator
from math import hypot

from gemm_tuner.acl.launches.layers import Look
from gemm_tuner.journal.program_runs import Raced
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.geometry import Role
from gemm_tuner.program.launcher import ProgramFailed
from gemm_tuner.program.lineup import Field, Group, Lineup, Pick
from gemm_tuner.program.runs import Program
from gemm_tuner.program.scores import Scores, TimeEstimate
from gemm_tuner.results.noise import STANDARD_ERRORS

log = logging.getLogger(__name__)

FEWEST_HEATS, HEATS = 4, 8  # runs that try new finalists
PATIENCE, WORTH_A_HEAT = 2, 0.003  # so many in a row that save less of the kernels' time end them
REPEATS = 4
LEAST_GAIN = 0.01  # a layer stays with ACL for less


class Finals:
    def __init__(self, program: Program, field: Field) -> None:
        self._program, self._field, self._scores = program, field, Scores(field)
        self._groups = list(field.finalists)
        self._has_obeyed = False

    def run(self) -> Lineup:
        """Each layer's fastest pick, or ACL's own where that is not beaten beyond noise."""
        baseline = self._program.time(self._field.files({}))
        self._scores.note({}, baseline)
        self._run_heats(sum(baseline.breakdown()))
        self._race_acls_sizes()
        for _ in range(REPEATS):
            self._race({group: self._most_in_doubt(group) for group in self._groups})
        return {x: pick for group in self._groups for x, pick in self._winner(group).items()}

    def results(self, lineup: Lineup) -> Iterator[Raced]:
        for number, pick in lineup.items():
            layer, acls = self._field.layers[number], self._field.acls[number]
            if acls in self._scores.of(number, acls.config):
                times_us = (self._score({number: x}).time_us / layer.count for x in (pick, acls))
                sizes = self._field.local_sizes(number, pick)
                yield Raced(layer.run_with(pick.config), sizes, *(round(x, 3) for x in times_us))

    def _run_heats(self, network_us: float) -> None:
        idle = 0
        for number in range(HEATS):
            finalists = self._field.finalists
            new = {x: next(filter(self._is_new, finalists[x]), None) for x in self._groups}
            if not any(new.values()) or (idle >= PATIENCE and number >= FEWEST_HEATS):
                return
            before_us = self._total_us()
            self._race({group: new[group] or self._most_in_doubt(group) for group in self._groups})
            saved = (before_us - self._total_us()) / network_us
            log.debug("Round %d in the program saved %.1f%%", number + 1, 100 * saved)
            idle = 0 if saved >= WORTH_A_HEAT else idle + 1

    def _race_acls_sizes(self) -> None:
        """ACL's tuner sees the leaders' real kernels, though it launches each size only once."""
        leaders = {x: pick for group in self._groups for x, pick in self._best(group).items()}
        keys = {x: self._field.keys(x, pick.config)[Role.GEMM] for x, pick in leaders.items()}
        files = self._field.files(leaders)
        for key in keys.values():
            files.table.rows.pop(key, None)
        try:
            rows = self._program.tune(files).rows
        except ProgramFailed as failure:
            log.warning("Not trying the local sizes that ACL's tuner picks: %s", failure.what)
            return
        for number, key in keys.items():
            x, y, z, *_ = rows.get(key, leaders[number].lws)
            leaders[number] = leaders[number]._replace(lws=(x, y, z))
        self._race({group: {x: leaders[x] for x in group} for group in self._groups})

    def _race(self, parts: dict[Group, Lineup], is_retry: bool = False) -> None:
        """If the program fails, halves the field until the shapes to blame are found."""
        lineup = {number: pick for part in parts.values() for number, pick in part.items()}
        try:
            inference = self._program.time(self._field.files(lineup), is_risky=True)
        except ProgramFailed as failure:
            if not is_retry:  # this raises if the program no longer runs at all
                self._program.time(self._field.files({}))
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
            log.warning("Leaving out %s: with it, %s", experiment, failure.what)

    def _look(self, number: int, pick: Pick | None) -> Look:
        config = (pick or self._field.acls[number]).config
        return Look.of(self._field.layers[number].run_with(config))

    def _is_new(self, lineup: Lineup) -> bool:
        return not self._scores.tried.issuperset(lineup.items())

    def _most_in_doubt(self, group: Group) -> Lineup:
        """What may yet be the fastest, which favours what has run least."""
        return self._best(group, -STANDARD_ERRORS)

    def _best(self, group: Group, errors: float = 1.0) -> Lineup:
        """By the time plus so many errors."""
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

    def _score(self, lineup: Lineup) -> TimeEstimate:
        nothing = TimeEstimate(0.0, 0.0)
        scores = (self._scores.of(x, pick.config).get(pick, nothing) for x, pick in lineup.items())
        return TimeEstimate.total(scores)

    def _total_us(self) -> float:
        return sum(self._score(self._best(group)).time_us for group in self._groups)
