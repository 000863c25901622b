"""The encoder of a model from the Hugging Face Hub: its own tokenizer, with our order of ids."""

import base64
import copy
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import sentencepiece

from t2t_lite import extras
from t2t_lite.data_generators.text_encoder import TextEncoder
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.manifest import Json
from t2t_lite.store.protos import message_class

UNKNOWN = "<unk>"
_UNTIDY = re.compile(r" (?=[.?!,]|n't|'(m|s|ve|re))")


class PieceEncoder(TextEncoder):
    """Tokenizes with SentencePiece or `tokenizers`, and looks the pieces up in a list.

    Args:
        content: A JSON file, or what it holds: `pieces`, by id; `silent`, those that decode to
            nothing; `markers`, those that are recognised in text, such as T5's sentinels;
            `languages`, from a code to its piece; the tokenizer, as a `sentencepiece` model in
            base64 or the JSON of a `tokenizers` one; and whether decoding `tidies` away the spaces
            before punctuation.
        start: The piece that every text begins with, if any.
    """

    def __init__(self, content: StrPath | Json, start: str | None = None) -> None:
        super().__init__()
        self.filename = None if isinstance(content, dict) else content
        self.start = start
        try:
            found = content if isinstance(content, dict) else json.loads(Path(content).read_bytes())
            self.content: Json = found
            self._ids = {piece: i for i, piece in enumerate(found["pieces"])}
            self._silent, self.languages = set(found["silent"]), found["languages"]
            self._markers = re.compile(f"({'|'.join(map(re.escape, found['markers'])) or '(?!)'})")
            self.marker_ids = frozenset(self._ids[marker] for marker in found["markers"])
            self._tokenizer = _Tokenizers(found) if "tokenizers" in found else _SentencePiece(found)
        except (ValueError, KeyError, TypeError, RuntimeError):
            name = self.filename or "The tokenizer"
            raise UserError(f"{name} is damaged. Restore it from a copy.") from None

    @property
    def vocab_size(self) -> int:
        return len(self.content["pieces"])

    @property
    def start_ids(self) -> list[int]:
        return [self._ids[self.start]] if self.start else []

    def in_language(self, code: str) -> Self:
        if code not in self.languages:
            raise UnknownNameError("language", code, self.languages)
        changed = copy.copy(self)
        changed.start = self.languages[code]
        return changed

    def tokenize(self, text: str) -> list[str]:
        """The pieces of a text, including those that the vocabulary lacks."""
        pieces: list[str] = []
        for place, part in enumerate(self._markers.split(text)):
            pieces += [part] if place % 2 else self._tokenizer.tokenize(part)
        return pieces

    def __contains__(self, piece: str) -> bool:
        """Whether text may encode to this piece. A `</s>` in a user's text is not EOS."""
        return piece in self._ids and piece not in self._silent

    def encode(self, s: str) -> list[int]:
        return self.start_ids + [self._ids[p if p in self else UNKNOWN] for p in self.tokenize(s)]

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        text = self._tokenizer.detokenize([p for p in self.decode_list(ids) if p in self]).strip()
        return _UNTIDY.sub("", text).replace(" ' ", "'") if self.content.get("tidies") else text

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        pieces = self.content["pieces"]
        return [pieces[i] if 0 <= i < len(pieces) else "" for i in ids]

    def extended(self, pieces: Sequence[str]) -> Self:
        """A copy with more pieces, which take the next ids."""
        content = {**self.content, **self._tokenizer.extended(pieces)}
        return type(self)({**content, "pieces": [*content["pieces"], *pieces]}, self.start)

    def __bytes__(self) -> bytes:
        """The content of the vocabulary file."""
        return json.dumps(self.content, sort_keys=True).encode()


# The fields of a SentencePiece model that we change; the others pass through. The library's own
# class needs a newer protobuf than Apache Beam allows.
_SENTENCEPIECE = """
message_type { name: "Piece"
  field { name: "piece" number: 1 type: TYPE_STRING }
  field { name: "score" number: 2 type: TYPE_FLOAT } }
message_type { name: "Model" field { name: "pieces" number: 1 type_name: "Piece" label: 3 } }
"""


class _SentencePiece:
    def __init__(self, content: Json) -> None:
        self._model = base64.b64decode(content["sentencepiece"])
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=self._model)

    def tokenize(self, text: str) -> list[str]:
        return self._processor.encode(text, out_type=str)

    def detokenize(self, pieces: list[str]) -> str:
        return (self._processor.decode_pieces(pieces) or "").replace("\u2581", " ")

    def extended(self, pieces: Sequence[str]) -> Json:
        model = message_class("Model", _SENTENCEPIECE).FromString(self._model)
        known, rarest = {p.piece for p in model.pieces}, min(p.score for p in model.pieces)
        for piece in pieces:
            if piece not in known:
                model.pieces.add(piece=piece, score=rarest)
        return {"sentencepiece": base64.b64encode(model.SerializeToString()).decode()}


class _Tokenizers:
    def __init__(self, content: Json) -> None:
        tokenizers = extras.require("tokenizers", "hub", "This model")
        self._description = content["tokenizers"]
        try:
            self._tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(self._description))
        except Exception as error:  # The library raises nothing more specific.
            raise ValueError(error) from None

    def tokenize(self, text: str) -> list[str]:
        found = self._tokenizer.encode(text, add_special_tokens=False)
        pairs = zip(found.tokens, found.offsets, strict=True)
        return [text[start:end] if piece == UNKNOWN else piece for piece, (start, end) in pairs]

    def detokenize(self, pieces: list[str]) -> str:
        return self._tokenizer.decoder.decode(pieces)

    def extended(self, pieces: Sequence[str]) -> Json:
        description = copy.deepcopy(self._description)
        model = description["model"]
        if model["type"] == "Unigram":
            rarest = min(score for _, score in model["vocab"])
            model["vocab"] += [[piece, rarest] for piece in pieces]
            return {"tokenizers": description}
        first = max(model["vocab"].values()) + 1
        model["vocab"] |= {piece: first + i for i, piece in enumerate(pieces)}
        return {"tokenizers": description}
