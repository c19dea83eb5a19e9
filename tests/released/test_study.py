"""Kits, a policy, ledgers and a checkpoint that f122d97 wrote. Nothing here assumes its protocol."""

import json
import os
import re
import shutil
from pathlib import Path
from string import Template

import pytest
from deploy import support

from fedcwan.common.deployment.kits import Address, ServerKit, SiteKit
from fedcwan.common.study import Study
from fedcwan.server.deployment.authority import enrol, found_study
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS, Process, free_port

STORED = Path(__file__).parent / "f122d97" / "study"
STUDY = (STORED / "study.json").read_text("utf-8")
SITE = "north.kit", "--data", "north.csv", "--label", "species", "--id", "tag"
# The kit remembers --label and --id.
SERVER = "server", "server.kit", "--data", "target.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Works in a copy of the stored study, with fresh keys and a free port on loopback."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    folder = shutil.copytree(STORED, tmp_path / "study")
    monkeypatch.chdir(folder)
    address = Address(host="127.0.0.1", port=free_port())
    server, north = enrol(found_study(Study.model_validate_json(STUDY), [address], days=1), "north")
    values = {
        "port": address.port,
        "authority": server.authority,
        "certificate": server.certificate,
        "server_key": server.private_key,
        "north_key": north.private_key,
        "north_public_key": server.sites["north"],
        "revoked_key": enrol(server, "gone")[0].sites["gone"],
    }
    as_json = {name: json.dumps(value) for name, value in values.items()}
    for kit in folder.glob("*.kit"):
        kit.write_text(Template(kit.read_text("utf-8")).substitute(as_json), "utf-8")
    return folder


def check(fedcwan):
    status, page = fedcwan("check", *SITE, "--offline")
    assert status == 0, page
    return page


def approval(fedcwan):
    return "--approved", re.search(r"--approved (\w{32})", check(fedcwan))[1]


def run_study(fedcwan, out, *options):
    """Returns what the parties printed."""
    approved = approval(fedcwan)
    server = support.background(support.fedcwan, *SERVER, "--out", out, *options)
    status, output = fedcwan("client", *SITE, *approved, "--wait", 60)
    assert status == 0, output
    server.result(PATIENCE_SECONDS)
    return output


def totals(receipt):
    return tuple(map(int, re.search(r"summaries (\d+), rounds[^\d]* (\d+)", receipt).groups()))


@pytest.mark.parametrize(("kind", "name"), [(ServerKit, "server.kit"), (SiteKit, "north.kit")])
def test_a_kit_keeps_its_content_and_its_fingerprint(folder, kind, name):
    kit, stored = kind.load(folder / name), json.loads((folder / name).read_bytes())
    del stored["format"]
    assert kit.model_dump(mode="json", include=set(stored)) == stored
    assert kit.study.model_dump_json() == STUDY
    fixed = {"authority": "a certificate", "addresses": (Address.parse("127.0.0.1:8443"),)}
    assert kit.model_copy(update=fixed).fingerprint == "7f8e-12a1-4778-9ab0-8a48-615e"


def test_check_shows_the_policy_and_the_rounds_used(fedcwan):
    page = check(fedcwan)
    assert "(--min-rows): 7 rows" in page
    assert "(--max-rounds): 12, of which 2 are used" in page
    assert "(--drop): ears." in page


def test_the_ledger_keeps_counting_and_the_log_keeps_its_past(fedcwan, folder):
    shutil.rmtree(folder / "server.state")
    is_changed = "so the client needs --approved" in check(fedcwan)
    # Another seed asks other questions, so no stored round can answer them.
    summaries, rounds = totals(run_study(fedcwan, "run", "--seed", 1))
    assert rounds == 4
    # The stored summary counts, and so does a new one, if the site could not repeat it.
    assert summaries == 1 + is_changed
    assert "(--max-rounds): 12, of which 4 are used" in check(fedcwan)
    log, past = ((place / "north.state" / "sent.log").read_bytes() for place in (folder, STORED))
    assert log.startswith(past)
    assert len(log) > len(past)


def test_an_unfinished_run_ends_as_it_would_without_its_checkpoint(fedcwan, folder):
    with Process(*SERVER, "--out", "resumed", folder=folder) as server:
        status, output = fedcwan("client", *SITE, *approval(fedcwan), "--wait", 60)
        assert status == 0, output + server.output
        assert server.wait() == 0, server.output
    assert "Round 2 of 2: 1 of 1 sites answered" in server.output
    # The site keeps its ledger, and so its secret.
    shutil.rmtree(folder / "server.state")
    run_study(fedcwan, "fresh")
    resumed, fresh = ((folder / run / "predictions.csv").read_text() for run in ("resumed", "fresh"))
    assert resumed == fresh


def test_a_verdict_that_was_never_shown_stops_nothing(fedcwan, folder):
    (folder / "unshown-verdict.sqlite").replace(folder / "north.state" / "ledger.sqlite")
    assert "of which 2 are used" in check(fedcwan)
    # With no server, the client shows the receipt, or gives up if it has put the old run behind it.
    status, output = fedcwan("client", *SITE, *approval(fedcwan), "--wait", 0)
    assert (status, "Receipt for north" in output, "Gave up" in output) in [
        (0, True, False),
        (1, False, True),
    ]
    assert "Receipt for north" in run_study(fedcwan, "run")
