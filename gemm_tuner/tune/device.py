"""One device's share of `tune`: its searches, its winners, and the proof of their gain."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import NamedTuple

from msgspec import structs
from threadpoolctl import threadpool_limits

from gemm_tuner.acl.operators import recorded_choice
from gemm_tuner.acl.targets import GpuChoice, is_mali
from gemm_tuner.files.screen import counted
from gemm_tuner.inputs.given_configs import Configs
from gemm_tuner.inputs.layers import Inputs
from gemm_tuner.journal.effort import Effort, Stop
from gemm_tuner.measure.outlook import OUTLOOK
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import Layer, layer_key
from gemm_tuner.problem.measurement import Status
from gemm_tuner.results.evidence import baseline_gpu
from gemm_tuner.results.ranking import Ranking, rank
from gemm_tuner.results.settled import search_verdicts
from gemm_tuner.results.sources import DatedObservation, load_runs
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.search.budget import Budget
from gemm_tuner.search.candidates import Candidates, stake
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.prior import lessons_of
from gemm_tuner.search.proof import prove
from gemm_tuner.search.run import Search
from gemm_tuner.tune.folder import tell_of_other_layers
from gemm_tuner.tune.memory import remember
from gemm_tuner.tune.priors import PriorSources
from gemm_tuner.tune.steps import timed

log = logging.getLogger(__name__)

# A CPU is slow and noisy, and no Mali uses its files, so by default it gets only this long.
CPU_LIMIT_S = 60.0
LEAST_PART_S = 10.0  # a shorter search of so many layers would settle none
PROOF_SHARE, LEAST_PROOF_S = 0.1, 1.0  # of a time budget, and on top of it


class SearchOutcome(NamedTuple):
    session: Session
    effort: Effort
    ranking: Ranking | None  # None if nothing ran
    dated: Sequence[DatedObservation] = ()

    @property
    def fault(self) -> str:
        reasons = Counter(each.reason for each in self.session.past).most_common(1)
        reason = reasons[0][0] if reasons else "the search ended first"
        return f"no experiment ran on {self.session.setup.device.name}: {reason}"


class DeviceSearch:
    def __init__(
        self,
        session: Session,
        gpu: GpuChoice,
        given: Inputs,
        wanted: Configs | None,
        budget: Budget,
        priors: PriorSources,
    ) -> None:
        """Raises if no layer can be tuned."""
        self._session, self._gpu = session, gpu
        baseline = baseline_gpu(gpu, session.setup.device)
        self.networks = given.on(baseline, is_brief=True)
        if is_mali(session.setup.device):  # another GPU's tuner CSV does not say what runs here
            own = [
                structs.replace(x, default_config=recorded_choice(x, baseline))
                for x in self.networks.layers
            ]
            self.networks = self.networks._replace(layers=own)
        self._reach = given.reach(baseline)
        for each in self._reach:
            # A warning comes now, while there is time to think again.
            log.log(logging.WARNING if each.is_little else logging.DEBUG, "%s", each)
        layers = self.networks.layers
        self._prior = prior = priors.of(session, layers, baseline)
        self._candidates = Candidates(session, baseline, layers, wanted, budget.seconds, prior)
        self._readings = 1

    def run(self, budget: Budget, seed: int) -> SearchOutcome:
        session, started = self._session, time.monotonic()
        capabilities, layers = session.runner.capabilities, self._candidates.layers
        tell_of_other_layers(session, layers)
        limit_s = budget.seconds or inf
        if budget == Budget() and not session.setup.device.is_gpu and capabilities.takes_time:
            limit_s = CPU_LIMIT_S
            log.debug("On a CPU the search ends within %d s, unless you give --budget", limit_s)
        stage = f"Tuning {counted(len(layers), 'layer')} on {session.setup.device.name}"
        OUTLOOK.begin_device(stage, limit_s)
        session.note_layers(*self.networks)
        earlier = search_verdicts(session.searches)
        settled = {layer: earlier.get(layer_key(layer), False) for layer in layers}
        scope = self._candidates.refused, self._reach
        session.note_search(self._gpu, settled, *scope)
        effort = self._search(budget, seed, started + limit_s, settled)
        session.note_search(self._gpu, settled, *scope)
        if not any(each.status is Status.OK for each in session.past):
            session.note_stop(effort)
            return SearchOutcome(session, effort, None)
        with timed("Choosing the winners"):
            ((results, dated),) = load_runs(session.folder)
            ranking = rank(results, self._gpu)
        if capabilities.takes_time and effort.stop is not Stop.INTERRUPTED:
            done = {layer_key(layer) for layer, is_settled in settled.items() if is_settled}
            remember(session.setup, (x for x in lessons_of(ranking) if layer_key(x.layer) in done))
        if capabilities.repeats and effort.stop not in (Stop.INTERRUPTED, Stop.LOST):
            ends = time.monotonic() + max(PROOF_SHARE * limit_s, LEAST_PROOF_S)
            keys: set[object] = {*map(layer_key, layers)}
            try:
                with timed("Proving the gain"), suppress(RunnerLost):
                    proofs = prove(
                        session, ranking, keys, self._readings, None if ends == inf else ends
                    )
                    ranking = replace(ranking, results=replace(results, proofs=proofs))
            except KeyboardInterrupt:
                effort = structs.replace(effort, stop=Stop.INTERRUPTED)
        session.note_stop(effort := structs.replace(effort, seconds=time.monotonic() - started))
        results = replace(ranking.results, course=replace(results.course, effort=effort))
        return SearchOutcome(session, effort, replace(ranking, results=results), dated)

    def _search(
        self, budget: Budget, seed: int, deadline: float, settled: dict[Layer, bool]
    ) -> Effort:
        """Searches the parts in turn, and marks the layers that settle."""
        parts = self._candidates.parts
        stakes = [sum(map(stake, part)) for part in parts]
        measurers, stops, gains_left = [], [], []
        try:
            for number in range(len(parts)):
                left_s = deadline - time.monotonic()
                if number and left_s < LEAST_PART_S / 4:
                    stops.append(Stop.TIME)
                    break
                if not len(space := self._candidates.space(number)):
                    continue
                share = max(stakes[number] / sum(stakes[number:]), 1 / (len(parts) - number))
                limit_s = min(max(left_s * share, LEAST_PART_S), left_s)
                # A part that has settled leaves its time to the later ones.
                own = Budget() if budget.seconds and number + 1 < len(parts) else budget
                measurers.append(
                    measurer := Measurer(self._session, space, seed, self._prior.lessons)
                )
                # The matrices are small, so the search's own threads do better than BLAS's.
                with threadpool_limits(1), OUTLOOK.part(number, len(parts)):
                    search = Search(measurer, self.networks.layers, own, seed, limit_s)
                    stops.append(stop := search.run())
                gains_left.append(search.stopping.gain_left)
                self._readings = max(self._readings, measurer.known.disturbance.readings)
                for layer, is_settled in zip(
                    space.layers, search.stopping.settled(stop), strict=True
                ):
                    settled[layer] |= bool(is_settled)
        except KeyboardInterrupt:
            stops.append(Stop.INTERRUPTED)
        except RunnerLost as error:
            log.warning("%s", error)
            stops.append(Stop.LOST)
        for measurer in measurers[-1:]:
            measurer.catch_up()
        searched = sum(len(each.space.layers) for each in measurers)
        size = sum(len(each.space) for each in measurers)
        if len(measurers) < len(parts):  # making the other parts' candidates would take seconds
            size = (
                round(size * len(settled) / searched)
                if searched
                else len(self._candidates.space(0))
            )
        is_known = len(gains_left) == len(parts) and None not in gains_left
        return Effort(
            size,
            sum(int(each.known.tried.sum()) for each in measurers),
            0.0,
            max(stops or [Stop.EXHAUSTED], key=list(Stop).index),
            max(filter(None, gains_left), default=0.0) if is_known else None,
            self._session.runner.capabilities.repeats,
        )
