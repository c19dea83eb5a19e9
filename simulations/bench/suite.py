"""What a suite's declaration holds, and how it is read."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from fedcwan.common.errors import InputError
from fedcwan.common.site_data import Kind

SUITES = Path(__file__).with_name("suites")
# The suite that the data folder itself declares, in tasks.json.
DATA_SUITE = "tasks"


class Declaration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DataFile(Declaration):
    # Relative to the data folder.
    file: str
    # Counted from 0. None means all.
    rows: tuple[NonNegativeInt, ...] | None = None
    # Makes a noisy copy: this many principal components, plus Gaussian noise of their mean variance.
    noisy_components: PositiveInt | None = None


FileOrName = Annotated[DataFile, BeforeValidator(lambda v: {"file": v} if isinstance(v, str) else v)]


class TaskDeclaration(Declaration):
    name: str
    target: FileOrName
    sources: tuple[FileOrName, ...] = ()
    # Fixed splits: for each trial, the target's labelled rows, counted from 0 in the file.
    labelled: tuple[tuple[NonNegativeInt, ...], ...] = ()
    # Tasks with the same value are averaged together.
    class_sizes: str = ""
    # Mean accuracies to compare with, by any name.
    reference: dict[str, float] = {}


class Suite(Declaration):
    title: str
    tasks: tuple[TaskDeclaration, ...] = Field(min_length=1)
    methods: tuple[str, ...] = ("federated", "federated-alone", "label-spreading", "svmt")
    trials: PositiveInt = 10
    note: str = ""
    # Told to a user who lacks a file.
    download: str = "docs/running-benchmarks.md says where each data set comes from."
    # A table of published.toml, whose figures are in the order of these tasks.
    published: str | None = None
    # Rows for each class. None means all.
    labelled_per_class: NonNegativeInt = 3
    target_per_class: PositiveInt | None = None
    source_per_class: PositiveInt | None = None
    # Row i is the same case in every file, so the sources must not use the target's rows.
    aligned_rows: bool = False
    # The pooled methods get each site's principal components, as many as hold this share of the variance.
    pca_energy: float | None = Field(default=None, gt=0, lt=1)
    same_columns: bool = False
    kind: Kind | None = None
    label: str = "label"
    id: str | None = None


def built_in_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SUITES.glob("*.toml"))}


def find_suite(name: str, data: Path) -> Suite:
    """A built-in suite by its name, or a user's by its path."""
    path = data / "tasks.json" if name == DATA_SUITE else built_in_suites().get(name, Path(name))
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Give --data the folder that holds it."
            if name == DATA_SUITE
            else f"There is no suite {name!r}. Name a .toml or .json file, or one that `fedcwan bench` lists."
        )
    try:
        return Suite.model_validate({"title": path.stem} | _fields(path))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path}: {place}: {fault['msg']}. See docs/running-benchmarks.md.") from None


def _fields(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        fields = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML or JSON in UTF-8: {error}. Correct it.") from None
    if not isinstance(fields, dict):
        return {"tasks": fields}
    if (base := fields.pop("extends", None)) is None:
        return fields
    if str(base) not in built_in_suites():
        raise InputError(f"{path} extends {base!r}. Name a suite that `fedcwan bench` lists.")
    inherited = _fields(built_in_suites()[base])
    if "tasks" in fields:
        # Published figures belong to the tasks that they were declared with.
        inherited.pop("published", None)
    return inherited | fields


def published_scores(suite: Suite) -> dict[str, list[float]]:
    tables = tomllib.loads(SUITES.with_name("published.toml").read_text(encoding="utf-8"))
    scores: dict[str, list[float]] = tables.get(suite.published or "", {})
    return {method: row for method, row in scores.items() if len(row) == len(suite.tasks)}
