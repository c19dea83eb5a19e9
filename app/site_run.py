"""What a source gets back, as `client` and `simulate --site-runs` hand it over."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fedcwan.common.errors import InputError
from fedcwan.common.messages import PooledResult, Verdict
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


@dataclass(frozen=True)
class SiteRun:
    """A source's own RUN folder. Nothing of it leaves the site, so it uses every row and column."""

    file: Path
    data: SiteData
    study: Study
    out: Path

    @classmethod
    def prepare(
        cls, name: str, file: Path, options: ReadOptions, study: Study, out: Path, overwrite: bool
    ) -> Self:
        """Refuses what cannot be read or written, before the study starts."""
        from fedcwan.server.run_folder import claim

        if not study.returns_result:
            raise InputError(
                "This study returns no result, so there is nothing for --out. Leave it out, or ask the "
                "study's owner for a new study."
            )
        claim(out, overwrite, [file])
        options = replace(options, known_columns=tuple(column.name for column in study.shared_columns))
        return cls(file, read_site(file, options, name=name, role="source"), study, out)

    def write(self, verdict: Verdict, seed: int | None = None) -> Iterator[str]:
        """Only a simulation gives a `seed`. Its command names the other sites, and so is not recorded."""
        from fedcwan.server.run_folder import with_inputs, write_run
        from fedcwan.server.site_run import site_outcome

        outcome = site_outcome(self.data, self.study, verdict, seed or 0)
        write_run(
            self.out, self.data, with_inputs(outcome, {self.data.name: self.file}, has_command=seed is None)
        )
        yield f"Wrote this site's own model, predictions and report to {self.out}."
        yield outcome.audit.benefit.reason


def describe_result(data: SiteData, study: Study, verdict: Verdict) -> str:
    """Returns a sentence on how well the other sites' result predicts this site's labelled rows."""
    if not study.returns_result:
        return "This study returns no result."
    if not isinstance(verdict, PooledResult):
        return "No result came back: no other site's statistics could go into it."
    from fedcwan.server.site_run import external_scores

    if (scores := external_scores(data, study, verdict)) is None:
        return (
            "The other sites' result cannot predict this site's rows by itself: no shared column is usable."
        )
    auroc = "" if scores.auroc is None else f"AUROC {scores.auroc:.1f}, where 50 is chance, and "
    return (
        f"The other sites' result, with none of this site's labels, predicts its rows with {auroc}"
        f"{scores.accuracy:.0f}% right."
    )
