"""The STUDY folder: a kit for each party, and a note for the IT departments."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fedcwan.common.deployment.fleet import size_limit
from fedcwan.common.deployment.kits import Address, ServerKit
from fedcwan.common.errors import InputError
from fedcwan.common.study import Study, check_site_name
from fedcwan.server.deployment.authority import enrol, expiry_of, found_study, revoke

SERVER_KIT = "server.kit"
IT_NOTE = "note-for-IT.txt"


def create_study(
    folder: Path,
    study: Study,
    addresses: Sequence[Address],
    names: Sequence[str],
    days: int,
    reading: Mapping[str, Sequence[str]],
) -> ServerKit:
    if folder.exists() and (not folder.is_dir() or any(folder.glob("*.kit"))):
        raise InputError(
            f"{folder} already holds a study, or is a file. Name a new folder, or use `fedcwan site add`."
        )
    for address in addresses:
        if address.ip and address.ip.is_unspecified:
            raise InputError(
                f"--host is what the sites dial, and they cannot dial {address.host}. Give the server's name "
                f"or address here, and `--bind {address.host}` to `fedcwan server`."
            )
    for index, name in enumerate(names):
        check_site_name(name, names[:index])
    server = found_study(study.model_copy(update={"id": secrets.token_hex(16)}), addresses, days)
    server = server.model_copy(update={"reading": {option: tuple(reading[option]) for option in reading}})
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / IT_NOTE).write_text(_it_note(server), encoding="utf-8")
    return _enrol_all(folder, server, names)


def add_site(folder: Path, name: str) -> None:
    server = ServerKit.load(folder / SERVER_KIT)
    check_site_name(name, server.sites)
    _enrol_all(folder, server, [name])


def revoke_site(folder: Path, name: str) -> None:
    server = ServerKit.load(folder / SERVER_KIT)
    if name not in server.sites:
        raise InputError(f"The study has no site {name!r}. Its sites are: {', '.join(server.sites)}.")
    revoke(server, name).save(folder / SERVER_KIT)


def _enrol_all(folder: Path, server: ServerKit, names: Sequence[str]) -> ServerKit:
    for name in names:
        server, site = enrol(server, name)
        site.save(folder / f"{name}.kit")
    server.save(folder / SERVER_KIT)
    return server


def describe_kits(study: Study) -> Iterator[str]:
    """Every name from the target's file that a partner gets to see."""
    yield f"Each site gets back {'a pooled result' if study.returns_result else 'only its weight'}."
    yield f"Every kit holds these names from your file, and nothing else of it. Rounds: {study.rounds}."
    yield f"  Classes: {', '.join(study.classes)}"
    columns = study.shared_columns
    if all(column.name == str(index) for index, column in enumerate(columns)):
        yield f"  Shared columns: {f'all {len(columns):,}, by number' if columns else 'none'}"
        return
    yield "  Shared columns:"
    for column in columns:
        yield f"    {column.name}: {', '.join(column.categories or ['a number'])}"


def _it_note(server: ServerKit) -> str:
    addresses = ", ".join(map(str, server.addresses))
    ports = ", ".join(sorted({str(address.port) for address in server.addresses}))
    return f"""\
Note for the IT department: fedcwan study {server.study.id}
The kits' fingerprint: {server.fingerprint}

The server is at {addresses}. It speaks HTTPS (TLS 1.3), on TCP port {ports}.

At the organisation that runs the server
- Inbound rule: allow TCP to port {ports} of that host, from the partner sites' addresses.
- Pass the traffic through unchanged. A load balancer must forward TCP, and not end TLS.
- No outbound rule is needed: the server calls nobody.

At each partner site
- Outbound rule: allow TCP to {addresses}, directly or through an HTTP proxy
  (CONNECT; set HTTPS_PROXY, with a user and password if the proxy needs them).
- No inbound rule is needed: the client opens no port, and downloads no code.

At both
- No TLS inspection: exempt this address. The client trusts only the study's own certificate authority,
  and refuses any other certificate.
- Keep the clock within 5 minutes of the true time.
- No message is larger than {size_limit(server.study):,} bytes.
- The server's certificate ends on {expiry_of(server):%Y-%m-%d}.

This note holds no secret. The .kit files do.
"""
