"""How much of a corpus an old vocabulary cannot spell, and the pieces that would mend that."""

import collections
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from t2t_lite.data_generators.encoders.piece_encoder import PieceEncoder
from t2t_lite.data_generators.text_encoder import TokenTextEncoder
from t2t_lite.errors import UserError

__all__: list[str] = []

_log = logging.getLogger(__name__)


def extended_for(
    encoders: Mapping[str, Any], samples: Iterable[Mapping[str, str]], most_added: int
) -> dict[str, Any]:
    """Reports what the encoders cannot spell, and adds the commonest of it to all of them.

    What is added is characters, or words for a vocabulary of words. Old ids keep their meaning.
    """
    lossy = {f: e for f, e in encoders.items() if isinstance(e, PieceEncoder | TokenTextEncoder)}
    if not lossy:
        if most_added:
            raise UserError("That vocabulary spells all text as it is. Drop --add_pieces.")
        _log.info("The vocabulary spells all of the text: it has no unknown token.")
        return dict(encoders)
    missing: collections.Counter[str] = collections.Counter()
    characters = 0
    for sample in samples:
        for feature, encoder in lossy.items():
            characters += len(sample[feature])
            missing.update(_missing(encoder, sample[feature]))
    added = [piece for piece, _ in missing.most_common(most_added)]
    _report("The vocabulary", missing, characters, "" if added else " --add_pieces=N adds some.")
    if not added:
        return dict(encoders)
    left = collections.Counter(dict(missing.most_common()[most_added:]))
    _report(f"With {len(added)} new pieces it", left, characters, " Raise --add_pieces.")
    return {**encoders, **{feature: _extended(e, added) for feature, e in lossy.items()}}


def _missing(encoder: Any, text: str) -> Iterable[str]:
    if isinstance(encoder, TokenTextEncoder):
        return (word for word in text.split() if not encoder._has(word))
    unknown = (piece for piece in encoder.cut(text) if not encoder._has(piece))
    return (c for piece in unknown for c in piece if not c.isspace() and not encoder._has(c))


def _extended(encoder: Any, added: list[str]) -> Any:
    new = [piece for piece in added if not encoder._has(piece)]
    if isinstance(encoder, PieceEncoder):
        return encoder.extended(new)
    words = encoder.decode_list(range(encoder.vocab_size))[:: -1 if encoder.reverse else 1]
    return TokenTextEncoder(None, encoder.reverse, words + new, encoder.replace_oov)


def _report(subject: str, missing: collections.Counter[str], characters: int, cure: str) -> None:
    share = sum(len(piece) * count for piece, count in missing.items()) / max(characters, 1)
    message = f"{subject} cannot spell {100 * share:.3g} % of the text"
    if missing:
        commonest = " ".join(repr(piece) for piece, _ in missing.most_common(8))
        _log.warning("%s, such as %s.%s", message, commonest, cure)
    else:
        _log.info("%s.", message)
