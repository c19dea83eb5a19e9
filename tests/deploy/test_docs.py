"""The deployment docs, held to the code."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from deploy.support import await_port, table

from fedcwan.client.deployment.disclosure import fields_of
from fedcwan.common.messages import Header, Reply, Request
from fedcwan.server.audit import Audit
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS, free_port

ROOT = Path(__file__).parents[2]


def schema_tables():
    lines = []
    for title, kinds in (("Site to server", Reply), ("Server to site", Request), ("Both ways", Header)):
        lines += [f"| {title} | Fields | Meaning |", "|---|---|---|"]
        for kind in get_args(kinds) or [kinds]:
            by_meaning = {}
            for name, meaning in fields_of(kind).items():
                by_meaning.setdefault(meaning, []).append(f"`{name}`")
            heading = f"**{kind.__name__}.** {(kind.__doc__ or 'With every message.').splitlines()[0]}"
            for meaning, names in (by_meaning or {"": ["none"]}).items():
                lines.append(f"| {heading} | {', '.join(names)} | {meaning} |")
                heading = ""
        lines.append("")
    return "\n".join(lines)


def test_the_page_for_data_officers_lists_exactly_the_schema():
    """After a change to the schema, run this test once with UPDATE_DOCS=1."""
    page = ROOT / "docs" / "what-leaves-a-site.md"
    before, listed, after = re.split(r"<!-- (?:end of )?schema -->\n", page.read_text())
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(f"{before}<!-- schema -->\n{schema_tables()}<!-- end of schema -->\n{after}")
    else:
        assert listed == schema_tables(), "Run this test with UPDATE_DOCS=1."
    assert all(all(fields_of(kind).values()) for kind in (Header, *get_args(Reply), *get_args(Request)))


class Terminals(contextlib.ExitStack):
    """Runs each line of a page's `sh` blocks in a shell of its own, as separate machines would."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        self._exports = ""
        table(0, labelled=9).to_csv(folder / "ours.csv", index=False)
        for seed, name in enumerate(["north", "south"], start=1):
            table(seed).to_csv(folder / f"{name}.csv", index=False)

    def lines(self, page):
        for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
            for line in block.splitlines():
                if line.startswith("export "):
                    self._exports += f"{line}\n"
                else:
                    yield line

    def start(self, line):
        shell = ["bash", "-euc", self._exports + line]
        process = subprocess.Popen(
            shell, cwd=self.folder, env=os.environ | self.variables, start_new_session=True
        )
        self.callback(self._end, process)
        return process

    def run(self, line):
        assert self.start(line).wait(PATIENCE_SECONDS) == 0, line

    @staticmethod
    def _end(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20)
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def terminals(tmp_path):
    with Terminals(tmp_path) as terminals:
        yield terminals


def test_the_deployment_guide_as_written(terminals, tmp_path, capfd):
    for name in ("app", "common", "client", "server", "simulations"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    port, installed = free_port(), tmp_path / "installed"
    terminals.variables |= {
        "ADDRESS": f"127.0.0.1:{port}",
        # Only fedcwan itself is built and installed, and the later commands run that copy.
        "PIP_NO_DEPS": "1",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "false",
        "PIP_TARGET": str(installed),
        "PYTHONPATH": str(installed),
    }
    parties = []
    for line in terminals.lines("deployment.md"):
        if "$DIGEST" in line:
            [terminals.variables["DIGEST"]] = re.findall(
                r"policy: (\w+)", (tmp_path / "north-page.txt").read_text()
            )
        if line.startswith(("fedcwan server", "fedcwan client")):
            parties.append(terminals.start(line))
            await_port(port)
        else:
            terminals.run(line)
    assert [party.wait(PATIENCE_SECONDS) for party in parties] == [0, 0, 0]
    assert (installed / "fedcwan" / "client" / "deployment" / "session.py").exists()
    sources = Audit.load(tmp_path / "run" / "audit.json").sources
    assert [(source.name, source.bytes_sent > 0) for source in sources] == [("north", True), ("south", True)]
    output = capfd.readouterr().out
    assert "Connection: good" in output
    assert output.count("Weight given to this site") == 2


def test_the_stock_flower_steps_as_written(terminals, tmp_path):
    shutil.copytree(ROOT / "examples" / "stock-flower", tmp_path / "examples" / "stock-flower")
    link = free_port()
    terminals.variables |= {"LINK": str(link), "NODE": str(free_port())}
    for line in terminals.lines("stock-flower.md"):
        if line.startswith("flower-"):
            terminals.start(line)
            await_port(link)
        else:
            terminals.run(line)
    [source] = Audit.load(tmp_path / "run" / "audit.json").sources
    assert source.status != "absent"
    assert len((tmp_path / "run" / "predictions.csv").read_text().splitlines()) == 61
    log = (tmp_path / "study" / "north.state" / "sent.log").read_text()
    assert re.findall(r"UTC: (\w+)", log) == ["PrivateSummary", "ClassMeans", "Acknowledgement"]
