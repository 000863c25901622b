"""Models that rewrite text by a function, for the tests of protection, glossaries and documents."""

import re

import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.inference.model import Model
from t2t_lite.inference.predictor import Predictor
from t2t_lite.metrics.tokens import TokenScores
from tests.inference.echo import BYTES, SENTENCES, EchoEngine

GERMAN = dict(
    pair.split("=")
    for pair in """red=rot dog=Hund house=Haus the=das sees=sieht big=groß file=Datei files=Dateien
    open=öffnen save=sichern view=Ansicht and=und of=von one=eine click=klicke here=hier""".split()  # noqa: SIM905
)


class FunctionEngine(EchoEngine):
    """`rewrite` gives a text's output, or its beams. After a forced prefix, the output goes on
    from the same number of words."""

    def __init__(self, rewrite, corpus):
        super().__init__("text", dict(corpus))
        self.hparams.max_length, self._rewrite = 4096, rewrite

    def search(self, rows, config, seeds=None, prefixes=None):
        results = []
        for row, prefix in zip(rows, prefixes or [()] * len(rows), strict=True):
            self.seen.append(text := BYTES.decode(row, strip_extraneous=True))
            beams = [beams] if isinstance(beams := self._rewrite(text), str) else beams
            if skipped := len(BYTES.decode(prefix).split()):
                beams = ["".join(f" {word}" for word in x.split()[skipped:]) for x in beams]
            beams = enumerate(beams[: config.top_beams])
            results.append([Hypothesis(BYTES.encode(x), -1.0 - n, False) for n, x in beams])
        return results

    def score(self, examples, teacher_forcing=True):
        return [TokenScores(-np.ones(len(example["targets"])), None) for example in examples]

    def attend(self, example):
        raise UserError("There is no attention.")


class DictionaryEngine(FunctionEngine):
    """Translates word by word, backwards. Each output word attends to its own source word."""

    def __init__(self):
        super().__init__(lambda text: " ".join(map(_german, text.split()[::-1])), SENTENCES)

    def attend(self, example):
        source, output = (bytes(i - 2 for i in example[x][:-1]) for x in ("inputs", "targets"))
        weights = np.full([len(output) + 1, len(source) + 1], 1e-4)
        for written in re.finditer(rb"\S+", output):
            for read in re.finditer(rb"\S+", source):
                if _german(read[0].decode()) == written[0].decode():
                    weights[slice(*written.span()), slice(*read.span())] = 1
        return (weights / weights.sum(axis=1, keepdims=True))[None, None]


def _german(word):
    return GERMAN.get(word.lower(), word)


def rewriting(rewrite, corpus=SENTENCES):
    return Model(Predictor(FunctionEngine(rewrite, corpus), "fake"))


def backwards():
    return Model(Predictor(DictionaryEngine(), "fake"))


def seen(model):
    return model.predictor.engine.seen
