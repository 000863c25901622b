"""Runs an export with CTranslate2, and without TensorFlow."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite import extras, machine
from t2t_lite.data_generators.problem_hparams import forced_ids
from t2t_lite.errors import UserError
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.tokens import TokenScores
from t2t_lite.pipeline import batching
from t2t_lite.special_tokens import EOS_ID, PAD_ID
from t2t_lite.store import manifest

__all__: list[str] = []

_TOKENS_PER_BATCH = 2048
_ROWS_PER_BATCH = 32
#: How many an export has vectors for, and so the most ids of an input or an output.
POSITIONS = 4096


class CTranslate2Engine:
    """An `Engine`. A beam search is CTranslate2's own, whose results are then ranked by ours."""

    def __init__(self, found: Pretrained) -> None:
        library = extras.imported("ctranslate2", "ctranslate2", "Running this export")
        self.problem, self.hparams, folder = found.problem, found.hparams, found.origin.parent
        self._workers = min(machine.cores(), machine.MOST_REPLICAS)
        threads = {
            "inter_threads": self._workers,
            "intra_threads": machine.cores() // self._workers,
        }
        try:
            self._translator = library.Translator(str(folder), max_queued_batches=-1, **threads)
            self._tokens = {"inputs": _read(folder, "source"), "targets": _read(folder, "target")}
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            raise manifest.damaged(folder, str(error)) from None
        self._ids = {token: i for i, token in enumerate(self._tokens["targets"])}

    def describe(self) -> str:
        return f"{self._translator.compute_type}, with CTranslate2 on {machine.cores()} cores"

    def search(
        self,
        rows: Sequence[Any],
        settings: DecodeSettings,
        extra_length: int,
        keys: Sequence[tuple[int, int]] | None = None,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> list[list[Hypothesis]]:
        chosen = settings._for_model(self.hparams)
        if chosen.temperature:
            raise UserError("CTranslate2 cannot seed each line's draws. Sample with the original.")
        starts = [[*forced_ids(self.problem), *ids] for ids in prefixes or [[]] * len(rows)]
        limits = [min(len(row) + extra_length, chosen.max_length or POSITIONS) for row in rows]
        is_foreign = self.hparams.decoder_start_id >= 0
        options = {
            "beam_size": chosen.beam_size,
            "num_hypotheses": chosen.beam_size,
            "length_penalty": 0,  # So that its scores are plain log-probabilities.
            "no_repeat_ngram_size": chosen.no_repeat_ngram_size,
            "suppress_sequences": [self._spelt("targets", [PAD_ID])] if is_foreign else None,
            "return_scores": True,
            "return_end_token": True,
        }

        def start(places: list[int]) -> list:
            forced = len(starts[places[0]])
            longest = min(max(limits[place] for place in places) + forced, POSITIONS)
            return self._translator.translate_batch(
                [self._spelt("inputs", rows[place]) for place in places],
                [self._spelt("targets", starts[place]) for place in places] if forced else None,
                max_input_length=0,
                max_decoding_length=longest,
                min_decoding_length=min(max(chosen.min_length - 1, 0) + forced, longest),
                asynchronous=True,
                **options,
            )

        found = self._in_batches(start, rows, list(map(len, starts)), chosen.batch_size)
        ranked = [self._ranked(*each, chosen) for each in zip(found, starts, limits, strict=True)]
        return [hypotheses[: chosen._searched] for hypotheses in ranked]

    def _ranked(self, result: Any, start: list[int], limit: int, settings: Any) -> list[Hypothesis]:
        """Its batch may have let a row go on beyond its own limit, where it is cut."""
        found = []
        for tokens, log_probability in zip(result.hypotheses, result.scores, strict=True):
            ids = [self._ids[token] for token in tokens[len(start) :][:limit]]
            is_cut, score = EOS_ID not in ids, log_probability
            if settings.beam_size > 1 and not is_cut:
                hubs = len(ids) + len(forced_ids(self.problem))
                score /= (
                    (5 + len(ids)) / 6 if settings.beam_rule == "t2t" else hubs
                ) ** settings.alpha
            found.append(Hypothesis([i for i in ids if i > EOS_ID], score, is_cut))
        found = [hypothesis for hypothesis in found if not hypothesis.is_cut] or found
        return sorted(found, key=lambda hypothesis: -hypothesis.score)

    def score(self, examples: Sequence[Mapping[str, Any]]) -> list[TokenScores]:
        """It adds EOS by itself, and tells no ranks."""

        def start(places: list[int]) -> list:
            return self._translator.score_batch(
                [self._spelt("inputs", examples[place]["inputs"]) for place in places],
                [self._spelt("targets", _unended(examples[place]["targets"])) for place in places],
                max_input_length=0,
                asynchronous=True,
            )

        longer = [max(example.values(), key=len) for example in examples]
        found = self._in_batches(start, longer, [0] * len(examples))
        return [
            TokenScores(np.array(result.log_probs[: len(example["targets"])]), np.empty(0, int))
            for result, example in zip(found, examples, strict=True)
        ]

    def attend(self, example: Mapping[str, Any]) -> np.ndarray:
        """It gives one layer, the last, and the mean of its heads."""
        [result] = self._translator.translate_batch(
            [self._spelt("inputs", example["inputs"])],
            [self._spelt("targets", example["targets"])],
            beam_size=1,
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=len(example["targets"]),
            return_attention=True,
            return_end_token=True,
        )
        return np.array(result.attention[0], np.float32)[None, None]

    def _spelt(self, feature: str, ids: Sequence[int]) -> list[str]:
        if len(ids) > POSITIONS:
            raise UserError(f"This export takes at most {POSITIONS:,} tokens. Lower the limit.")
        tokens = self._tokens[feature]
        return [tokens[i] for i in ids]

    def _in_batches(
        self, start: Callable, rows: Sequence[Any], kinds: list[int], most_rows: int | None = None
    ) -> list[Any]:
        """A batch has rows of one kind. All are begun before any is waited for."""
        begun: dict[int, Any] = {}
        for kind in set(kinds):
            own = [place for place, other in enumerate(kinds) if other == kind]
            lengths, size = [len(rows[place]) for place in own], most_rows or _ROWS_PER_BATCH
            for group in batching.by_length(lengths, _TOKENS_PER_BATCH, size, self._workers):
                places = [own[i] for i in group]
                begun |= dict(zip(places, start(places), strict=True))
        return [begun[place].result() for place in range(len(rows))]


def _unended(ids: Sequence[int]) -> Sequence[int]:
    return ids[:-1] if ids[-1] == EOS_ID else ids


def _read(folder: Path, side: str) -> list[str]:
    shared = folder / "shared_vocabulary.json"
    path = shared if shared.exists() else folder / f"{side}_vocabulary.json"
    return json.loads(path.read_bytes())
