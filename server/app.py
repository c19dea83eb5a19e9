"""The one ServerApp. Simulation and deployment differ only in the Grid under it."""

from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedcwan.server.federation import Hosting, run_study


def make_server_app(host: Callable[[Grid, Context], Hosting]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        run_study(host(grid, context))

    return app
