"""The bounds on what is read. Each is far above honest data, and far below the machine's memory."""

from t2t_lite.errors import UserError

__all__: list[str] = []

#: Of a line, and of a table's field.
CHARACTERS = 10_000_000
VOCABULARY_ENTRIES = 2_000_000
#: Of any width of a model; and of its layers, or its experts in one.
WIDTH, LAYERS = 1 << 20, 4096
#: Of a JSON file that describes a model or its data.
JSON_BYTES = 64 << 20
#: Of one record in a shard. Protocol buffers go no further.
RECORD_BYTES = 2**31 - 1
#: A packed file may grow to so many bytes, and beyond that by this factor. Text grows by 3 to 6.
UNPACKED_BYTES, UNPACKED_FACTOR = 256 << 20, 200


def check_unpacked(name: object, packed: int, unpacked: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_FACTOR * packed):
        raise UserError(
            f"{name} unpacks to over {UNPACKED_FACTOR} times its size, as no real data does. If "
            "you trust it, unpack it yourself, or save it as plain text."
        )
