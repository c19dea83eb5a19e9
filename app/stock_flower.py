"""The ServerApp and the ClientApp, set up for a stock SuperLink and its SuperNodes."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from flwr.app import Context, Error, Message
from flwr.serverapp import Grid

from fedcwan.client.app import make_client_app
from fedcwan.client.deployment.session import show_receipt
from fedcwan.client.deployment.site import Site
from fedcwan.commands.client import read_own_site
from fedcwan.commands.table_options import TableOptions
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.deployment.kits import ServerKit, state_folder
from fedcwan.common.errors import InputError
from fedcwan.common.messages import ErrorCode, Header, Reply
from fedcwan.console import say
from fedcwan.contribution import contribution
from fedcwan.server.app import make_server_app
from fedcwan.server.deployment.bridges import SentBridges
from fedcwan.server.exchange import GridPartners
from fedcwan.server.federation import Hosting
from fedcwan.server.run_folder import claim, write_run
from fedcwan.serving import read_target
from fedcwan.site_run import describe_result


def _table_options(config: Mapping[str, object]) -> TableOptions:
    return TableOptions({key: [str(config[key])] for key in ("label", "id") if config.get(key)})


def _host(grid: Grid, context: Context) -> Hosting:
    config = context.run_config
    kit, out = ServerKit.load(Path(str(config["kit"]))), Path(str(config["out"]))
    claim(out, overwrite=False)
    data, folder = Path(str(config["data"])), state_folder(Path(str(config["kit"])))
    target, options = read_target(data, _table_options(config), kit)
    own = contribution(target, data, options, kit.study, DEFAULTS.privacy.epsilon, folder)
    deadline = float(config["deadline"])
    node_ids = _named_nodes(str(config["sites"])) or _connected_nodes(grid, len(kit.sites), deadline)
    partners = GridPartners(grid, context.run_id, kit.study, node_ids, deadline)
    deliver = partial(write_run, out, target)
    return Hosting(
        target,
        kit.study,
        partners,
        int(config["seed"]),
        deliver,
        secret=kit.secret,
        bridges=SentBridges(folder, kit.study),
        contribution=own,
    )


def _named_nodes(sites: str) -> dict[str, int]:
    pairs = [entry.rpartition("=") for entry in sites.split(",") if entry.strip()]
    if not all(name.strip() and node.strip().isdecimal() for name, _, node in pairs):
        raise InputError(f"sites takes NAME=NODE_ID,..., not {sites!r}. `flwr supernode list` shows the ids.")
    return {name.strip(): int(node) for name, _, node in pairs}


def _connected_nodes(grid: Grid, expected: int, deadline: float) -> dict[str, int]:
    """Stock Flower lets nodes share a name, so they go by their ids."""
    end = time.monotonic() + deadline
    while len(nodes := list(grid.get_node_ids())) < expected and time.monotonic() < end:
        time.sleep(0.5)
    return {f"node {node}": node for node in nodes}


def _site(context: Context) -> Site:
    """From the node's own settings, never from the run's, which the server writes."""
    config = context.node_config
    kit, data = Path(str(config["kit"])), Path(str(config["data"]))
    epsilon = str(config["epsilon"]) if "epsilon" in config else None
    site = read_own_site(
        kit,
        data,
        epsilon,
        min_rows=None,
        max_rounds=None,
        share_exact=None,
        state=None,
        table=_table_options(config),
    )
    site.admit(str(config["approved"]) if "approved" in config else None)
    return site


def _record(site: Site, header: Header, reply: Reply, size: int) -> None:
    site.record(header, reply, size)
    if site.failure:
        say(site.failure)
    elif verdict := site.verdict:
        show_receipt(site, verdict, say, [describe_result(site.data, site.study, verdict)])


def _keep_errors_here(
    message: Message, context: Context, respond: Callable[[Message, Context], Message]
) -> Message:
    """A SuperNode would send the server an exception's text, which can quote the table."""
    try:
        return respond(message, context)
    except Exception as error:
        say(f"Error: {error}")
        return Message(Error(ErrorCode.INTERNAL), reply_to=message)


server_app = make_server_app(_host)
client_app = make_client_app(_site, _record, [_keep_errors_here])
