"""The import rules, and the package as users install it."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "common": {"common"},
    "client": {"common", "client"},
    "server": {"common", "server"},
    "simulations": {"common", "client", "server", "simulations"},
}
# Everything else is learning code, which knows nothing of Flower.
CARRIERS = {"wire.py", "app.py", "exchange.py", "grid.py", "stock_flower.py", "deployment", "rehearsal"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_import_rules(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert len(paths) > 3
    for path in paths:
        for parts in imports(path):
            assert parts[0] != "fedcwan" or parts[1] in MAY_IMPORT[folder], f"{path} imports {parts}"
            assert parts[0] != "flwr" or CARRIERS & set(path.relative_to(ROOT).parts), (
                f"{path} imports Flower"
            )


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("app", *MAY_IMPORT):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True
    )
    shutil.rmtree(source)
    script = "import sys, fedcwan.cli, fedcwan.server; print(fedcwan.server.__file__); fedcwan.cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script, "demo"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith(str(site))
    assert (tmp_path / "fedcwan-demo/report.html").exists()


def test_the_estimator_s_example_runs_as_written(fedcwan, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert fedcwan("demo")[0] == 0
    exec((ROOT / "docs/usage.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out.strip() in ("helped", "no difference", "cannot tell")
