"""The `federated` method on one machine: the real ServerApp and ClientApp on an in-process Grid."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fedcwan.client.app import make_client_app
from fedcwan.client.source import ExactSource, PrivateSource, Source, exact_summary
from fedcwan.common.messages import AnySummary, Header, Reply, Request
from fedcwan.common.progress import Progress, silent
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.common.wire import RUN_ID, context_of
from fedcwan.server.app import make_server_app
from fedcwan.server.exchange import SERVER_NODE_ID, GridPartners
from fedcwan.server.federation import Hosting
from fedcwan.server.outcome import Outcome
from fedcwan.simulations.grid import InProcessGrid, Wiretap
from fedcwan.simulations.problem import Problem

# Given a site's name and its reply, returns what the site sends instead.
Tampering = Callable[[str, Reply], Reply]


def site_secret(seed: int, name: str) -> int:
    """Only a simulation derives a site's secret: a server that knew it could rebuild the first layer."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:16])


def source_of(
    data: SiteData,
    study: Study,
    epsilon: float | None,
    seed: int,
    device: str = "cpu",
    *,
    has_reserve: bool = True,
) -> Source:
    secret = site_secret(seed, data.name)
    if epsilon is None:
        return ExactSource(data, study, secret, device=device, may_be_pooled=True)
    from fedcwan.client.privacy import seeded_noise
    from fedcwan.client.private_summary import private_release, private_units

    release = private_release(data, study, epsilon, seeded_noise(secret), has_rounds=has_reserve)
    return PrivateSource(private_units(data, study, release, seeded_noise(secret + 1)), study, secret, device)


def target_summary(problem: Problem, seed: int) -> AnySummary | None:
    """Returns what the target adds to a returned result, under the same bound as the sources."""
    if problem.epsilon is None or not problem.target.classes:
        return exact_summary(problem.target, problem.study)
    from fedcwan.client.privacy import seeded_noise
    from fedcwan.client.private_summary import private_release

    noise = seeded_noise(site_secret(seed, problem.target.name))
    return private_release(problem.target, problem.study, problem.epsilon, noise, has_rounds=False).summary


@dataclass(frozen=True)
class _SimulatedSite:
    name: str
    source: Source
    tampering: Tampering | None

    @property
    def study(self) -> Study:
        return self.source.study

    def answer(self, header: Header, request: Request) -> Reply:
        reply = self.source.answer(header.round, request)
        return reply if self.tampering is None else self.tampering(self.name, reply)

    def failed(self, error: Exception) -> None:
        # One user holds all the data here, so nothing is gained by hiding an error.
        raise error


def run_federated(
    problem: Problem,
    *,
    seed: int = 0,
    progress: Progress = silent,
    device: str = "cpu",
    wiretap: Wiretap | None = None,
    tampering: Tampering | None = None,
) -> Outcome:
    study = problem.study
    sites = {
        node_id: _SimulatedSite(
            data.name,
            source_of(data, study, problem.epsilon, seed, device, has_reserve=problem.has_reserve),
            tampering,
        )
        for node_id, data in enumerate(problem.sources, start=SERVER_NODE_ID + 1)
    }
    grid = InProcessGrid(make_client_app(lambda context: sites[context.node_id]), sites, wiretap)
    partners = GridPartners(grid, RUN_ID, study, {site.name: node_id for node_id, site in sites.items()})
    outcomes: list[Outcome] = []
    hosting = Hosting(
        problem.target,
        study,
        partners,
        seed,
        outcomes.append,
        progress,
        device,
        problem.class_shares,
        contribution=partial(target_summary, problem, seed),
    )
    make_server_app(lambda grid, context: hosting)(grid, context_of(SERVER_NODE_ID))
    return outcomes[0]
