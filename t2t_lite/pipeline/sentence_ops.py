"""Augmentations that prepare a model of sentences for real text. See `docs/real-text.md`."""

import re

import numpy as np
import regex

from t2t_lite import registry
from t2t_lite.data_generators import protected_spans
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids
from t2t_lite.data_generators.protected_spans import SENTINEL_LETTERS, Kind, Span
from t2t_lite.data_generators.text_encoder import TokenTextEncoder
from t2t_lite.errors import UserError
from t2t_lite.pipeline.augmentation import Op, State
from t2t_lite.special_tokens import EOS_ID

_SIDES = "inputs", "targets"
_SENTINEL = re.compile(rf"{SENTINEL_LETTERS[0]}\d")
_COPIED_WORD = regex.compile(r"\b(?:\p{Lu}\p{Ll}{3,}|\d+)\b")
_LONG_WORD = regex.compile(r"\b\p{L}\p{Ll}{3,}\b")
_WORD_END = re.compile(r"(?<=\w)(?=\s|\W*$)")
_STOP = regex.compile(r"(?<=\w)\s?[.。।]$")
_MAX_INJECTED_SENTINELS, _MAX_DIGITS = 3, 6
_MISSING_STOP_SHARE = 0.3

Random = np.random.Generator


class _SentenceOp(Op):
    """Rewrites the text of a share `amount` of the examples, apart from a task's prefix."""

    kinds = frozenset({"symbol"})

    def __init__(self) -> None:
        super().__init__(_SIDES)

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        self._encoders = [problem.vocabulary[side] for side in _SIDES]
        has_text = all(problem.feature(side).has_eos for side in _SIDES)
        if not has_text or any(isinstance(x, TokenTextEncoder) for x in self._encoders):
            raise UserError(
                f"{registry.default_name(type(self).__name__)} needs text in subwords on both "
                "sides. Take it out of the hparam augmentation."
            )
        prefixes = [problem.prefix.get("inputs", ""), ""]
        prefixes += [task["prefix"] for task in problem.tasks.values()]
        self._prefixes = sorted(prefixes, key=len, reverse=True)

    def forward(self, data: list[np.ndarray], state: State) -> list[np.ndarray]:
        if state.random.random() >= self.amount or not self.may_change(data[0]):
            return data
        prefix, source, target = self._decode(data)
        new_source, new_target = self.change(source, target, state.random)
        texts = (prefix + source, prefix + new_source), (target, new_target)
        return [
            ids if new == old else np.array([*encoder.encode(new), EOS_ID])
            for encoder, ids, (old, new) in zip(self._encoders, data, texts, strict=True)
        ]

    def may_change(self, inputs: np.ndarray) -> bool:
        """A quick test, which spares most examples the decoding of both sides."""
        return True

    def change(self, source: str, target: str, random: Random) -> tuple[str, str]:
        raise NotImplementedError

    def _decode(self, data: list[np.ndarray]) -> tuple[str, str, str]:
        """The input's prefix, the rest of the input, and the target."""
        sides = zip(self._encoders, data, strict=True)
        source, target = (encoder.decode(ids[:-1].tolist()) for encoder, ids in sides)
        prefix = next(filter(source.startswith, self._prefixes))
        return prefix, source.removeprefix(prefix), target


@registry.register_augmentation
class Sentinels(_SentenceOp):
    """Masks placeholders and tags as protection does, in a share `amount` of the examples.

    The others teach the model to keep them without protection, as in an export.
    """

    amount = 0.7

    def may_change(self, inputs: np.ndarray) -> bool:
        return protected_spans.may_have_spans(self._encoders[0].decode(inputs[:-1].tolist()))

    def change(self, source: str, target: str, random: Random) -> tuple[str, str]:
        if not (spans := protected_spans.find(source)) or _SENTINEL.search(source):
            return source, target
        words = [source[x.start : x.end] for x in spans if x.stands_for_a_word]
        target_spans = protected_spans.find(target)
        kept = [target[x.start : x.end] for x in target_spans if x.stands_for_a_word]
        if sorted(kept) != sorted(words):
            return source, target
        return _mask(source, spans, words), _mask(target, target_spans, words)


def _mask(text: str, spans: list[Span], words: list[str]) -> str:
    """Takes out pairs of tags, and numbers the sentinels by the places of their `words`."""
    unused, parts, done = list[str | None](words), [], 0
    for span in spans:
        written = text[span.start : span.end]
        if span.stands_for_a_word:
            unused[number := unused.index(written)] = None
            written = f"{SENTINEL_LETTERS[0]}{number + 1}"
        parts += [
            text[done : span.start],
            written * (span.kind not in (Kind.OPENING, Kind.CLOSING)),
        ]
        done = span.end
    return "".join(parts) + text[done:]


@registry.register_augmentation
class Injection(_SentenceOp):
    """Puts the same made-up thing into both sides of a share `amount` of the examples.

    A name or a number that both sides have is replaced by another. Otherwise sentinels or a number
    are inserted at the same relative place. So a model learns to copy what it has never seen.
    """

    amount = 0.05

    def change(self, source: str, target: str, random: Random) -> tuple[str, str]:
        if _SENTINEL.search(source):
            return source, target
        copied = [
            x for x in _COPIED_WORD.findall(source) if source.count(x) == target.count(x) == 1
        ]
        if copied:
            old = copied[random.integers(len(copied))]
            new = _number(random) if old.isdecimal() else _name(old, source, random)
            return source.replace(old, new), target.replace(old, new)
        count = random.integers(_MAX_INJECTED_SENTINELS + 1)
        words = [f"{SENTINEL_LETTERS[0]}{n + 1}" for n in range(count)] or [_number(random)]
        places = np.sort(random.random(len(words)))
        return _insert(source, words, places), _insert(target, words, places)


def _number(random: Random) -> str:
    return str(random.integers(2, 10 ** random.integers(1, _MAX_DIGITS + 1)))


def _name(old: str, sentence: str, random: Random) -> str:
    """A name as long as the old one, of the sentence's own letters."""
    return "".join(random.choice(list(filter(str.islower, sentence)), len(old))).capitalize()


def _insert(text: str, words: list[str], places: np.ndarray) -> str:
    ends = [0, *(match.start() for match in _WORD_END.finditer(text))]
    for word, place in zip(words[::-1], places[::-1], strict=True):
        end = ends[int(place * len(ends))]
        text = f"{text[:end]} {word}{text[end:]}" if end else f"{word} {text}"
    return text


@registry.register_augmentation
class Typos(_SentenceOp):
    """Makes a typing error in a share `amount` of the inputs, or leaves out the final stop.

    Two letters are swapped, or one is dropped or doubled. A stop is left out of the target too.
    """

    amount = 0.05

    def change(self, source: str, target: str, random: Random) -> tuple[str, str]:
        if random.random() < _MISSING_STOP_SHARE and _STOP.search(source) and _STOP.search(target):
            return _STOP.sub("", source), _STOP.sub("", target)
        # A word that the target copies would teach the model not to.
        if not (words := [x for x in _LONG_WORD.finditer(source) if x[0] not in target]):
            return source, target
        start, end = words[random.integers(len(words))].span()
        place = random.integers(start + 1, end - 1)
        a, b = source[place], source[place + 1]
        typed = (b + a, a, b, a + a + b)[random.integers(4)]
        return source[:place] + typed + source[place + 2 :], target


@registry.register_augmentation
class TaggedCopies(_SentenceOp):
    """Tags a share `amount` of the untranslated pairs, by an EOS before the input.

    A few such pairs teach a model to leave whole sentences untranslated (Khayrallah and Koehn,
    2018). Tagged, they are another task to it, as back-translations are (Caswell et al., 2019).
    """

    amount = 1.0

    def build(self, problem: ProblemHParams) -> None:
        super().build(problem)
        if not shares_ids(problem):
            raise UserError(
                "tagged_copies needs one vocabulary for both sides. Take it out of the hparam "
                "augmentation."
            )

    def forward(self, data: list[np.ndarray], state: State) -> list[np.ndarray]:
        inputs, targets = data
        if not np.array_equal(inputs[-len(targets) :], targets):  # It is quicker than decoding.
            return data
        _, source, target = self._decode(data)
        is_copy = source == target and any(map(str.isalpha, source))  # A number has no translation.
        is_tagged = is_copy and state.random.random() < self.amount
        return [np.array([EOS_ID, *inputs]), targets] if is_tagged else data
