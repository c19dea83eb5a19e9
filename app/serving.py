"""From a kit and a file to a RUN folder, as `server` does it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fedcwan.commands.table_options import TARGET, TableOptions
from fedcwan.common.deployment.kits import Address, ServerKit, state_folder
from fedcwan.common.deployment.store import ResumableError
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.matching import check_site, class_indices, describe_match, given_shares
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.site_data import SiteData
from fedcwan.console import say, show_audit
from fedcwan.contribution import contribution
from fedcwan.server.deployment.attendance import Attendance, Patience
from fedcwan.server.deployment.bridges import SentBridges
from fedcwan.server.deployment.checkpoint import Checkpoint
from fedcwan.server.deployment.fleet_grid import FleetGrid
from fedcwan.server.deployment.hosting import LiveKit, describe_listener, host_study
from fedcwan.server.deployment.listener import listening, open_sockets
from fedcwan.server.outcome import Outcome
from fedcwan.server.run_folder import claim, with_inputs, write_run


def read_target(data: Path, table: TableOptions, kit: ServerKit) -> tuple[SiteData, ReadOptions]:
    """Returns the target, and the options with which it was read."""
    study = kit.study
    kept = {option: values for option, values in kit.reading.items() if not table.given.get(option)}
    if words := [f"--{option.replace('_', '-')} {value}" for option in kept for value in kept[option]]:
        say(f"As for `fedcwan init`: {' '.join(words)}")
    shared = tuple(column.name for column in study.shared_columns)
    options = TableOptions({**table.given, **kept}).read_options(known_columns=shared)
    target = read_site(data, options, name=TARGET, role="target")
    check_site(target, study)
    strays = target.labels[(target.labels >= 0) & (class_indices(target, study) < 0)]
    if len(strays):
        raise InputError(
            f"{data} has the label {target.classes[strays[0]]!r}, which is not among the study's classes. "
            "Correct it or leave it blank, or make a new study with `fedcwan init`."
        )
    if not target.classes and not shared:
        raise InputError(
            f"{data} has no labelled row, and the study shares no column. Label a few rows of each class."
        )
    say(*target.notes, *describe_match(target, study), "")
    return target, options


@dataclass(frozen=True, kw_only=True)
class Serving:
    kit: Path
    data: Path
    table: TableOptions
    bind: Sequence[str]
    patience: Patience
    class_shares: tuple[tuple[str, str], ...]
    epsilon: float | None
    release_again: bool
    seed: int
    state: Path | None

    def run(self, out: Path, overwrite: bool, start_over: bool) -> None:
        live_kit = LiveKit(self.kit)
        kit, grid = live_kit(), FleetGrid(lambda: live_kit().sites, say)
        if self.patience.quorum > len(kit.sites):
            raise InputError(
                f"The quorum is {self.patience.quorum}, and the study has {len(kit.sites)} sites. "
                "Lower --quorum, or use `fedcwan site add`."
            )
        ports = dict.fromkeys(address.port for address in kit.addresses)
        addresses = [Address.parse(text, port) for text in self.bind for port in ports] or kit.addresses
        shares = given_shares(self.class_shares, kit.study.classes)
        target, options = read_target(self.data, self.table, kit)
        folder = self.state or state_folder(self.kit)
        own = contribution(
            target, self.data, options, kit.study, self.epsilon, folder, renew=self.release_again
        )
        with ExitStack() as stack:
            # The port comes first: it keeps a second server away from the checkpoint.
            sockets = list(map(stack.enter_context, open_sockets(addresses)))
            checkpoint = Checkpoint(folder, target, kit.study, self.seed)
            claim(out, overwrite or checkpoint.has_written(out), [self.data])
            checkpoint.begin(start_over)

            def deliver(outcome: Outcome) -> None:
                checkpoint.note_writing(out)
                write_run(out, target, with_inputs(outcome, {TARGET: self.data}))
                say("")
                show_audit(outcome.audit)
                say("", f"Wrote the RUN to {out}. Telling the sites that the study is over.")

            with listening(sockets, live_kit, grid, say):
                say(*describe_listener(kit, sockets))
                say(f"Waiting up to {self.patience.deadline:g} s for {', '.join(grid.node_ids) or 'nobody'}.")
                attendance = Attendance(grid, kit.study, self.patience, say, checkpoint)
                try:
                    host_study(
                        target,
                        attendance,
                        seed=self.seed,
                        deliver=deliver,
                        class_shares=shares,
                        secret=kit.secret,
                        bridges=SentBridges(folder, kit.study),
                        contribution=own,
                    )
                except (InputError, StudyError) as error:
                    # Replaying these answers could only fail again.
                    if not isinstance(error, ResumableError):
                        checkpoint.finish()
                    raise
            checkpoint.finish()
