"""The options of every command that reads a table.

A command under `@with_table_options` declares one parameter, `table: TableOptions`, and gets them all.
"""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from fedcwan.common.errors import InputError

if TYPE_CHECKING:
    from fedcwan.common.reading import ReadOptions

Choice = TypeVar("Choice")

TARGET = "target"
PER_SITE_HELP = (
    "An option on reading applies to every file. For one site, put its name first: --encoding north=cp1252."
)

_OPTIONS = {
    "label": ("COL", "The column of labels.  [default: label]"),
    "id": ("COL", "The column of ids, which come back with the predictions."),
    "drop": ("COL,...", "Columns to leave out."),
    "keep": ("COL,...", "Columns to use although they look like ids."),
    "rename_column": ("OLD=NEW", "Read a column under the study's name."),
    "rename_class": ("OLD=NEW", "Read a class under the study's name."),
    "rename_category": ("COL:OLD=NEW", "Read a category under the study's name."),
    "kind": ("table|features", "Scale each column on its own, or all alike.  [default: from the data]"),
    "encoding": ("NAME", "The text's encoding, such as cp1252.  [default: utf-8]"),
    "separator": ("CHAR|tab", "What parts the cells.  [default: from the file]"),
    "decimal": (".|,", "The decimal mark.  [default: from the file]"),
    "dates": ("day-first|month-first", "How to read 01/02/2024.  [default: from the file]"),
    "sheet": ("NAME", "The workbook's sheet.  [default: the one with the columns]"),
}
# A name may hold an equals sign.
_TAKE_NAMES = ("label", "id", "drop", "keep", "sheet")
# An equals sign that is no part of <= or >=.
_EQUALS = re.compile(r"(?<![<>])=")


@dataclass(frozen=True)
class TableOptions:
    """The values as they were typed, by option."""

    given: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def read_options(
        self, site: str = TARGET, sites: Collection[str] = (), *, known_columns: Sequence[str] = ()
    ) -> "ReadOptions":
        """`sites` names the sources of a simulation, where a value may start with `SITE=` or `target=`."""
        from fedcwan.common.reading import ReadOptions

        general: dict[str, list[str]] = {option: [] for option in _OPTIONS}
        own: dict[str, list[str]] = {option: [] for option in _OPTIONS}
        for option, values in self.given.items():
            for value in values:
                prefix, rest = (*_EQUALS.split(value, maxsplit=1), "")[:2]
                is_whole = bool(_EQUALS.search(rest) if option.startswith("rename") else rest)
                if sites and is_whole and option not in _TAKE_NAMES and prefix not in (TARGET, *sites):
                    known = ", ".join(map(repr, (TARGET, *sites)))
                    raise InputError(f"In {value!r}, {prefix!r} is no site. Put one of {known} first.")
                if not (sites and is_whole and prefix in (TARGET, *sites)):
                    general[option].append(value)
                elif prefix == site:
                    own[option].append(rest)
        both = {option: general[option] + own[option] for option in _OPTIONS}
        last = {option: values[-1] for option, values in both.items() if values}
        # What is given for every site has to fit the target only, and a new name no site in particular.
        optional = [*_pairs(general, "rename_column"), *_categories(general)] if sites else []
        if sites and site != TARGET:
            optional += [*general["id"], *_names(general["drop"]), *_names(general["keep"])]
        return ReadOptions(
            label=last.get("label", ReadOptions.label),
            id=last.get("id"),
            encoding=last.get("encoding", ReadOptions.encoding),
            separator=_separator(last.get("separator")),
            decimal=_choose(last, "decimal", {".": ".", ",": ","}),
            day_first=_choose(last, "dates", {"day-first": True, "month-first": False}),
            sheet=last.get("sheet"),
            kind=_choose(last, "kind", {"table": "table", "features": "features"}),
            drop=_names(both["drop"]),
            keep=_names(both["keep"]),
            rename_columns=_pairs(both, "rename_column"),
            rename_classes=_pairs(both, "rename_class"),
            rename_categories=_categories(both),
            optional=tuple(optional),
            known_columns=tuple(known_columns),
        )


def _names(values: Sequence[str]) -> tuple[str, ...]:
    import csv

    return tuple(name.strip() for row in csv.reader(values) for name in row if name.strip())


def _wrong_form(option: str, value: str) -> InputError:
    return InputError(f"--{option.replace('_', '-')} takes {_OPTIONS[option][0]}, not {value!r}.")


def _choose(last: Mapping[str, str], option: str, choices: Mapping[str, Choice]) -> Choice | None:
    if option in last and last[option] not in choices:
        raise _wrong_form(option, last[option])
    return choices.get(last.get(option, ""))


def _separator(value: str | None) -> str | None:
    value = "\t" if value in ("tab", "\\t") else value
    if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
        raise _wrong_form("separator", value)
    return value


def _pairs(values: Mapping[str, Sequence[str]], option: str) -> dict[str, str]:
    pairs = {}
    for value in values[option]:
        parts = [part.strip() for part in _EQUALS.split(value)]
        if len(parts) != 2 or not all(parts):
            raise _wrong_form(option, value)
        pairs[parts[0]] = parts[1]
    return pairs


def _categories(values: Mapping[str, Sequence[str]]) -> dict[str, dict[str, str]]:
    by_column: dict[str, dict[str, str]] = {}
    for place, new in _pairs(values, "rename_category").items():
        column, _, old = place.partition(":")
        if not old:
            raise _wrong_form("rename_category", f"{place}={new}")
        by_column.setdefault(column, {})[old] = new
    return by_column


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the options above in place of the command's parameter `table`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        table = TableOptions({option: arguments.pop(option, None) or () for option in _OPTIONS})
        command(**arguments, table=table)

    keyword = inspect.Parameter.KEYWORD_ONLY
    signature = inspect.signature(command, eval_str=True)
    parameters = [own.replace(kind=keyword) for name, own in signature.parameters.items() if name != "table"]
    for option, (metavar, text) in _OPTIONS.items():
        declared = typer.Option(
            f"--{option.replace('_', '-')}", metavar=metavar, help=text, show_default=False
        )
        parameters.append(
            inspect.Parameter(option, keyword, default=None, annotation=Annotated[list[str] | None, declared])
        )
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
