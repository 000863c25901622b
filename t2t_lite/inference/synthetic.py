"""Pairs of which a model writes one side: for distillation, and for back-translation."""

import collections
import dataclasses
import itertools
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, PairSource, make_pair
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.inference import journal
from t2t_lite.inference.journal import Journal, Result
from t2t_lite.inference.model import Model
from t2t_lite.inference.outputs import Prediction, log_flags
from t2t_lite.inference.predictor import log_warnings
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store.atomic import StrPath

__all__ = ["synthesize"]

_OTHER_SIDE = {"inputs": "targets", "targets": "inputs"}
_LINES_PER_CHUNK = 1024
_SECONDS_PER_REPORT = 30

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SyntheticPairs:
    """The pairs of `source`, whose `side` is replaced by the outputs in a journal.

    An empty or truncated output would teach a model to lose words, so its pair is dropped.
    """

    source: PairSource
    side: str
    journal_path: Path
    has_inputs = True
    is_synthetic = True

    @property
    def paths(self) -> list[StrPath]:
        return self.source.paths

    def __iter__(self) -> Iterator[Pair | Dropped]:
        results = journal.read(self.journal_path)
        for item in self.source:
            if isinstance(item, Dropped):
                yield item
                continue
            text, _, flags = next(results)
            if "truncated" in flags:
                yield Dropped("truncated_output", item.line)
            elif self.side == "targets":
                yield make_pair(item.line, item.inputs, text)
            else:
                yield make_pair(item.line, text, item.targets)


def synthesize(
    model: Model,
    source: PairSource,
    side: str,
    journal_path: StrPath,
    settings: DecodeSettings | None = None,
) -> PairSource:
    """Decodes one side of a source's pairs, and returns pairs with the outputs as the other.

    Args:
        model: From `t2t_lite.load`. To write inputs, it must translate backwards.
        source: Pairs, or a `TargetsFile` of plain text in the language that the model reads.
        side: The side that the model writes: `targets` to distil it, `inputs` to back-translate.
        journal_path: The file that keeps the outputs. A call with the same model and settings
            decodes only the lines from the first that is new or changed.
        settings: How to decode. The default is the decoder's.
    """
    if side not in _OTHER_SIDE:
        raise UnknownNameError("side", side, _OTHER_SIDE)
    predictor, settings = model.predictor, settings or DecodeSettings()
    if not predictor.is_text_to_text:
        raise UserError(f"Only a model from text to text can write {side}. Give such a model.")
    if settings.return_beams or settings.n_best > 1 or settings.write_beam_scores:
        raise UserError("A pair has one output. Drop n_best, return_beams and write_beam_scores.")
    config, path = predictor.resolve(settings), Path(journal_path).expanduser()
    pairs = (item for item in source if isinstance(item, Pair))
    _log.info("Decoding %s for its %s", source.paths[0 if side == "targets" else -1], side)
    path.touch()
    done, resumed, reported, flags = 0, 0, time.monotonic(), collections.Counter[str]()
    with path.open("r+b") as file:
        stored = Journal(file, repr((predictor.fingerprint, config)))
        while chunk := list(itertools.islice(pairs, _LINES_PER_CHUNK)):
            texts = [getattr(pair, _OTHER_SIDE[side]) for pair in chunk]
            results = stored.replay(texts)
            resumed += len(results)
            if new := texts[len(results) :]:
                found = predictor.predict(new, config, first_line=done + len(results) + 1)
                results += map(_result, found)
                stored.append(new, results[-len(new) :])
            log_warnings((result.warnings for result in results), (pair.line for pair in chunk))
            done += len(chunk)
            flags.update(flag for result in results for flag in result.flags)
            if time.monotonic() - reported > _SECONDS_PER_REPORT:
                _log.info("%s lines are done.", f"{done:,}")
                reported = time.monotonic()
        file.truncate()
    if resumed:
        _log.info("%s of its %s lines were decoded already.", f"{resumed:,}", f"{done:,}")
    log_flags(flags, f"{done:,} lines")
    return SyntheticPairs(source, side, path)


def _result(prediction: Prediction) -> Result:
    [best] = prediction.outputs
    return Result(best.text, prediction.warnings, best.flags)
