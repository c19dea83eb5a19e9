"""A source under its own policy. All that it must remember is in its state folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from fedcwan.client.bridge_means import UnitMeans
from fedcwan.client.deployment.disclosure import LOG_FILE, log_message
from fedcwan.client.deployment.ledger import LEDGER_FILE, Ledger, Totals, open_ledger
from fedcwan.client.deployment.policy import Policy
from fedcwan.client.privacy import Noise, secure_noise, seeded_noise
from fedcwan.client.private_summary import Release, private_release, private_units
from fedcwan.client.private_units import Reserve
from fedcwan.client.source import ExactSource, PrivateSource, Source
from fedcwan.common.deployment.kits import SiteKit
from fedcwan.common.deployment.store import data_digest, digest_of
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.matching import check_site
from fedcwan.common.messages import (
    PROTOCOL_VERSION,
    REPLIES,
    VERDICTS,
    Acknowledgement,
    ClassMeans,
    ErrorCode,
    Failure,
    Header,
    PooledResult,
    PrivateSummary,
    Reply,
    Request,
    SummaryRequest,
    TrainRequest,
    Verdict,
)
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.common.wire import BadMessageError, from_bytes, to_bytes


class PolicyError(Exception):
    """The server asked for more than the site allows."""


class History(NamedTuple):
    """What has left in all runs."""

    totals: Totals
    # Of each release; None for exact statistics.
    epsilons: list[float | None]
    # Whether the present data, study and policy are among them.
    is_sent: bool
    needs_approval: bool


@dataclass
class Site:
    kit: SiteKit
    data: SiteData
    policy: Policy
    folder: Path
    # Why the site sent an error code. These words stay here.
    failure: str | None = None
    # Only a simulation gives one. It then seeds the first layer and the noise.
    seed: int | None = None

    @classmethod
    def read(cls, kit: SiteKit, path: Path, options: ReadOptions, policy: Policy, folder: Path) -> Self:
        shared = tuple(column.name for column in kit.study.shared_columns)
        private_in = None if policy.epsilon is None else kit.study
        options = replace(policy.applied_to(options), known_columns=shared, private_in=private_in)
        data = read_site(path, options, name=kit.name, role="source")
        check_site(data, kit.study)
        return cls(kit, data, policy, folder)

    @property
    def study(self) -> Study:
        return self.kit.study

    @cached_property
    def _basis(self) -> str:
        study, policy = self.study.model_dump_json(), self.policy
        exact = policy.min_rows, policy.share_exact
        protection = exact if policy.epsilon is None else (policy.epsilon, self.data.people)
        return digest_of(PROTOCOL_VERSION, data_digest(self.data), study, protection)

    @cached_property
    def release(self) -> Release | None:
        """None if the bound is lifted. The noise is drawn once for a basis, and is on the disk before use."""
        if (epsilon := self.policy.epsilon) is None:
            return None
        with open_ledger(self.folder) as ledger:
            stored = ledger.release(self._basis)
        if stored is None:
            summary, reserve = private_release(self.data, self.study, epsilon, self._noise(0))
            drawn = to_bytes(summary, self.study), reserve and reserve.to_bytes()
            with open_ledger(self.folder) as ledger:
                ledger.keep_release(self._basis, epsilon, *drawn)
                stored = ledger.release(self._basis) or drawn
        reserve = Reserve.from_bytes(stored[1]) if stored[1] else None
        return Release(from_bytes(stored[0], self.study, [PrivateSummary]), reserve)

    def _noise(self, stream: int) -> Noise:
        return secure_noise if self.seed is None else seeded_noise(self.seed + stream)

    @property
    def digest(self) -> str:
        """What a data officer approves: the data, the study, its server, the policy and the noise."""
        noisy = self.release and to_bytes(self.release.summary, self.study)
        return digest_of(
            self._basis, self.kit.name, self.kit.fingerprint, self.policy.model_dump_json(), noisy
        )

    def history(self) -> History:
        if not any((self.folder / name).exists() for name in (LEDGER_FILE, LOG_FILE)):
            return History(Totals(), [], is_sent=False, needs_approval=False)
        with open_ledger(self.folder) as ledger:
            spent = ledger.spent
            return History(
                ledger.totals, list(spent.values()), self._basis in spent, ledger.needs_approval(self._basis)
            )

    def note_check(self) -> None:
        with open_ledger(self.folder) as ledger:
            ledger.set_checked(self.policy.model_dump_json())

    def admit(self, approved: str | None = None) -> None:
        """Refuses to start on what the site has not approved."""
        if approved is not None and approved.strip().lower() != self.digest:
            raise InputError(
                "The data, the study, the policy or the stored noise differ from what was approved, so "
                "nothing was sent. Give the same file, options and state folder as to `fedcwan check`, or "
                "run it again and have its page approved."
            )
        if self.study.rounds > self.policy.max_rounds:
            raise InputError(
                f"The study asks for {self.study.rounds} rounds, and this site's policy allows "
                f"{self.policy.max_rounds}. Ask for a shorter study, or allow more with --max-rounds."
            )
        with open_ledger(self.folder) as ledger:
            if approved is None and ledger.needs_approval(self._basis):
                raise InputError(
                    "The data, the study, --epsilon, --min-rows or --share-exact have changed since this "
                    "site last sent statistics, and sending others discloses more. Nothing was sent. "
                    "Go back to the earlier file and options, or run `fedcwan check` and "
                    "approve the change with --approved DIGEST."
                )
            checked = ledger.checked and Policy.model_validate_json(ledger.checked)
            if approved is None and checked and (weaker := self.policy.weaker_options(checked)):
                raise InputError(
                    f"The last `fedcwan check` was stricter, in {' and '.join(weaker)}. Nothing was sent. "
                    "Give the client the same options, or check again with these."
                )
            ledger.set_checked(None)
            ledger.adopt(self._basis, self.seed)
        self.policy.save(self.folder)
        # Drawn before the site connects, so that the time that a reply takes tells nothing of the rows.
        _ = self.release

    @cached_property
    def _source(self) -> Source:
        with open_ledger(self.folder) as ledger:
            secret = ledger.secret
        return self.source(secret)

    def source(self, secret: int) -> Source:
        if self.release is not None:
            return PrivateSource(
                private_units(self.data, self.study, self.release, self._noise(1)), self.study, secret
            )
        return ExactSource(
            self.data, self.study, secret, self.policy.min_rows, may_be_pooled=self.policy.share_exact
        )

    def answer(self, header: Header, request: Request) -> Reply:
        source = self._source
        # One transaction, so that two clients cannot both take the last round that the policy allows.
        with open_ledger(self.folder) as ledger:
            if ledger.basis != self._basis:
                raise StudyError(f"Another client has taken over {self.folder}, with other data.")
            if isinstance(request, Verdict):
                ledger.set_verdict(stored := to_bytes(request, self.study))
                if isinstance(request, PooledResult) or ledger.result(self.study.id) is None:
                    ledger.keep_result(self.study.id, stored)
                return Acknowledgement()
            ledger.set_verdict(None)
            try:
                return self._reply(ledger, source, header.round, request)
            except PolicyError as error:
                self.failure = f"Refused the server's request: {error}"
                return Failure(error=ErrorCode.POLICY)

    def _reply(self, ledger: Ledger, source: Source, round_number: int, request: Request) -> Reply:
        if round_number > self.study.rounds or (round_number == 0) != isinstance(request, SummaryRequest):
            raise PolicyError(f"it asked for more than the kit's one summary and {self.study.rounds} rounds.")
        key = digest_of(to_bytes(request, self.study))
        if stored := ledger.repeat(round_number, key):
            return from_bytes(stored, self.study, REPLIES)
        if round_number and ledger.totals.rounds >= self.policy.max_rounds:
            raise PolicyError(
                f"this site has used the {self.policy.max_rounds} rounds that its policy allows over all "
                "runs. To take part in another run, allow more with --max-rounds."
            )
        source.first_layer = ledger.layer_after(round_number - 1)
        if isinstance(source, PrivateSource):
            source.units.measured.clear()
            for bridge, stored in ledger.bridged.items():
                source.units.measured[bridge] = UnitMeans.of(from_bytes(stored, self.study, [ClassMeans]))
        reply = source.answer(round_number, request)
        if isinstance(reply, Failure):
            self.failure = f"No class has the {self.policy.min_rows} rows that the policy asks for."
        else:
            is_spent = isinstance(reply, ClassMeans) and reply.unit_noise.any()
            spent_on = request.bridge.digest if is_spent and isinstance(request, TrainRequest) else None
            ledger.add(round_number, key, to_bytes(reply, self.study), source.first_layer, spent_on)
        return reply

    def failed(self, error: Exception) -> None:
        if isinstance(error, StudyError):
            # A full disk can be mended, and the request stays due for a client that says nothing.
            raise error
        if isinstance(error, BadMessageError):
            self.failure = f"Refused the server's request: {error}."
        else:
            self.failure = f"Working out the reply failed ({type(error).__name__}: {error})."

    def record(self, header: Header, reply: Reply, size: int) -> None:
        log_message(self.folder, self.study, header, reply, size)

    @property
    def verdict(self) -> Verdict | None:
        """One whose receipt has not been shown yet."""
        with open_ledger(self.folder) as ledger:
            return from_bytes(stored, self.study, VERDICTS) if (stored := ledger.verdict) else None

    @property
    def last_result(self) -> Verdict | None:
        with open_ledger(self.folder) as ledger:
            return (
                from_bytes(stored, self.study, VERDICTS) if (stored := ledger.result(self.study.id)) else None
            )

    def close(self) -> None:
        with open_ledger(self.folder) as ledger:
            ledger.set_verdict(None)
