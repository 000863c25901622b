"""Converts a hub model's tokenizer for `PieceEncoder`. Ids in this module are the hub's."""

import base64
import dataclasses
import re

import sentencepiece

from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.importers.hub_files import HubFiles
from t2t_lite.store.manifest import Json

_SPECIAL = {"<pad>", "</s>", "<s>", "<unk>", "<mask>"}
_MARKER = re.compile(r"\u2581?<extra_id_\d+>|>>.+<<")  # T5's sentinels; Marian's languages.
_LANGUAGE = re.compile(r"__([a-z]{2,3})__|([a-z]{3}_[A-Z][a-z]{3})")  # M2M100's; NLLB's.
_DEFAULT_SENTINELS = 100
_M2M100_CODES = {
    "wmt21": "en ha is ja cs ru zh de",
    "m2m100": "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy "
    "ga gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg "
    "mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw "
    "ta th tl tn tr uk ur uz vi wo xh yi yo zh zu",
}


@dataclasses.dataclass
class Tokenizer:
    """The id of each token, each feature's tokenizer backend, and the file that has the ids."""

    ids: dict[str, int]
    backends: dict[str, Json]
    file: str

    def content(self, feature: str, order: list[int]) -> Json:
        """Returns the argument of `PieceEncoder`. `order` is the hub's id for each of ours."""
        by_id = {number: piece for piece, number in self.ids.items()}
        pieces = [by_id.get(number, f"<unused_{number}>") for number in order]
        matches = filter(None, map(_LANGUAGE.fullmatch, pieces))
        languages = {match[1] or match[2]: match[0] for match in matches}
        silent = {*_SPECIAL, *languages.values(), *set(pieces) - self.ids.keys()}
        return {
            "pieces": pieces,
            "silent": sorted(silent),
            "markers": list(filter(_MARKER.fullmatch, pieces)),
            "languages": languages,
            **self.backends[feature],
        }


def read(files: HubFiles) -> Tokenizer:
    """Reads the tokenizer. SentencePiece models are preferred, as they need no extra library."""
    config = files.json("tokenizer_config.json", is_required=False)
    if config.get("separate_vocabs") or config.get("legacy_behaviour"):
        setting = "separate_vocabs" if config.get("separate_vocabs") else "legacy_behaviour"
        raise UserError(f"The tokenizer of {files.source} has {setting}, which is not supported.")
    cleanup = {"tidies": bool(config.get("clean_up_tokenization_spaces"))}
    if "source.spm" in files:
        models = {"inputs": "source.spm", "targets": "target.spm"}
        backends = {
            feature: _sentencepiece_backend(files, name) | cleanup
            for feature, name in models.items()
        }
        return Tokenizer(files.json("vocab.json"), backends, "vocab.json")
    if "spiece.model" in files:
        name, backend = "spiece.model", _sentencepiece_backend(files, "spiece.model")
        ids = _t5_ids(backend, config)
    elif "sentencepiece.bpe.model" in files and "vocab.json" in files:
        name, backend = "vocab.json", _sentencepiece_backend(files, "sentencepiece.bpe.model")
        ids = _m2m100_ids(files, config)
    elif "tokenizer.json" in files or "merges.txt" not in files:
        name, (ids, backend) = "tokenizer.json", _from_tokenizers(files.json("tokenizer.json"))
    else:
        name, ids = "vocab.json", files.json("vocab.json")
        backend = _byte_level(ids, list(read_lines(files.path("merges.txt"))))
    if "sentencepiece" in backend:
        backend |= cleanup
    return Tokenizer(ids, dict.fromkeys(["inputs", "targets"], backend), name)


def _sentencepiece_backend(files: HubFiles, name: str) -> Json:
    model = files.path(name).read_bytes()
    try:
        sentencepiece.SentencePieceProcessor().load_from_serialized_proto(model)
    except (RuntimeError, ValueError):
        raise UserError(f"{files.path(name)} is damaged or cut short. Copy it again.") from None
    return {"sentencepiece": base64.b64encode(model).decode()}


def _t5_ids(backend: Json, config: Json) -> dict[str, int]:
    """Numbers T5's tokens. Sentinels follow in reverse, unless the model has them, as in mT5."""
    model = base64.b64decode(backend["sentencepiece"])
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    pieces = [processor.id_to_piece(i) for i in range(processor.get_piece_size())]
    if not any(map(_MARKER.fullmatch, pieces)):
        count = config.get("extra_ids", _DEFAULT_SENTINELS)
        pieces += [f"<extra_id_{n}>" for n in reversed(range(count))]
    pieces = [p.removeprefix("\u2581") if _MARKER.fullmatch(p) else p for p in pieces]
    return {piece: number for number, piece in enumerate(pieces)} | _added_tokens(config)


def _m2m100_ids(files: HubFiles, config: Json) -> dict[str, int]:
    """Numbers M2M100's tokens. Language codes follow, in an order that the files may not store."""
    ids = files.json("vocab.json")
    codes = _M2M100_CODES[config.get("language_codes", "m2m100")].split()
    return ids | {f"__{code}__": len(ids) + i for i, code in enumerate(codes)}


def _added_tokens(config: Json) -> dict[str, int]:
    added = config.get("added_tokens_decoder", {})
    return {token["content"]: int(number) for number, token in added.items()}


def _from_tokenizers(description: Json) -> tuple[dict[str, int], Json]:
    vocabulary = description["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary = {piece: number for number, (piece, _) in enumerate(vocabulary)}
    added = description.get("added_tokens", [])
    ids = vocabulary | {token["content"]: token["id"] for token in added}
    # Without its special tokens, the tokenizer treats a user's `</s>` as text.
    plain = [token for token in added if not token["special"]]
    unused = dict.fromkeys(["post_processor", "truncation", "padding"])
    return ids, {"tokenizers": {**description, **unused, "added_tokens": plain}}


def _byte_level(ids: dict[str, int], merges: list[str]) -> Json:
    """Builds BART's byte-level BPE from `vocab.json` and `merges.txt`, as older folders need."""
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    rules = [line for line in merges if line and not line.startswith("#version")]
    model = {"type": "BPE", "vocab": ids, "merges": rules}
    return {
        "tokenizers": {"version": "1.0", "pre_tokenizer": level, "decoder": level, "model": model}
    }
