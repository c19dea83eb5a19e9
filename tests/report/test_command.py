"""`fedcwan audit`, and the ending that it shares with the commands that train."""

import json
import os
import subprocess
import sys

import pytest
from reading.support import patients
from report.audits import HOSTILE, hostile, made_up, numbered
from rich.cells import cell_len
from typer.testing import CliRunner

from fedcwan.cli import app
from fedcwan.common.errors import InputError
from fedcwan.console import show_audit


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def saved(audit, folder):
    (folder / "audit.json").write_text(audit.model_dump_json(), encoding="utf-8")
    return folder


def words(text):
    return " ".join(text.split())


def test_audit_adds_the_detail_to_a_runs_short_ending(tmp_path, capsys):
    show_audit(made_up())
    ending, whole = capsys.readouterr().out, run("audit", saved(made_up(), tmp_path))
    assert whole.startswith(ending)
    assert ending.startswith("Did partners help? Yes, they helped.")
    for phrase in ("Warning: No row", "at least 74%", "south down-weighted 0.40", "Difference +6.3"):
        assert phrase in words(ending)
    for phrase in (
        "0.40 Skill (the site's own word)",
        "n/a Geometry (checked by the server)",
        "Round Trust Conditional weight Weight Divergence 1 0.360 0.550 0.40",
        "Shared columns, dropped: pulse",
        "Approximate contribution: +0.4",
    ):
        assert phrase in words(whole)
        assert phrase not in words(ending)


def test_no_source_means_no_table(tmp_path):
    printed = run("audit", saved(made_up(()), tmp_path))
    assert "Source" not in printed
    assert "Alone 81.3" in words(printed)


def test_a_large_runs_ending_lists_only_the_sources_that_need_a_look(tmp_path, capsys):
    audit = made_up(numbered("site", 50))
    show_audit(audit)
    ending, whole = capsys.readouterr().out, run("audit", saved(audit, tmp_path))
    assert "13 used, 13 down-weighted, 12 excluded, 12 absent" in ending
    for source in audit.sources:
        assert (f"{source.name} " in ending) == (source.status != "used")
        assert f"{source.name}: {source.status}" in whole


def test_names_stay_text_within_80_columns(tmp_path):
    lines = run("audit", saved(hostile(), tmp_path)).split("\n")
    for line in lines:
        assert line.isprintable()
        assert cell_len(line) <= 80
        assert line == line.rstrip()
    for name in (*HOSTILE[:5], r"north\nforged used 1.00\r", r"\u202egnp.exe\u2066"):
        assert any(line.startswith(f"{name}: ") for line in lines)


def test_a_stream_that_cannot_encode_a_name_spells_it_out(tmp_path):
    command = [sys.executable, "-m", "fedcwan", "audit", saved(made_up(["Zoë"]), tmp_path)]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert (
        rb"Zo\xeb: used" in subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    )


def test_json_is_the_stored_audit_with_no_control_character(tmp_path):
    printed = run("audit", saved(hostile(), tmp_path) / "audit.json", "--json")
    assert json.loads(printed) == hostile().model_dump(mode="json")
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(("content", "cause"), [(None, "no audit"), ("{", "damaged"), ("[]", "damaged")])
def test_a_missing_or_damaged_audit_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "audit.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        run("audit", tmp_path, "--json")


def test_audit_loads_no_heavy_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "fedcwan", "audit", saved(made_up(), tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "fedcwan.console" in loaded
    assert not loaded & {"torch", "sklearn", "scipy", "pandas", "flwr", "jinja2"}


@pytest.mark.parametrize(
    ("method", "labelled", "phrase", "claim"),
    [
        ("federated", 6, "Conditional weight", "No row, row id or free text left"),
        ("federated", 0, "no estimate of accuracy", "labels for none"),
        ("cwan", 6, "own scores: weight", "does not keep rows at their sites"),
    ],
)
def test_a_real_run_gives_an_audit_and_a_page_without_ids(tmp_path, method, labelled, phrase, claim):
    tables = {"target": patients(labelled=labelled), "north": patients(seed=1)}
    for name, table in tables.items():
        table["id"] = [f"secret-{row}" for row in range(len(table))]
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = ["--target", tmp_path / "target.csv", "--source", f"north={tmp_path / 'north.csv'}"]
    run("simulate", *files, "--id", "id", "--method", method, "--out", tmp_path / "run")
    printed, page = run("audit", tmp_path / "run"), (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert phrase in words(printed)
    assert claim in page
    assert ("No row, row id" in page) == (method == "federated")
    assert "secret-" not in page + printed
