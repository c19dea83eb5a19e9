"""A site's policy, ledger and log."""

import json
import re
from dataclasses import replace

import pytest
from deploy.support import (
    ask,
    background,
    edit,
    exact,
    fedcwan,
    intercept,
    join,
    listener,
    train_request,
    with_policy,
)

from fedcwan.client.deployment.ledger import open_ledger
from fedcwan.client.deployment.policy import Policy
from fedcwan.client.deployment.site import Site
from fedcwan.common.deployment.fleet import size_limit
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import ClassMeans, ErrorCode, Failure, ReasonCode, SummaryRequest, Verdict
from fedcwan.common.reading import ReadOptions
from fedcwan.common.wire import RUN_ID, context_of, to_bytes
from fedcwan.server.exchange import GridPartners
from fedcwan.simulations.grid import InProcessGrid
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS
from fedcwan.stock_flower import client_app

REFUSED = Failure(error=ErrorCode.POLICY)


def exchange(grid, study, round_number, request):
    partners = GridPartners(grid, RUN_ID, study.kit.study, grid.node_ids, PATIENCE_SECONDS)
    return partners.exchange(round_number, {"north": request})["north"]


def reread(site, study):
    return Site.read(site.kit, study.sources["north"], ReadOptions(), site.policy, site.folder)


def test_a_restart_between_any_two_requests_changes_no_reply(study):
    plan = study.kit.study
    first, second, other = (train_request(plan, seed) for seed in range(3))
    with open_ledger(study.site("north").folder) as ledger:
        secret = ledger.secret
    unbroken = study.site("north").source(secret)
    expected = [to_bytes(unbroken.answer(*call), plan) for call in ((1, first), (2, second))]
    # Another run comes in between, and the first one is then taken up again.
    calls = (1, first), (1, other), (1, first), (2, second), (2, second)
    replies = [to_bytes(ask(study.site("north"), *call), plan) for call in calls]
    assert replies[0] == replies[2] == expected[0] != replies[1]
    assert replies[3] == replies[4] == expected[1]


def test_the_cap_on_rounds_spans_runs_and_a_repeat_is_free(study):
    site, plan = with_policy(study.site("north"), max_rounds=3), study.kit.study
    for seed in range(3):
        assert isinstance(ask(study.site("north"), 1, train_request(plan, seed)), ClassMeans)
    assert ask(study.site("north"), 1, train_request(plan, 3)) == REFUSED
    assert isinstance(ask(study.site("north"), 1, train_request(plan, 0)), ClassMeans)
    assert isinstance(ask(with_policy(site, max_rounds=4), 1, train_request(plan, 3)), ClassMeans)


def test_requests_outside_the_kits_plan_are_refused(study):
    site, request = study.site("north"), train_request(study.kit.study, 0)
    assert ask(site, site.study.rounds + 1, request) == REFUSED
    assert ask(site, 0, request) == REFUSED
    assert ask(site, 1, SummaryRequest()) == REFUSED
    assert site.history()[0].bytes == 0


def test_a_study_longer_than_the_policy_allows_is_refused_at_once(make_study):
    with pytest.raises(InputError, match="asks for 21 rounds"):
        make_study("north", rounds=21).site("north")


def test_changed_data_need_approval_once_anything_has_left(study):
    site = exact(study, "north")
    edit(study.sources["north"], lambda rows: rows[1:])
    (site := reread(site, study)).admit()
    ask(site, 0, SummaryRequest())
    with open_ledger(site.folder) as ledger:
        secret = ledger.secret
    with pytest.raises(InputError, match="have changed"):
        replace(site, policy=Policy(epsilon=None, min_rows=4)).admit()

    edit(study.sources["north"], lambda rows: rows[1:])
    with pytest.raises(InputError, match="have changed"):
        reread(site, study).admit()
    with pytest.raises(InputError, match="differ from what was approved"):
        reread(site, study).admit(site.digest)
    changed = reread(site, study)
    changed.admit(changed.digest)
    reread(site, study).admit()
    assert ask(changed, 0, SummaryRequest()).row_counts.sum() == 58
    with open_ledger(site.folder) as ledger:
        assert ledger.secret != secret
    with pytest.raises(StudyError, match="taken over"):
        ask(site, 0, SummaryRequest())


def test_the_secret_is_made_at_the_site(study, tmp_path):
    site, request = study.site("north"), train_request(study.kit.study, 0)
    replies = set()
    for folder in ("one", "two"):
        (fresh := replace(site, folder=tmp_path / folder)).admit()
        replies.add(to_bytes(ask(fresh, 1, request), site.study))
    assert len(replies) == 2


def test_a_command_repeated_without_its_options_weakens_nothing(study):
    command = "client", study.folder / "north.kit", "--data", study.sources["north"], "--wait", 0
    for options in (["--min-rows", 8, "--drop", "weight", "--epsilon", 1], []):
        with pytest.raises(StudyError, match=r"Gave up after 0 s. Server not reachable"):
            fedcwan(*command, *options)
    site = study.site("north")
    assert site.policy == Policy(epsilon=1, min_rows=8, vetoed=("weight",))
    assert "weight" not in [column.name for column in site.data.layout.columns]


def test_a_policy_with_a_slip_is_refused_not_ignored(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({"min_row": 10}))
    with pytest.raises(InputError, match="min_row"):
        Policy.load(tmp_path)


def test_the_log_holds_every_message_and_every_value_that_arrived(study, capsys):
    site, plan = study.site("north"), study.kit.study
    verdict = Verdict(weight=0.25, reason=ReasonCode.WEAK_SIGNAL)
    requests = (0, SummaryRequest()), (1, train_request(plan, 0)), (1, train_request(plan, 0)), (3, verdict)
    with listener(study.kit) as grid:
        client = background(fedcwan, "client", study.folder / "north.kit", "--data", study.sources["north"])
        answers = [exchange(grid, study, *request) for request in requests]
        client.result(PATIENCE_SECONDS)
    entries = (site.folder / "sent.log").read_text().split("\n== ")[1:]
    for entry, answer in zip(entries, answers, strict=True):
        assert f"{type(answer.reply).__name__}, {answer.size} bytes" in entry
        words = set(re.split(r"\s+", entry))
        for name in answer.reply.specs():
            assert {name, *map(str, getattr(answer.reply, name).flat)} <= words
    assert f"Weight given to this site: 0.25. {ReasonCode.WEAK_SIGNAL.sentence}" in capsys.readouterr().out


def test_what_cannot_be_logged_does_not_leave(study):
    site = study.site("north")
    (site.folder / "sent.log").symlink_to("/dev/full")
    with listener(study.kit) as grid:
        answer = background(exchange, grid, study, 0, SummaryRequest())
        with pytest.raises(StudyError, match=r"No space left.*was not sent"):
            join(site).result(PATIENCE_SECONDS)
        assert not answer.done()
        (site.folder / "sent.log").unlink()
        client = join(study.site("north"))
        assert answer.result(PATIENCE_SECONDS).reply.epsilon == 4
        grid.dismiss("north")
        assert "went on without" in str(client.exception(PATIENCE_SECONDS))


def test_an_error_reaches_the_server_as_a_code(study, monkeypatch):
    def fail(header, reply):
        raise ValueError("could not convert 'Mrs Private'")

    arrived = []
    with listener(study.kit) as grid:
        accept = grid.accept
        monkeypatch.setattr(grid, "accept", lambda *call: (arrived.append(call[-1]), accept(*call)))
        client = join(intercept(study.site("north"), fail))
        assert exchange(grid, study, 0, SummaryRequest()).reason == "It failed while working out its reply."
        with pytest.raises(StudyError, match=r"Mrs Private.*only an error code"):
            client.result(PATIENCE_SECONDS)
    assert len(arrived) == 1
    assert b"Private" not in arrived[0].SerializeToString()


@pytest.mark.parametrize(
    ("round_number", "steps", "reason"), [(3, 2, "policy does not allow"), (1, 10**6, "could not read")]
)
def test_a_client_refuses_a_server_that_asks_too_much(study, round_number, steps, reason):
    request = train_request(study.kit.study, 0).model_copy(update={"steps": steps})
    with listener(study.kit) as grid:
        client = join(site := study.site("north"))
        assert reason in exchange(grid, study, round_number, request).reason
        with pytest.raises(StudyError, match="Refused the server's request"):
            client.result(PATIENCE_SECONDS)
    assert re.findall(r"UTC: (\w+)", (site.folder / "sent.log").read_text()) == ["Failure"]


def test_a_client_refuses_a_message_over_the_limit(study):
    request = train_request(study.kit.study, 0)
    request = request.model_copy(
        update={"second_bias": request.second_bias.repeat(size_limit(study.kit.study) // 64)}
    )
    with listener(study.kit) as grid:
        background(exchange, grid, study, 1, request)
        with pytest.raises(StudyError, match="over the study's size limit"):
            join(study.site("north")).result(PATIENCE_SECONDS)
        # Ends the wait for its reply.
        study.kit.sites.clear()


def test_under_stock_flower_an_error_in_reading_stays_at_the_node(study, capsys):
    study.sources["north"].write_text("label,weight\nMrs Private,1\nMr Private,2\n")
    context = context_of(2)
    context.node_config = {"kit": str(study.folder / "north.kit"), "data": str(study.sources["north"])}
    sent = []
    grid = InProcessGrid(lambda message, _: client_app(message, context), [2], sent.append)
    answers = GridPartners(grid, RUN_ID, study.kit.study, {"north": 2}).exchange(
        0, {"north": SummaryRequest()}
    )
    assert answers["north"].reason == "It failed in round 0."
    assert "Private" in capsys.readouterr().out
    assert b"Private" not in b"".join(sent)
