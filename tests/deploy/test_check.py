import re
from datetime import UTC, datetime, timedelta

import pytest
from deploy.support import ask, edit, fedcwan, listener

from fedcwan.client.deployment.disclosure import spell_out
from fedcwan.common.deployment.kits import Address, SiteKit
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.messages import SummaryRequest
from fedcwan.server.deployment.authority import enrol, found_study, revoke
from fedcwan.simulations.rehearsal.proxy import proxy_to


def check(study, *options):
    fedcwan("check", study.folder / "north.kit", "--data", study.sources["north"], *options)


def digest(study, capsys, *options):
    check(study, "--offline", *options)
    return re.search(r"--approved (\w{32})", capsys.readouterr().out)[1]


def client(study, *options):
    fedcwan("client", study.folder / "north.kit", "--data", study.sources["north"], "--wait", 0, *options)


def test_the_saved_page_holds_the_very_values_that_leave(study):
    check(study, "--offline", "--out", study.folder / "page.txt")
    assert not (study.folder / "north.state" / "sent.log").exists()
    page = (study.folder / "page.txt").read_text()
    site = study.site("north")
    summary = ask(site, 0, SummaryRequest())
    assert "\n  ".join(spell_out(summary, site.study)) in page
    assert all(str(value) in page for value in summary.code_means.flat)
    assert site.digest in page
    assert "Signature" in page


def test_the_page_says_what_is_withheld(study, capsys):
    edit(study.sources["north"], lambda rows: rows[(rows.label != "fox") | (rows.index < 9)])
    check(study, "--offline", "--drop", "height", "--epsilon", "none")
    page = capsys.readouterr().out
    leaving = page[page.index("What would leave") : page.index("What is withheld")]
    assert "weight" in leaving
    assert not any(name in leaving for name in ("fox", "height", "own1"))
    assert "under 5 rows, dropped before anything is computed: fox." in page
    assert "(--drop): height." in page
    assert "not shared: 'own1'." in page


def test_an_approval_covers_the_data_the_study_and_the_policy(study, capsys):
    approved = digest(study, capsys)
    for difference in (
        ["--min-rows", 6],
        ["--max-rounds", 5],
        ["--drop", "coat"],
        ["--kind", "features"],
        ["--epsilon", 5],
        ["--epsilon", "none"],
        ["--state", study.folder / "other"],
    ):
        with pytest.raises(InputError, match="differ from what was approved"):
            client(study, "--approved", approved, *difference)
    with pytest.raises(StudyError, match="not reachable"):
        client(study, "--approved", approved)

    kit = SiteKit.load(study.folder / "north.kit")
    for change in (
        {"study": kit.study.model_copy(update={"rounds": 3})},
        {"addresses": (Address.parse("a:1"),)},
    ):
        kit.model_copy(update=change).save(study.folder / "north.kit")
        assert digest(study, capsys) != approved
    kit.save(study.folder / "north.kit")

    edit(study.sources["north"], lambda rows: rows[rows.columns[::-1]])
    assert digest(study, capsys) == approved
    # A column that is not shared is not read.
    edit(study.sources["north"], lambda rows: rows.assign(own1=0))
    assert digest(study, capsys) == approved
    edit(study.sources["north"], lambda rows: rows.assign(weight=rows.weight + 0.001 * (rows.index == 7)))
    with pytest.raises(InputError, match="differ from what was approved"):
        client(study, "--approved", approved)


def test_a_good_connection_is_no_joining(study, capsys):
    with listener(study.kit) as grid:
        check(study)
        assert grid.wait_for_sites(["north"], 0) == set()
    assert "Connection: good" in capsys.readouterr().out


def test_no_server(study):
    with pytest.raises(StudyError, match=r"^Server not reachable"):
        check(study)


def test_a_proxy_that_works_refuses_or_cannot_reach_the_server(study, monkeypatch):
    with proxy_to(study.port) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url())
        with pytest.raises(StudyError, match=r"^Server not reachable.*through the proxy"):
            check(study)
        with listener(study.kit):
            check(study)
            assert proxy.bytes_carried
            monkeypatch.setenv("HTTPS_PROXY", proxy.url("partner:mistyped"))
            with pytest.raises(StudyError, match=r"^Proxy refusal.*407") as refusal:
                check(study)
            assert "mistyped" not in str(refusal.value)
            monkeypatch.setenv("NO_PROXY", "127.0.0.1")
            check(study)


def test_another_studys_certificate_or_tls_inspection(study):
    stranger = found_study(study.kit.study, study.kit.addresses, days=1)
    with listener(stranger), pytest.raises(StudyError, match=r"^Wrong certificate.*TLS inspection"):
        check(study)


@pytest.mark.parametrize(
    ("host", "days", "complaint"),
    [("127.0.0.2", 1, "^Wrong name"), ("127.0.0.1", -1, "^Expired certificate")],
)
def test_a_certificate_for_another_name_or_time(study, host, days, complaint):
    server, north = enrol(found_study(study.kit.study, [Address(host=host, port=study.port)], days), "north")
    north.model_copy(update={"addresses": study.kit.addresses}).save(study.folder / "north.kit")
    with listener(server, study.kit.addresses), pytest.raises(StudyError, match=complaint):
        check(study)


def test_a_revoked_or_unknown_key(study):
    with listener(revoke(study.kit, "north")), pytest.raises(StudyError, match=r"^Revoked key"):
        check(study)
    with (
        listener(study.kit.model_copy(update={"sites": {}})),
        pytest.raises(StudyError, match=r"^Unknown key"),
    ):
        check(study)


@pytest.mark.parametrize("direction", [1, -1])
def test_clock_skew(study, monkeypatch, direction):
    def set_clock(minutes):
        wrong = datetime.now(UTC) + direction * timedelta(minutes=minutes)
        monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: wrong)

    with listener(study.kit):
        set_clock(1)
        check(study)
        set_clock(60)
        with pytest.raises(StudyError, match=r"^Clock skew"):
            check(study)


def test_version_mismatch(study, monkeypatch):
    monkeypatch.setattr("fedcwan.client.deployment.connection.PROTOCOL_VERSION", 99)
    with listener(study.kit), pytest.raises(StudyError, match=r"^Version mismatch"):
        check(study)
