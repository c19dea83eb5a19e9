"""Finds the columns that options name."""

from fedcwan.common.errors import InputError
from fedcwan.common.reading.names import name_key, renamed, suggestion
from fedcwan.common.reading.options import ReadOptions
from fedcwan.common.reading.raw import RawTable


class Header:
    """A table's columns under the study's names. Options may use either name."""

    def __init__(self, raw: RawTable, options: ReadOptions) -> None:
        raw.first_batch()
        self._own, self._options = raw.names, options
        self.names = renamed(raw.names, options.rename_columns)
        for name in options.rename_columns:
            self.places(name, "--rename-column")
        self.category_names = {
            place: new_names
            for name, new_names in options.rename_categories.items()
            for place in self.places(name, "--rename-category")
        }

    def places(self, name: str, option: str, *, required: bool = True) -> list[int]:
        both = list(enumerate(zip(self._own, self.names, strict=True)))
        found = [place for place, names in both if name in names] or [
            place for place, names in both if name_key(name) in map(name_key, names)
        ]
        if not found and required and name not in self._options.optional:
            hint = suggestion(name, self._own)
            if len(self._own) == 1:
                hint += " If the cells are parted by another character, give --separator."
            raise InputError(f"it has no column {name!r}. {hint} Name the right one with {option}.")
        return found

    def place(self, name: str | None, option: str, *, required: bool = True) -> int | None:
        found = [] if name is None else self.places(name, option, required=required)
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}. Remove or rename all but one.")
        return found[0] if found else None
