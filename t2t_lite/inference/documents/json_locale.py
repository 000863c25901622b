"""Decodes the messages of a JSON locale file. Its keys, its other values and its layout stay."""

import json
import re
from collections.abc import Iterator
from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.inference.documents import editing, shortcuts
from t2t_lite.inference.documents.editing import Decode, Edit
from t2t_lite.inference.protection.segmentation import MarkedText
from t2t_lite.store.atomic import StrPath

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_MESSAGE_KEYS = {"message", "defaultMessage"}
_KEYS_BESIDE_A_MESSAGE = {"description", "placeholders", "id"}


class _Object(list):
    """The keys and values of an object in order, duplicates included."""


def decode_text(text: str, path: StrPath, decode: Decode) -> str:
    try:
        are_messages = list(_strings(json.loads(text, object_pairs_hook=_Object), True))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {error.lineno}: broken JSON ({error.msg}). Fix it."
        ) from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply for a locale file. Check it.") from None
    found = [x for x, is_one in zip(_STRING.finditer(text), are_messages, strict=True) if is_one]
    line_of = editing.LineCounter(text)
    sources = shortcuts.mark([MarkedText(json.loads(x[0]), line_of(x.start())) for x in found])
    is_ascii = text.isascii() and "\\u" in text
    edits = [
        Edit(*string.span(), json.dumps(output, ensure_ascii=is_ascii))
        for string, source, output in zip(found, sources, decode(sources), strict=True)
        if output != source.text
    ]
    return editing.apply(text, edits)


def _strings(value: Any, is_message: bool) -> Iterator[bool]:
    """For each string of the file in order, keys included, whether it is a message."""
    if isinstance(value, _Object):
        # Flutter keeps notes under `@key`. Web extensions and FormatJS keep them by the message.
        keys = {key for key, _ in value}
        notes = keys - _MESSAGE_KEYS
        is_entry = notes != keys and notes <= _KEYS_BESIDE_A_MESSAGE
        for key, inner in value:
            is_note = key.startswith(("@", "$")) or (is_entry and key in notes)
            yield False
            yield from _strings(inner, is_message and not is_note)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, is_message)
    elif isinstance(value, str):
        yield is_message
