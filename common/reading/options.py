"""What a user can say about a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedcwan.common.site_data import Kind
from fedcwan.common.study import Study

DEFAULT_LABEL = "label"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None leaves the choice to the file."""

    label: str = DEFAULT_LABEL
    id: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    kind: Kind | None = None
    # Vetoed columns, which are never looked at.
    drop: tuple[str, ...] = ()
    # Columns to use even if they look like ids.
    keep: tuple[str, ...] = ()
    # From the site's own names to the study's. Categories are listed by column.
    rename_columns: Mapping[str, str] = field(default_factory=dict)
    rename_classes: Mapping[str, str] = field(default_factory=dict)
    rename_categories: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # Columns named above that the file may lack, because the option was given for many files at once.
    optional: tuple[str, ...] = ()
    # Further names by which to find the header.
    known_columns: tuple[str, ...] = ()
    # Given for a private site, whose table is read cell by cell, as this study says.
    private_in: Study | None = None

    @property
    def header_names(self) -> tuple[str, ...]:
        named = (self.label, self.id, *self.drop, *self.keep, *self.rename_columns, *self.known_columns)
        return tuple(name for name in named if name)
