"""What a study is. Messages name classes, columns and categories only by their place in these lists."""

import re
from collections.abc import Collection
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fedcwan.common.arrays import Flags, Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.limits import MAX_SOURCES
from fedcwan.common.site_data import Column

HEX_TOKEN = r"^[0-9a-f]{32}$"
_SITE_NAME = re.compile(r"\w([\w .-]{0,48}\w)?")


class Study(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str = Field(default="0" * 32, pattern=HEX_TOKEN)
    classes: tuple[str, ...] = Field(min_length=2)
    shared_columns: tuple[Column, ...] = ()
    # Whether the shared columns are counts or deep features, which every site then scales as such.
    shared_as_features: bool = False
    rounds: int = Field(default=DEFAULTS.rounds, ge=1)
    # Left out of the text when it is off, so that kits from before it keep their fingerprint.
    returns_result: bool = Field(default=False, exclude_if=lambda returns: not returns)

    @cached_property
    def measure_columns(self) -> tuple[int, ...]:
        """The shared column behind each measure: a number is one measure, and so is each category."""
        return tuple(
            index
            for index, column in enumerate(self.shared_columns)
            for _ in range(1 if column.categories is None else len(column.categories))
        )

    def are_numbers(self, measures: Ints) -> Flags:
        """Returns which of these measures are numbers, and not one of a column's categories."""
        columns = (self.shared_columns[self.measure_columns[at]] for at in measures)
        return np.array([column.categories is None for column in columns], dtype=bool)

    @property
    def first_bend(self) -> int:
        return len(self.measure_columns) + len(self.shared_columns)

    @property
    def code_columns(self) -> Ints:
        """The shared column behind each code: measures' values, then columns' gaps, then measures' bends."""
        measures = np.array(self.measure_columns, dtype=np.intp)
        return np.concatenate([measures, np.arange(len(self.shared_columns)), measures])


def check_site_name(name: str, others: Collection[str]) -> None:
    # Some file systems ignore case.
    if not _SITE_NAME.fullmatch(name) or name.casefold() in ("server", "target"):
        raise InputError(
            f"{name!r} cannot name a site. Use up to 50 letters, digits, hyphens, dots or spaces, "
            "and any name but 'server' and 'target'."
        )
    if name.casefold() in map(str.casefold, others):
        raise InputError(f"The study already has a site {name!r}. Choose another name, or revoke it first.")
    if len(others) >= MAX_SOURCES:
        raise InputError(f"A study can have {MAX_SOURCES} sites. Merge small sites, or use fewer.")
