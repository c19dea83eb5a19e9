"""From files to a RUN folder, as `simulate` and `demo` do it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fedcwan.commands.table_options import TARGET
from fedcwan.common.errors import InputError
from fedcwan.common.matching import describe_match, given_shares, propose_study
from fedcwan.common.matching.proposal import check_source_count
from fedcwan.common.reading import ReadOptions, read_site, read_truth
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study, check_site_name
from fedcwan.console import progress_bars, say, show_audit
from fedcwan.server.run_folder import FILES, SITES, claim, clear_site_runs, with_inputs, write_run
from fedcwan.simulations.problem import Problem
from fedcwan.site_run import SiteRun, describe_result


@dataclass(frozen=True, kw_only=True)
class Simulation:
    target: Path
    sources: Mapping[str, Path]
    # By site.
    options: Mapping[str, ReadOptions]
    truth: Path | None = None
    method: str = "federated"
    same_columns: bool = False
    classes: tuple[str, ...] = ()
    class_shares: tuple[tuple[str, str], ...] = ()
    epsilon: float | None = None
    network: bool = False
    site_runs: bool = False
    seed: int = 0
    device: str = "auto"

    def run(self, out: Path, overwrite: bool) -> None:
        files = {TARGET: self.target, **self.sources}
        claim(out, overwrite, filter(None, [*files.values(), self.truth]))
        exact, problem = self._read()
        target = problem.target
        truth = self.truth and read_truth(self.truth, target, self.options[TARGET])
        runs = self._site_runs(problem.study, out, overwrite) if self.site_runs else {}
        # Imported late, so that bad input is refused without waiting for torch.
        from fedcwan.simulations.methods import run_method

        with progress_bars() as progress:
            if self.network:
                from fedcwan.simulations.network import run_network

                outcome = run_network(problem, seed=self.seed, progress=progress)
            else:
                outcome = run_method(
                    self.method, problem, seed=self.seed, progress=progress, device=self.device
                )
            if truth:
                from fedcwan.simulations.truth import with_truth

                outcome = with_truth(outcome, exact, truth, progress, self.device)
        outcome = with_inputs(outcome, files)
        write_run(out, target, outcome)
        if overwrite:
            clear_site_runs(out)
        show_audit(outcome.audit)
        say("", f"Wrote {', '.join(name for name in FILES if (out / name).exists())} to {out}.")
        for source in problem.sources if runs else ():
            if (verdict := outcome.verdicts.get(source.name)) is None:
                lines = ["It did not stay to the end, so it got no result."]
            else:
                lines = [describe_result(source, problem.study, verdict)]
                try:
                    lines += runs[source.name].write(verdict, self.seed)
                except InputError as error:
                    lines.append(f"It gets no model. {error}")
            say("", source.name, *(f"  {line}" for line in lines))

    def _site_runs(self, study: Study, out: Path, overwrite: bool) -> dict[str, SiteRun]:
        for at, name in enumerate(names := list(self.sources)):
            check_site_name(name, names[:at])
        return {
            name: SiteRun.prepare(name, file, self.options[name], study, out / SITES / name, overwrite)
            for name, file in self.sources.items()
        }

    def _read(self) -> tuple[Problem, Problem]:
        """Returns the study with exact statistics, and as it is to be run."""
        check_source_count(len(self.sources))
        target = read_site(self.target, self.options[TARGET], name=TARGET, role="target")
        sources = self._read_sources(target)
        study = propose_study(target, sources, same_columns=self.same_columns, classes=self.classes)
        study = study.model_copy(update={"returns_result": self.site_runs})
        exact = problem = Problem(target, sources, study, given_shares(self.class_shares, study.classes))
        if self.epsilon is not None:
            problem = replace(exact, sources=self._read_sources(target, study), epsilon=self.epsilon)
        for site in (target, *problem.sources):
            lines = [*site.notes, *(() if site is target else describe_match(site, study))]
            say(site.name, *(f"  {line}" for line in lines))
        return exact, problem

    def _read_sources(self, target: SiteData, private_in: Study | None = None) -> tuple[SiteData, ...]:
        columns = tuple(column.name for column in target.layout.columns)
        options = {
            n: replace(o, known_columns=columns, private_in=private_in) for n, o in self.options.items()
        }
        return tuple(read_site(file, options[n], name=n, role="source") for n, file in self.sources.items())
