"""A client's whole life: it answers whatever is due, through outages, until the verdict comes."""

import time
from collections.abc import Callable, Iterable

from fedcwan.client.app import make_client_app
from fedcwan.client.deployment.connection import Connection, UnreachableError
from fedcwan.client.deployment.disclosure import LOG_FILE
from fedcwan.client.deployment.guarantee import describe_total
from fedcwan.client.deployment.site import Site
from fedcwan.common.deployment.fleet import Refusal, RefusedError
from fedcwan.common.errors import StudyError
from fedcwan.common.messages import Header, Reply, Verdict
from fedcwan.common.wire import context_of

_RETRY_SECONDS = 0.25
_SLOW_RETRY_SECONDS = 2


class WithdrawnError(StudyError):
    """The site sent an error code in place of a reply."""


def take_part(site: Site, wait: float, say: Callable[[str], None]) -> Verdict:
    """Gives up once the server has been out of reach for `wait` seconds on end."""
    with Connection(site.kit) as connection:
        return _serve(site, connection, wait, say)


def _serve(site: Site, connection: Connection, wait: float, say: Callable[[str], None]) -> Verdict:
    def record(site: Site, header: Header, reply: Reply, size: int) -> None:
        site.record(header, reply, size)
        say(f"Round {header.round}: sending {type(reply).__name__}, {size:,} bytes.")

    app = make_client_app(lambda context: site, record)
    connected, lost_at = False, None
    while True:
        try:
            if not connected:
                connection.probe()
                say(f"Connected to {connection.address}.")
                connected, lost_at = True, None
            if (request := connection.pull()) is None:
                continue
            site.failure = None
            connection.push(app(request, context_of(request.metadata.dst_node_id)))
        except UnreachableError as error:
            # A site that holds its verdict has done its part, whether or not the server heard.
            if verdict := site.verdict:
                return verdict
            if lost_at is None:
                say(f"{error} Trying again for {wait:g} s.")
                connected, lost_at = False, time.monotonic()
            if (lost_for := time.monotonic() - lost_at) >= wait:
                raise StudyError(
                    f"Gave up after {wait:g} s. {error} Ask the study's owner whether the server is running, "
                    "then repeat this command: it goes on where it stopped."
                ) from None
            time.sleep(_RETRY_SECONDS if lost_for < 30 else _SLOW_RETRY_SECONDS)
            continue
        except RefusedError as error:
            # The reply was for a server that has since restarted, and that will ask again.
            if error.refusal is Refusal.NOT_DUE:
                continue
            raise
        if site.failure:
            raise WithdrawnError(f"{site.failure} The server was sent only an error code.")
        if verdict := site.verdict:
            return verdict


def show_receipt(site: Site, verdict: Verdict, say: Callable[[str], None], result: Iterable[str]) -> None:
    """`result` holds lines on what the site got back."""
    history = site.history()
    totals = history.totals
    say(
        f"The study is over. Receipt for {site.kit.name}:\n"
        f"  Sent, in all runs so far: summaries {totals.summaries}, rounds of class means {totals.rounds} "
        f"(the policy allows {site.policy.max_rounds}), {totals.bytes:,} bytes. No row.\n"
        f"  Privacy spent, in all runs so far: {describe_total(history.epsilons)}.\n"
        f"  Every value that left is in {site.folder / LOG_FILE}.\n"
        f"  Weight given to this site: {verdict.weight:.2f}. {verdict.reason.sentence}"
    )
    for line in result:
        say(f"  {line}")
    site.close()
