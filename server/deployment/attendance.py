"""Partners that may be late, silent or revoked: who is waited for, for how long, and what is remembered."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from fedcwan.common.deployment.store import ResumableError
from fedcwan.common.messages import Request
from fedcwan.common.study import Study
from fedcwan.common.wire import RUN_ID
from fedcwan.server.deployment.checkpoint import Checkpoint
from fedcwan.server.deployment.fleet_grid import FleetGrid
from fedcwan.server.exchange import GridPartners
from fedcwan.server.partners import REVOKED, Absence, Answer

# The result is safe by then, so a site that has gone is not waited for long.
VERDICT_SECONDS = 30


@dataclass(frozen=True)
class Patience:
    # Seconds for the sites to join, and for each round.
    deadline: float
    round_deadline: float
    # The fewest sites with which to start once the deadline has passed.
    quorum: int


@dataclass
class Attendance:
    grid: FleetGrid
    study: Study
    patience: Patience
    say: Callable[[str], None]
    checkpoint: Checkpoint | None = None
    _has_gathered: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.grid.node_ids)

    @property
    def revoked(self) -> set[str]:
        return set(self.names).difference(self.grid.roster())

    def exchange(self, round_number: int, requests: Mapping[str, Request]) -> dict[str, Answer | Absence]:
        for name in set(self.names) - set(requests):
            self.grid.dismiss(name)
        if round_number > self.study.rounds:
            return self._ask(round_number, requests, min(VERDICT_SECONDS, self.patience.round_deadline))
        answers = self.checkpoint.recall(round_number, requests) if self.checkpoint else {}
        origin = ", from the checkpoint" if answers else ""
        if not answers:
            # After a restart too, the sites get the whole deadline to come.
            answers = {} if self._has_gathered else self._latecomers(requests)
            self._has_gathered = True
            asked = {name: request for name, request in requests.items() if name not in answers}
            answers |= self._ask(round_number, asked, self.patience.round_deadline)
            if self.checkpoint:
                self.checkpoint.keep(round_number, requests, answers)
        absences = {name: answer for name, answer in answers.items() if isinstance(answer, Absence)}
        for name, absence in absences.items():
            self.grid.dismiss(name)
            is_kept = round_number > 0 and absence.reason != REVOKED
            self.say(f"{name} is absent. {absence.reason}{' Its summary still counts.' * is_kept}")
        count = f"{len(answers) - len(absences)} of {len(self.names)} sites answered"
        self.say(f"Round {round_number} of {self.study.rounds}: {count}{origin}.")
        return {name: answers[name] for name in requests}

    def _latecomers(self, names: Collection[str]) -> dict[str, Answer | Absence]:
        deadline, quorum = self.patience.deadline, self.patience.quorum
        joined = self.grid.wait_for_sites(names, deadline)
        missing = [name for name in names if name not in joined]
        if missing and len(joined) < quorum:
            raise ResumableError(
                f"Only {len(joined)} of {len(names)} sites joined within {deadline:g} s, and the quorum "
                f"is {quorum}. Missing: {', '.join(missing)}. Have them run `fedcwan check`, then repeat the "
                "command, with a longer --deadline or a lower --quorum if need be."
            )
        return {
            name: self._explain(name, Absence(f"It did not join within {deadline:g} s.")) for name in missing
        }

    def _ask(
        self, round_number: int, requests: Mapping[str, Request], timeout: float
    ) -> dict[str, Answer | Absence]:
        partners = GridPartners(self.grid, RUN_ID, self.study, self.grid.node_ids, timeout)
        return {
            name: self._explain(name, answer) if isinstance(answer, Absence) else answer
            for name, answer in partners.exchange(round_number, requests).items()
        }

    def _explain(self, name: str, absence: Absence) -> Absence:
        if name in self.revoked:
            return Absence(REVOKED)
        if refusal := self.grid.refusals.get(name):
            return Absence(f"{absence.reason.removesuffix('.')}: its call was refused ({refusal.summary}).")
        return absence
