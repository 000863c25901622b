"""TFRecord files of `tf.train.Example`, read and written without TensorFlow.

A record is its length (8 bytes), that length's checksum (4), its content, and the content's
checksum (4), all little-endian.
"""

import contextlib
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from t2t_lite import limits
from t2t_lite.errors import UserError
from t2t_lite.store.protos import message_class

Example = dict[str, np.ndarray]

#: The feature that holds the number of an example's task in a mixture.
TASK = "mixture/task"
#: The size of a record's header and footer.
FRAME_BYTES = 16

# The wire format of `tf.train.Example`, whose own class would cost TensorFlow's start-up.
_SCHEMA = """
syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 type: TYPE_BYTES label: 3 } }
message_type { name: "Floats" field { name: "value" number: 1 type: TYPE_FLOAT label: 3 } }
message_type { name: "Ints" field { name: "value" number: 1 type: TYPE_INT64 label: 3 } }
message_type { name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Ints" oneof_index: 0 } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "feature" number: 1 type_name: "Entry" label: 3 } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
_ExampleProto = message_class("Example", _SCHEMA)
_NAMES = {"image/encoded": "inputs", "image/class/label": "targets"}
_DTYPES = {"int64_list": np.int64, "float_list": np.float32, "bytes_list": object}


def serialize(example: Mapping[str, Any]) -> bytes:
    """Serializes an example whose features are non-empty lists of integers, floats or strings."""
    proto = _ExampleProto()
    for name, feature in sorted(example.items()):
        values = feature.tolist() if isinstance(feature, np.ndarray) else feature
        if not isinstance(values, list | tuple) or not values:
            raise UserError(f"The feature {name!r} is {feature!r}. Give a list with some values.")
        lists = proto.features.feature.add(key=name).value
        if isinstance(values[0], str | bytes):
            lists.bytes_list.value.extend(v.encode() if isinstance(v, str) else v for v in values)
        elif isinstance(values[0], float | np.floating):
            lists.float_list.value.extend(values)
        else:
            lists.int64_list.value.extend(values)
    return proto.SerializeToString()


def parse(content: bytes) -> Example:
    example = {}
    for entry in _ExampleProto.FromString(content).features.feature:
        kind = entry.value.WhichOneof("kind") or "int64_list"
        example[entry.key] = np.array(getattr(entry.value, kind).value[:], _DTYPES[kind])
    return example


def rename_image_features(example: Any) -> Example:
    """Gives the features of T2T's and Inception's image records the names that we use."""
    if "image/encoded" not in example or "inputs" in example:
        return example
    return example | {ours: example[theirs] for theirs, ours in _NAMES.items() if theirs in example}


def frame(content: bytes) -> bytes:
    """Frames content as one TFRecord, with its length and checksums."""
    length = struct.pack("<Q", len(content))
    return length + _checksum(length) + content + _checksum(content)


def read_record(file: BinaryIO) -> bytes | None:
    """The content of the record at the file's position, or None at its end."""
    offset = file.tell()
    header = file.read(12)
    if not header:
        return None
    size = int.from_bytes(header[:8], "little")
    if header[8:] == _checksum(header[:8]) and size <= limits.RECORD_BYTES:
        content = file.read(size)
        if file.read(4) == _checksum(content):
            return content
    raise _damaged(file.name, offset)


@contextlib.contextmanager
def locating_errors(shard: Path, offset: int) -> Iterator[None]:
    """Reports a record that has valid checksums, but is no example, as damage to the shard."""
    try:
        yield
    except DecodeError:
        raise _damaged(shard, offset) from None


def _damaged(shard: object, offset: int) -> UserError:
    return UserError(
        f"The shard {shard} is damaged at byte {offset}. Delete it and run t2t-datagen again."
    )


def scan(path: Path) -> Iterator[tuple[int, bytes]]:
    """The offset and content of each record in a file."""
    with path.open("rb") as file:
        offset = 0
        while (content := read_record(file)) is not None:
            yield offset, content
            offset = file.tell()


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
