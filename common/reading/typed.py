"""Tables whose columns have types already: Parquet files and DataFrames."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from fedcwan.common.errors import InputError
from fedcwan.common.limits import check_size
from fedcwan.common.reading.names import tidy
from fedcwan.common.reading.raw import Batch, RawTable

_CELLS_IN_BATCH = 2_000_000


def open_parquet(path: Path, *, whole: bool) -> RawTable:
    """`whole` says that all rows will be held at once, so the limits apply."""
    import pyarrow.parquet

    damaged = InputError("it is damaged or no Parquet file. Export it again.")
    try:
        file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
    except (pa.ArrowException, OSError):
        raise damaged from None
    names = [tidy(name) for name in file.schema_arrow.names]
    check_size(file.metadata.num_rows if whole else 0, len(names), table=True)

    def batches() -> Iterator[Batch]:
        rows = max(500, _CELLS_IN_BATCH // max(1, len(names)))
        try:
            with file:
                for batch in file.iter_batches(rows, use_threads=False):
                    if batch.num_rows:
                        yield [_decoded(cells) for cells in batch.columns]
        except (pa.ArrowException, OSError):
            raise damaged from None

    return RawTable(names, batches())


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def frame_table(frame: Any) -> RawTable:
    check_size(*frame.shape, table=True)
    names = [tidy(str(name)) for name in frame.columns]
    if len(kinds := set(frame.dtypes)) == 1 and str(*kinds) in ("float32", "float64"):
        batch = [pa.array(cells) for cells in frame.to_numpy().T]
    else:
        batch = [_series_cells(series) for _, series in frame.items()]
    return RawTable(names, iter([batch] if len(frame) else []))


def _series_cells(series: Any) -> pa.Array:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        cells = pa.array(series)
    except (pa.ArrowException, OverflowError):
        # Cells of several types.
        cells = pa.array(series.astype(str))
    cells = _decoded(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    # Periods and intervals.
    return pa.array(series.astype(str)) if isinstance(cells, pa.ExtensionArray) else cells
