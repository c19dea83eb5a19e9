"""Writes a RUN folder."""

import hashlib
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fedcwan.common.errors import InputError
from fedcwan.common.site_data import SiteData
from fedcwan.common.tables import Predicted, replacing, write_predictions, write_table
from fedcwan.server.audit import Audit
from fedcwan.server.outcome import Outcome
from fedcwan.server.report import render_report

FILES = PREDICTIONS, MODEL, LABEL_NEXT, REPORT, AUDIT = (
    "predictions.csv",
    "model.safetensors",
    "label_next.csv",
    "report.html",
    "audit.json",
)
SITES = "sites"
# There while the files are written, so that the same command may finish a RUN that a crash cut short.
_UNFINISHED = ".unfinished"


def claim(out: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuses, before any work is done, a folder that cannot or must not be written."""
    if any(path.is_file() for path in (out, *out.parents)):
        raise InputError(f"{out} is a file or lies within one. Give --out the name of a folder.")
    outputs = {(out / name).resolve() for name in FILES}
    for file in inputs:
        if file.resolve() in outputs:
            raise InputError(f"{file} is an input, and would be lost. Give --out another name.")
    found = [name for name in FILES if (out / name).exists()]
    if found and not overwrite and not (out / _UNFINISHED).exists():
        raise InputError(f"{out} already holds {found[0]}. Give --out another name, or add --overwrite.")


def with_inputs(outcome: Outcome, files: Mapping[str, Path], *, has_command: bool = True) -> Outcome:
    """Adds this process's command, and each file's digest, to what is needed to repeat the run."""
    digests = {}
    for name, file in sorted(files.items()):
        with file.open("rb") as content:
            digests[name] = hashlib.file_digest(content, "sha256").hexdigest()
    # The report is passed on, and a folder's path can hold a user's name.
    words = [re.sub(r"[^=]*[/\\]", "", word.rstrip("/\\")) for word in sys.argv[1:]]
    inputs = {"command": shlex.join(["fedcwan", *words]) if has_command else None, "file_digests": digests}
    provenance = outcome.audit.provenance.model_copy(update=inputs)
    return replace(outcome, audit=outcome.audit.model_copy(update={"provenance": provenance}))


def write_run(out: Path, target: SiteData, outcome: Outcome) -> None:
    """Each file appears whole, and audit.json last. Other files in the folder are left alone."""
    contents = {
        MODEL: outcome.model.to_bytes(),
        REPORT: render_report(outcome.audit).encode(),
        AUDIT: outcome.audit.model_dump_json(indent=1).encode(),
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / _UNFINISHED).touch()
    predicted = Predicted(outcome.probabilities, target.ids)
    write_predictions(out / PREDICTIONS, outcome.model.classes, [predicted], target.layout.id_column)
    _write_label_next(out / LABEL_NEXT, target, outcome)
    for name, content in contents.items():
        with replacing(out / name, private=name == MODEL) as file:
            file.write(content)
    (out / _UNFINISHED).unlink()


def _write_label_next(path: Path, target: SiteData, outcome: Outcome) -> None:
    if outcome.label_next is None:
        path.unlink(missing_ok=True)
        return
    lines = [
        (
            row + 1 if target.ids is None else target.ids[row],
            rank,
            outcome.model.classes[outcome.probabilities[row].argmax()],
            round(float(outcome.probabilities[row].max()), 3),
        )
        for rank, row in enumerate(outcome.label_next.tolist(), start=1)
    ]
    write_table(
        path, [target.layout.id_column or "row", "rank", "prediction", "probability"], lines, private=True
    )


def clear_site_runs(out: Path) -> None:
    """Removes the sources' RUN folders that belonged to an earlier RUN. Other RUNs and files stay."""
    for audit in filter(_is_site_run, (out / SITES).glob(f"*/{AUDIT}")):
        for name in FILES:
            audit.with_name(name).unlink(missing_ok=True)
        with suppress(OSError):
            audit.parent.rmdir()


def _is_site_run(audit: Path) -> bool:
    try:
        return Audit.load(audit).is_site_run
    except InputError:
        return False
