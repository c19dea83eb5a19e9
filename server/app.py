"""The one ServerApp. Simulation and deployment differ only in the Grid under it."""

from collections.abc import Callable
from dataclasses import dataclass

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedcwan.common.arrays import Floats
from fedcwan.common.progress import Progress, silent
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.server.federation import run_study, send_verdicts
from fedcwan.server.outcome import Outcome
from fedcwan.server.partners import Partners


@dataclass(frozen=True)
class Hosting:
    target: SiteData
    study: Study
    partners: Partners
    seed: int
    # Called before the sites are told that the study is over.
    deliver: Callable[[Outcome], None]
    progress: Progress = silent
    device: str = "cpu"
    # By the study's classes; NaN where a share is to be learnt.
    class_shares: Floats | None = None
    # Joins the seed wherever real sites take part.
    secret: int | None = None


def make_server_app(host: Callable[[Grid, Context], Hosting]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        hosting = host(grid, context)
        outcome = run_study(
            hosting.target,
            hosting.study,
            hosting.partners,
            hosting.seed,
            hosting.progress,
            hosting.device,
            hosting.class_shares,
            hosting.secret,
        )
        hosting.deliver(outcome)
        send_verdicts(hosting.partners, outcome.audit)

    return app
