"""Writes a model for CTranslate2 with our settings and vocabularies, and checks the result."""

from pathlib import Path

import numpy as np

from t2t_lite.data_generators.problem_hparams import forced_ids
from t2t_lite.errors import UserError
from t2t_lite.exporters import verification
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.inference.engines.ct2 import converter
from t2t_lite.inference.engines.ct2.engine import CTranslate2Engine
from t2t_lite.inference.engines.numpy_engine import NumpyEngine
from t2t_lite.inference.predictor import Predictor
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.special_tokens import EOS_ID
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir


def write(found: Pretrained, folder: Path, quantization: str, shortlist: StrPath | None) -> None:
    if part := converter.unsupported_part(found):
        raise UserError(f"CTranslate2 cannot express {part}. Use --format=saved_model.")
    converter.write(found, folder, quantization, shortlist)
    found.write_settings(ModelDir(folder))


def verify(found: Pretrained, folder: Path, samples: verification.Rows) -> verification.Agreement:
    """Both decode greedily. Both then score the model's outputs, so that a tie does no harm."""
    problem, predictor = found.problem, Predictor(NumpyEngine(found))
    engines = predictor.engine, CTranslate2Engine(folder, problem, found.hparams)
    greedy = predictor.resolve(DecodeSettings(beam_size=1, temperature=0))
    ours, theirs = (engine.search(samples, greedy) for engine in engines)
    limit = predictor.codec.target_limit
    targets = ([*forced_ids(problem), *best.ids, EOS_ID][:limit] for best, *_ in ours)
    examples = [{"inputs": x, "targets": y} for x, y in zip(samples, targets, strict=True)]
    scores = [[x.log_probs.mean() for x in engine.score(examples)] for engine in engines]
    difference = float(np.ptp(scores, axis=0).max())
    return verification.agreement(ours, theirs)._replace(difference=difference)
