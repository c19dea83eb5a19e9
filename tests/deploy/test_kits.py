import json
import socket
import stat

import pytest
from deploy.support import edit, fedcwan, listener, table
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcwan.client.deployment.connection import Connection
from fedcwan.commands.table_options import TableOptions
from fedcwan.common.deployment.kits import Address, ServerKit, SiteKit
from fedcwan.common.errors import InputError
from fedcwan.serving import read_target
from fedcwan.simulations.rehearsal.processes import free_port


@pytest.fixture
def init(tmp_path):
    table(0, labelled=9).to_csv(tmp_path / "target.csv", index=False)

    def run(*options, host="127.0.0.1:8443", share="weight,coat"):
        folder = tmp_path / "study"
        fedcwan(
            "init", folder, "--host", host, "--target", tmp_path / "target.csv", "--share", share, *options
        )
        return folder

    return run


def test_each_party_gets_an_owner_only_kit_and_is_shown_the_names_in_it(init, capsys):
    folder = init("--site", "north", "--site", "Zürich Süd", "--rounds", 3)
    kits = sorted(folder.glob("*.kit"))
    assert [kit.name for kit in kits] == ["Zürich Süd.kit", "north.kit", "server.kit"]
    assert {stat.S_IMODE(kit.stat().st_mode) for kit in kits} == {0o600}
    north, server = SiteKit.load(folder / "north.kit"), ServerKit.load(folder / "server.kit")
    assert north.study == server.study
    assert (north.study.classes, north.study.rounds) == (("cat", "dog", "fox"), 3)
    shown = capsys.readouterr().out
    assert "Classes: cat, dog, fox" in shown
    assert north.fingerprint in shown
    assert "coat: long, short" in shown
    text = (folder / "north.kit").read_text()
    assert not any(word in text for word in ("height", "own0", "Zürich"))
    assert north.private_key != server.private_key
    assert json.dumps(north.private_key) not in (folder / "server.kit").read_text()


def test_the_note_for_it_names_the_address_and_the_rules(init):
    note = (init("--site", "north", host="study.example.org:8443") / "note-for-IT.txt").read_text()
    for fact in ("study.example.org:8443", "Inbound rule: allow TCP to port 8443", "No TLS inspection"):
        assert fact in note


def test_one_certificate_serves_a_name_and_both_kinds_of_address(init):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6.")
    port = free_port()
    folder = init(
        "--site", "north", "--host", f"[::1]:{port}", "--host", f"localhost:{port}", host=f"127.0.0.2:{port}"
    )
    north = SiteKit.load(folder / "north.kit")
    assert len(north.addresses) == 3
    for address in north.addresses:
        with listener(ServerKit.load(folder / "server.kit"), [address]):
            with Connection(north.model_copy(update={"addresses": (address,)})) as connection:
                connection.probe()
            # A client finds whichever address works.
            with Connection(north) as connection:
                connection.probe()
                assert connection.address.host in (address.host, "::1", "localhost")


def test_adding_and_revoking_leave_the_other_kits_alone(init):
    folder = init("--site", "north", "--site", "south")
    before = (folder / "north.kit").read_bytes()
    fedcwan("site", "add", folder, "east")
    fedcwan("site", "revoke", folder, "south")
    assert list(ServerKit.load(folder / "server.kit").sites) == ["north", "east"]
    assert (folder / "north.kit").read_bytes() == before
    with pytest.raises(InputError, match="already has a site"):
        fedcwan("site", "add", folder, "NORTH")
    with pytest.raises(InputError, match="no site 'south'"):
        fedcwan("site", "revoke", folder, "south")


def test_the_server_reads_its_table_as_init_did(init, tmp_path):
    path = tmp_path / "target.csv"
    edit(path, lambda rows: rows.rename(columns={"label": "kind"}))
    kit = ServerKit.load(init("--site", "north", "--label", "kind", "--drop", "height") / "server.kit")
    target, _ = read_target(path, TableOptions(), kit)
    assert target.classes == kit.study.classes
    assert [column.name for column in target.layout.columns] == ["coat", "own0", "weight"]
    edit(path, lambda rows: rows.assign(kind=rows.kind.mask(rows.index == 20, "wolf")))
    with pytest.raises(InputError, match="'wolf', which is not among"):
        read_target(path, TableOptions(), kit)


def test_an_earlier_study_is_never_overwritten(init):
    kit = init("--site", "north") / "server.kit"
    before = kit.read_bytes()
    with pytest.raises(InputError, match="already holds a study"):
        init("--site", "north")
    assert kit.read_bytes() == before


@pytest.mark.parametrize("name", ["../north", "server", "Target", "", "a/b", "north\n", "x" * 51])
def test_a_name_that_cannot_name_a_file_is_refused_before_anything_is_written(init, tmp_path, name):
    with pytest.raises(InputError, match="cannot name a site"):
        init("--site", "north", "--site", name)
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    "host", ["example.org", "https://example.org:1", "a:0", "a:65536", "::1:8443", "1.2.3:80", "0.0.0.0:8443"]
)
def test_a_host_that_cannot_be_dialled_is_refused(init, host):
    with pytest.raises(InputError, match=r"HOST:PORT|--bind"):
        init("--site", "north", host=host)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.ip_addresses(), st.integers(1, 65535))
def test_an_address_reads_back_as_it_is_written(ip, port):
    address = Address(host=str(ip), port=port)
    assert Address.parse(str(address)) == Address.parse(str(ip), port) == address


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": 99}, "newer fedcwan"),
        ({"role": "server"}, "is a server's kit"),
        ({"min_rows": 1}, "not a kit"),
        ({"secret": 7}, "not a kit"),
        ({"private_key": "cut short"}, "not a kit"),
        ({"authority": "cut short"}, "not a kit"),
    ],
)
def test_a_kit_that_is_wrong_or_would_set_policy_is_refused(study, change, complaint):
    path = study.folder / "north.kit"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=complaint):
        SiteKit.load(path)
