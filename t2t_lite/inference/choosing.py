"""What is done to text around a search: splitting paragraphs, and choosing among outputs."""

import re
from collections.abc import Sequence

import numpy as np
import sacrebleu
import sentencex

__all__: list[str] = []


def sentences(text: str, language: str) -> list[str]:
    """Together they are the text, but for the white space between them."""
    found = [part.strip() for part in sentencex.segment(language, text) if part.strip()]
    return found if "".join("".join(found).split()) == "".join(text.split()) else [text]


def paragraph(parts: Sequence[str]) -> str:
    """With a space after each sentence, unless it ends as Chinese and Japanese ones do."""
    spaced = (
        part if re.search("[。！？][」』”）]?$", part) else f"{part} " for part in parts if part
    )
    return "".join(spaced).removesuffix(" ")


def mbr_rank(texts: Sequence[str]) -> list[int]:
    """Their places, from the highest mean chrF against all of them down. Repeats are left out."""
    metric, distinct = sacrebleu.CHRF(), list(dict.fromkeys(texts))
    counts = [texts.count(text) for text in distinct]
    gains = [[metric.sentence_score(a, [b]).score for b in distinct] for a in distinct]
    order = np.argsort(-np.dot(gains, counts), kind="stable")
    return [texts.index(distinct[place]) for place in order]
