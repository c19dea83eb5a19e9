"""A private site's noise, and its account of what it has spent."""

import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from deploy.support import ask, edit, exact, join, serve, train_request

from fedcwan.client.deployment.ledger import open_ledger
from fedcwan.client.source import PrivateSource
from fedcwan.common.deployment.kits import SiteKit
from fedcwan.common.messages import SummaryRequest
from fedcwan.common.wire import blank_header, to_bytes
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS


@pytest.fixture
def command(study, fedcwan):
    def command(name, *options):
        quick = ["--offline"] if name == "check" else ["--wait", 0]
        return fedcwan(name, study.folder / "north.kit", "--data", study.sources["north"], *quick, *options)

    return command


def approve(command, *options):
    page = command("check", *options)[1]
    assert (
        "Gave up" in command("client", *options, "--approved", re.search(r"--approved (\w{32})", page)[1])[1]
    )
    return page


def test_the_noise_is_drawn_once_and_is_no_function_of_the_data(study, command, tmp_path):
    page = command("check")[1]
    assert "ε = 4 and δ = 0.000001 for each row" in page
    assert "Spent so far: nothing" in page
    assert re.search(r"60 rows are as precise as exact ones of about \d+ rows", page)
    assert command("check", "--epsilon", 1)[1] != page == command("check")[1]
    other = command("check", "--state", tmp_path / "other")[1]
    assert (
        other.partition("What would leave, once")[2][:2000]
        != page.partition("What would leave, once")[2][:2000]
    )


def test_a_rerun_spends_nothing_and_other_data_or_another_study_spend_more(study, command):
    summaries = {to_bytes(ask(study.site("north"), 0, SummaryRequest()), study.kit.study) for _ in range(2)}
    assert len(summaries) == 1
    assert "spend no more. Total: ε = 4 in 1 release" in command("check")[1]

    edit(study.sources["north"], lambda rows: rows[1:])
    status, output = command("client")
    assert (status, "--approved" in output) == (2, True)
    assert "Spent so far: ε = 4 in 1 release(s). Total once these values leave: ε = 5.91" in approve(command)
    # A round rests on the summary, so it spends that even if the summary was never asked for.
    ask(study.site("north"), 1, train_request(study.kit.study, 0))

    kit = SiteKit.load(study.folder / "north.kit")
    kit.model_copy(update={"study": kit.study.model_copy(update={"id": "1" * 32})}).save(
        study.folder / "north.kit"
    )
    assert command("client")[0] == 2
    assert re.search(r"Spent so far: ε = 5.91 in 2 .* ε = 7.\d+ in 3", approve(command))


def test_exact_statistics_end_the_bound_on_their_rows(study, command):
    ask(exact(study, "north"), 0, SummaryRequest())
    assert "The bound is lifted" in command("check")[1]
    assert "no bound on rows whose exact statistics left" in command("check", "--epsilon", 4)[1]


def test_whatever_the_server_sends_a_small_site_s_round_is_made_from_the_summary_alone(study):
    site, plan = study.site("north"), study.kit.study
    with open_ledger(site.folder) as ledger:
        secret = ledger.secret
    units = replace(site.source(secret).units, values=None, labels=None, noise=None)
    request = train_request(plan, 0)
    request = request.model_copy(update={"second_weight": 2000 * request.second_weight})
    rowless = PrivateSource(units, plan, secret)
    assert to_bytes(ask(site, 1, request), plan) == to_bytes(rowless.answer(1, request), plan)


@pytest.mark.parametrize("damage", ["missing", "empty", "site", "replies", "releases", "older"])
def test_a_lost_ledger_beside_a_log_is_a_stop(study, command, tmp_path, damage):
    site = study.site("north")
    ledger = site.folder / "ledger.sqlite"
    shutil.copy(ledger, tmp_path / "older")
    site.record(blank_header(site.study), ask(site, 0, SummaryRequest()), 1)
    if damage == "missing":
        ledger.unlink()
    elif damage in ("empty", "older"):
        ledger.write_bytes(b"" if damage == "empty" else (tmp_path / "older").read_bytes())
    else:
        with closing(sqlite3.connect(ledger)) as database, database:
            database.execute(f"DELETE FROM {damage}")
    for call in (["check"], ["client"], ["client"], ["check", "--epsilon", "none"]):
        status, output = command(*call)
        assert (status, "Restore the ledger" in output) == (2, True)


def test_people_are_told_apart_by_an_id(study, command):
    edit(study.sources["north"], lambda rows: rows.assign(MRN=rows.index // 4, tag=rows.index // 2))
    assert re.search(r"by 'MRN'.*: 15 of 60", command("check")[1])
    assert "15 of 60" in command("check", "--drop", "MRN")[1]
    assert "for each row" in command("check", "--keep", "MRN")[1]
    assert "30 of 60" in command("check", "--id", "tag")[1]


@pytest.mark.parametrize("placeholder", ["", "NA", "REDACTED"])
def test_ids_that_tell_nobody_apart_are_refused(study, command, placeholder):
    edit(study.sources["north"], lambda rows: rows.assign(mrn=[*range(20), *[placeholder] * 40]))
    status, output = command("check")
    assert (status, "'mrn' should tell people apart" in output) == (2, True)


@pytest.mark.parametrize("option", [("--epsilon", 1), ("--drop", "weight"), ("--id", "own1")])
def test_a_client_is_no_weaker_than_the_last_check(study, command, option):
    command("check", *option)
    status, output = command("client")
    assert (status, f"stricter, in {option[0]}" in output) == (2, True)
    assert "Gave up" in command("client", *option)[1]
    digests = [re.search(r"--approved \w+", command("check", *given)[1])[0] for given in (option, ())]
    assert digests[0] == digests[1]


def test_a_ledger_from_before_the_last_release_is_a_stop(study, command, tmp_path):
    ledger = study.folder / "north.state" / "ledger.sqlite"
    for backup in ("first", "second"):
        approve(command)
        site = study.site("north")
        for _ in range(2):
            site.record(blank_header(site.study), ask(site, 0, SummaryRequest()), 1)
        shutil.copy(ledger, tmp_path / backup)
        edit(study.sources["north"], lambda rows: rows[1:])
    assert command("check")[0] == 0
    shutil.copy(tmp_path / "first", ledger)
    assert "out of date" in command("check")[1]


def test_a_server_s_first_networks_do_not_follow_from_its_seed_and_its_table(make_study):
    sent = []
    for study in (make_study(folder=folder) for folder in ("one", "two")):
        site = study.site("north")
        site.answer = lambda header, request, answer=site.answer: (
            sent.append(request),
            answer(header, request),
        )[1]
        client = join(site)
        serve(study)
        client.result(PATIENCE_SECONDS)
    # The discriminator is still as it was drawn.
    assert (sent[1].judge_hidden_weight != sent[5].judge_hidden_weight).all()
