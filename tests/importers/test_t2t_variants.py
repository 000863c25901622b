"""Two tiny models that Tensor2Tensor 1.15.7 trained for 300 steps, on data directories of ours."""

import random

import pytest

from t2t_lite.data_generators import datagen
from t2t_lite.training.evaluation import evaluate
from tests import corpus
from tests.support import ROOT, call, succeed

MODELS = ROOT / "tests/recorded/t2t"


def test_a_classifier_gives_t2ts_classes(tmp_path):
    source, labels = MODELS / "classifier", corpus.write(tmp_path / "labels", ["a", "b", "c"])
    files = f"{next(source.glob('vocab.*'))},{labels}"
    lines = b"one two\nthree\nfive four one\ntwo two five\nfour\nthree one\n"
    assert succeed(call("decoder", stdin=lines, output_dir=source)).out.split() == list("021102")
    named = call("decoder", stdin=lines, output_dir=source, vocab_file=files)
    assert succeed(named).out.split() == list("acbbac")


def test_a_prepending_model_with_learnt_positions_gets_t2ts_scores(tmp_path):
    generator, words = random.Random(500), list(corpus.WORDS)
    lines = [[generator.choice(words) for _ in range(generator.randint(1, 5))] for _ in range(500)]
    rows = [f"{' '.join(line)}\t{' '.join(reversed(line))}" for line in lines]
    table = corpus.TableFile(corpus.write(tmp_path / "pairs.tsv", rows))
    succeed(call("import", source=MODELS / "prepend", output_dir=tmp_path / "model"))
    datagen.generate(
        corpus.TextFiles(table, table), tmp_path / "data", vocab_from=tmp_path / "model"
    )
    scores = evaluate(tmp_path / "model", tmp_path / "data")
    recorded = {"accuracy": 0.80217606, "accuracy_per_sequence": 0.584, "loss": 0.5341783}
    assert {name: scores[f"eval_{name}"] for name in recorded} == pytest.approx(recorded, abs=1e-5)
    assert scores["eval_bleu"] > 50
