"""How much a study can hold. Past a limit comes a refusal, before the machine runs out of memory."""

from contextlib import suppress

from fedcwan.common.errors import InputError

MAX_ROWS = 10_000_000
MAX_TABLE_COLUMNS = 100_000
MAX_MATRIX_COLUMNS = 1_000_000
# Rows times columns; in a sparse matrix, the stored values.
MAX_CELLS = 300_000_000
MAX_CLASSES = 1_000
MAX_SOURCES = 500
# A column keeps this many of its commonest categories.
MAX_CATEGORIES = 100
# Under the first, a summary is all noise; over the second, the bound says nothing.
MIN_EPSILON, MAX_EPSILON = 0.1, 100.0


def check_limit(count: int, limit: int, things: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"found {count:,} {things}, and the limit is {limit:,}. {remedy}")


def parse_epsilon(value: object) -> float | None:
    if str(value).strip().lower() == "none":
        return None
    with suppress(ValueError):
        if MIN_EPSILON <= (epsilon := float(str(value))) <= MAX_EPSILON:
            return epsilon
    raise InputError(
        f"Epsilon is {value!r}. Give a number from {MIN_EPSILON:g} to {MAX_EPSILON:g}, or none for exact "
        "statistics with no bound."
    )


def check_size(rows: int, columns: int, *, table: bool, stored: int | None = None) -> None:
    check_limit(rows, MAX_ROWS, "rows or more", "Use a random sample of the rows.")
    most_columns = MAX_TABLE_COLUMNS if table else MAX_MATRIX_COLUMNS
    check_limit(columns, most_columns, "columns", "Keep fewer columns.")
    cells = rows * columns if stored is None else stored
    check_limit(cells, MAX_CELLS, "values or more", "Use a random sample of the rows, or fewer columns.")


def check_class_count(count: int) -> None:
    check_limit(count, MAX_CLASSES, "classes", "Check that the labels are classes, not ids or measurements.")
