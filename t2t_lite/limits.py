"""Size limits on input. Each is far above real data, and far below the machine's memory."""

from t2t_lite.errors import UserError

#: The length of a line, or of a table's field.
CHARACTERS = 10_000_000
VOCABULARY_ENTRIES = 2_000_000
#: Any width of a model; and the number of its layers, or of experts in one layer.
WIDTH, LAYERS = 1 << 20, 4096
#: The size of a JSON file that describes a model or its data.
JSON_BYTES = 64 << 20
#: The size of one record in a shard. This is the limit of protocol buffers.
RECORD_BYTES = 2**31 - 1
#: A compressed file may expand to this size, or by this factor if that is more. Text does 3 to 6.
UNPACKED_BYTES, UNPACKED_FACTOR = 256 << 20, 200


def check_unpacked(name: object, packed: int, unpacked: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_FACTOR * packed):
        raise UserError(
            f"{name} unpacks to over {UNPACKED_FACTOR} times its size, as no real data does. If "
            "you trust it, unpack it yourself, or save it as plain text."
        )
