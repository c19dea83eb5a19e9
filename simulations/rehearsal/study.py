"""A study in a scratch folder, whose parties can be started, killed and started again."""

import copy
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fedcwan.client.deployment.policy import Policy
from fedcwan.client.deployment.site import Site
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.deployment.kits import Address, SiteKit, state_folder
from fedcwan.common.matching import plan_study
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.server.audit import Audit
from fedcwan.server.deployment.study_folder import SERVER_KIT, create_study
from fedcwan.server.run_folder import AUDIT, MODEL, PREDICTIONS
from fedcwan.simulations.rehearsal.processes import Process, free_port


class Rehearsal(ExitStack):
    """Leaving its context kills whatever it started."""

    def __init__(
        self,
        folder: Path,
        target: Path,
        sources: Mapping[str, Path],
        label: str = ReadOptions.label,
        host: str = "127.0.0.1",
        rounds: int = DEFAULTS.rounds,
    ) -> None:
        super().__init__()
        self.folder, self.target, self.sources = folder, target, sources
        self.run = folder / "run"
        self.port = free_port()
        self._options = ReadOptions(label=label)
        study = plan_study(read_site(target, self._options, name="target", role="target"), "all")
        study = study.model_copy(update={"rounds": rounds})
        self.kit = create_study(
            folder, study, [Address(host=host, port=self.port)], list(sources), days=1, reading={}
        )

    def site(self, name: str) -> Site:
        """Admitted, so its secret and its noise are drawn."""
        kit = self.folder / f"{name}.kit"
        folder = state_folder(kit)
        site = Site.read(SiteKit.load(kit), self.sources[name], self._options, Policy.load(folder), folder)
        site.admit()
        return site

    def twin(self, folder: Path) -> "Rehearsal":
        """Returns a copy with the same kits, secrets and stored noise, to be run before or after this one."""
        for name in self.sources:
            self.site(name)
        twin = copy.copy(self)
        ExitStack.__init__(twin)
        twin.folder, twin.run = Path(shutil.copytree(self.folder, folder)), folder / "run"
        return self.enter_context(twin)

    def server(self, *options: object, **keywords: Any) -> Process:
        return self._start(
            ["server", SERVER_KIT, "--data", self.target, "--out", self.run, *options], keywords
        )

    def client(self, name: str, *options: object, **keywords: Any) -> Process:
        return self._start(["client", f"{name}.kit", "--data", self.sources[name], *options], keywords)

    def _start(self, arguments: Sequence[object], keywords: Mapping[str, Any]) -> Process:
        label = "--label", self._options.label
        return self.enter_context(Process(*arguments, *label, folder=self.folder, **keywords))

    @property
    def audit(self) -> Audit:
        return Audit.load(self.run / AUDIT)

    @property
    def result(self) -> tuple[object, ...]:
        """Equal for two runs only if their predictions, models and weights are equal to the last bit."""
        return (self.run / PREDICTIONS).read_bytes(), (self.run / MODEL).read_bytes(), self.audit.sources
