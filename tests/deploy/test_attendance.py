"""Deadlines, the quorum and the checkpoint, with the server in this process."""

import threading

import pytest
from deploy.support import ask, await_port, background, edit, exact, intercept, join, listener, serve

from fedcwan.commands.table_options import TableOptions
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import SummaryRequest, Verdict
from fedcwan.server.deployment.checkpoint import Checkpoint
from fedcwan.server.partners import Absence
from fedcwan.serving import read_target
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS


class Crash(BaseException):
    pass


def crash_at(monkeypatch, stop_round):
    """Stops the server when it has the answers of that round, but has not yet stored them."""
    keep = Checkpoint.keep

    def keep_or_crash(self, round_number, *rest):
        if round_number == stop_round:
            monkeypatch.setattr(Checkpoint, "keep", keep)
            raise Crash
        keep(self, round_number, *rest)

    monkeypatch.setattr(Checkpoint, "keep", keep_or_crash)


def test_sites_that_never_come_hang_or_fail_do_not_stop_the_others(make_study):
    study = make_study("good", "hangs", "never", "tiny")
    edit(study.sources["tiny"], lambda rows: rows[:12])
    good, tiny = join(study.site("good")), join(exact(study, "tiny"))
    never = threading.Event()
    join(intercept(study.site("hangs"), lambda header, reply: reply if header.round < 2 else never.wait()))
    serve(study, "--deadline", 4, "--round-deadline", 6, "--quorum", 2)
    good.result(PATIENCE_SECONDS)
    assert "No class has the 5 rows" in str(tiny.exception(PATIENCE_SECONDS))
    assert {source.name: source.reason for source in study.audit.sources if source.status == "absent"} == {
        "never": "It did not join within 4 s.",
        "tiny": "None of its classes has enough rows to be reported on.",
    }
    hangs = study.audit.sources[1]
    assert (hangs.dropped_out, hangs.weight > 0) == ("It did not answer in round 2 within 6 s.", True)
    assert hangs.reason.endswith("Its summary is still used.")


def test_without_a_quorum_nothing_is_asked_and_the_client_gives_up(make_study):
    study = make_study("north", "south")
    north = study.site("north")
    client = join(north, wait=2)
    with pytest.raises(StudyError, match=r"quorum is 2. Missing: .*south"):
        serve(study, "--deadline", 1, "--quorum", 2)
    with pytest.raises(StudyError, match=r"Gave up after 2 s. Server not reachable"):
        client.result(PATIENCE_SECONDS)
    assert not study.run.exists()
    assert not (north.folder / "sent.log").exists()


def test_a_second_client_with_the_same_kit_replaces_the_first(study):
    with listener(study.kit) as grid:
        first = join(study.site("north"))
        grid.wait_for_sites(["north"], PATIENCE_SECONDS)
        second = join(study.site("north"))
        assert "Another client" in str(first.exception(PATIENCE_SECONDS))
        assert not second.done()
        grid.dismiss("north")
        second.exception(PATIENCE_SECONDS)


def test_a_restart_with_other_data_needs_approval_and_a_finished_run_is_kept(study, monkeypatch):
    client = join(study.site("north"))
    crash_at(monkeypatch, 1)
    with pytest.raises(Crash):
        serve(study)
    with pytest.raises(InputError, match="--start-over"):
        serve(study, "--seed", 1)
    edit(study.target, lambda rows: rows[:-1])
    with pytest.raises(InputError, match="--start-over"):
        serve(study)
    serve(study, "--start-over")
    client.result(PATIENCE_SECONDS)
    assert study.audit.target.rows == 59
    with pytest.raises(InputError, match="--overwrite"):
        serve(study)


def test_a_restarted_server_keeps_its_checkpoint_while_too_few_sites_are_back(study, monkeypatch, capsys):
    crash_at(monkeypatch, 1)
    server = background(serve, study)
    await_port(study.port)
    assert "Gave up" in str(join(study.site("north"), wait=0).exception(PATIENCE_SECONDS))
    assert isinstance(server.exception(PATIENCE_SECONDS), Crash)
    with pytest.raises(StudyError, match="quorum is 1"):
        serve(study, "--deadline", 1)
    capsys.readouterr()
    join(study.site("north"))
    serve(study)
    assert "Round 0 of 2: 1 of 1 sites answered, from the checkpoint" in capsys.readouterr().out


def test_a_run_that_cannot_succeed_is_not_replayed(study):
    edit(study.target, lambda rows: rows.assign(label=None))
    with pytest.raises(StudyError, match="no partner reported"):
        serve(study, "--deadline", 1, "--quorum", 0)
    join(study.site("north"))
    serve(study)
    assert study.audit.sources[0].status == "used"


def test_an_answer_is_replayed_only_for_the_request_that_it_answered(study):
    plan = study.kit.study
    checkpoint = Checkpoint(
        study.folder, read_target(study.target, TableOptions(), study.kit)[0], plan, seed=0
    )
    checkpoint.begin(start_over=False)
    asked, answers = {"north": SummaryRequest()}, {"north": Absence("It was away.")}
    for round_number in (0, 1):
        checkpoint.keep(round_number, asked, answers)
    assert checkpoint.recall(0, asked) == answers
    other = {"north": Verdict(weight=1, reason=0)}
    assert not checkpoint.recall(0, other)
    assert not checkpoint.recall(0, asked | {"south": SummaryRequest()})
    checkpoint.keep(0, other, answers)
    assert not checkpoint.recall(1, asked)


def test_a_client_killed_after_its_verdict_needs_no_server_for_its_receipt(study):
    site = study.site("north")
    ask(site, 3, Verdict(weight=1, reason=0))
    join(study.site("north"), wait=0).result(PATIENCE_SECONDS)
    # Once the receipt is shown, the same command waits for a new run.
    assert "Gave up" in str(join(study.site("north"), wait=0).exception(PATIENCE_SECONDS))


def test_a_port_in_use_is_a_plain_error(study):
    with listener(study.kit), pytest.raises(StudyError, match=r"Cannot listen.*already in use"):
        serve(study)
