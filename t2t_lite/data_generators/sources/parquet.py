"""The records of a Parquet file."""

from collections.abc import Iterator

from t2t_lite import extras, limits
from t2t_lite.errors import UserError
from t2t_lite.store import remote
from t2t_lite.store.atomic import StrPath

_BATCH_SIZE = 128


def read_records(path: StrPath) -> Iterator[dict]:
    arrow = extras.require("pyarrow", "tables", "A Parquet file")
    parquet = extras.require("pyarrow.parquet", "tables", "A Parquet file")
    local, unpacked = remote.for_reading(path), 0
    packed = local.stat().st_size
    try:
        with parquet.ParquetFile(local, buffer_size=1 << 20, pre_buffer=False) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            limits.check_unpacked(path, packed, sum(group.total_byte_size for group in groups))
            for batch in file.iter_batches(_BATCH_SIZE, use_threads=False):
                unpacked += batch.nbytes
                limits.check_unpacked(path, packed, unpacked)
                yield from batch.to_pylist()
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} is damaged, cut short or not Parquet ({error!s:.100}). Copy it again, or "
            "give --file_format."
        ) from None
