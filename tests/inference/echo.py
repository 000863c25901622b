"""A stand-in engine, for the tests of what is done on text above it."""

import re

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.text_encoder import ByteTextEncoder
from t2t_lite.inference.engines.engine import Capabilities, Hypothesis
from t2t_lite.inference.model import Model
from t2t_lite.inference.predictor import Predictor
from t2t_lite.metrics.tokens import TokenScores
from tests.support import features

BYTES = ByteTextEncoder()
SENTENCES = {"single_sentences": True, "summaries": False, "empty_targets": False}


class EchoEngine:
    """Writes its input in capitals. Like a real model it stops after a sentence, here at `. `.

    The n-th beam has n exclamation marks added. `seen` has every text that it was given.
    """

    name, capabilities = "Echo", Capabilities()

    def __init__(self, kind, corpus):
        self.problem, self.hparams = features(kind, 258), registry.hparams("transformer_base")
        self.problem.vocabulary = dict.fromkeys(self.problem.modality, BYTES)
        self.problem.corpus, self.seen = corpus, []

    def search(self, rows, config, seeds=None, prefixes=None):
        texts = [BYTES.decode(row, strip_extraneous=True) for row in rows]
        self.seen += texts
        outputs = [re.sub(r"(?<=\.) .*|^-+$", "", text).upper() for text in texts]
        beams = range(config.top_beams)
        return [
            [Hypothesis(BYTES.encode(x + "!" * n), -1.0 - n, False) for n in beams] for x in outputs
        ]

    def score(self, examples, teacher_forcing=True):
        self.seen += [BYTES.decode(example["targets"][:-1]) for example in examples]
        return [TokenScores(-np.ones(len(example["targets"])), None) for example in examples]


def echo(corpus=SENTENCES, kind="text", fingerprint="echo"):
    return Model(Predictor(EchoEngine(kind, dict(corpus)), fingerprint))
