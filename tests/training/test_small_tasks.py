"""What the trainer chooses for a small corpus with no settings, and the models that result."""

import json
import shutil
import types
import unicodedata
from unittest import mock

import numpy as np
import pytest
import sacrebleu

import t2t_lite
from t2t_lite import registry
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.inference.mbr import pairwise_chrf
from t2t_lite.pipeline.augmentation import Augmenter
from t2t_lite.training import trainer, validation
from t2t_lite.training.budget import Budget
from t2t_lite.training.config import EvalConfig, Selection, TrainConfig
from t2t_lite.training.distribution.placement import Placement
from t2t_lite.training.setup import automatic_transducer, planning
from t2t_lite.training.state import TrainState
from t2t_lite.training.tuning import tuner
from tests import corpus
from tests.data_generators.test_cleaning import SENTENCES, TRANSLATIONS, translate
from tests.inference.echo import echo
from tests.support import call, read_json, succeed

pytestmark = pytest.mark.usefixtures("without_grappler")

WITH_COPIES = TRANSLATIONS + [(x, x) for x in SENTENCES[190:]]


def generated(pairs, folder, **flags):
    file = corpus.table(folder / "pairs.tsv", pairs)
    datagen.generate(corpus.TextFiles(corpus.TableFile(file)), folder / "data", **flags)
    return folder / "data"


@pytest.mark.parametrize(
    ("pairs", "hparams", "model", "augmentation"),
    [
        (corpus.pronunciations(200), "", "edit_transducer", ""),
        (corpus.inflections(200), "dropout=0.1", "edit_transducer", "hallucination"),
        (corpus.inflections(200), "num_heads=2", "transformer", ""),
        ([(x, translate(x[::-1])) for x in corpus.words(200)], "", "transformer", ""),
        (TRANSLATIONS, "", "transformer", "sentinels+injection+typos"),
        (WITH_COPIES, "", "transformer", "sentinels+injection+typos+tagged_copies"),
        ([(x, x.replace("ka", "ca")) for x in SENTENCES], "", "pointer_generator", "copy_examples"),
    ],
    ids=["sounds", "inflection", "a setting", "reversal", "translation", "copies", "correction"],
)
def test_the_model_follows_from_the_corpus(pairs, hparams, model, augmentation, tmp_path):
    data = StoredData(generated(pairs, tmp_path))
    config = TrainConfig(data_dir=data.path, output_dir=tmp_path / "model", hparams=hparams)
    plan = planning.from_scratch(data, config, Budget(10, None), 1)
    assert plan.model == model
    assert plan.hparams.augmentation.partition("+")[2].partition(":")[0] == augmentation
    assert bool(plan.reasons) == (model != "transformer" or bool(hparams or augmentation))
    assert plan.is_automatic == (hparams != "num_heads=2")
    assert bool(plan.hparams.mbr_below_chrf) == (pairs in (TRANSLATIONS, WITH_COPIES))


def test_a_warm_start_keeps_only_the_augmentation_that_suits_its_corpus(tmp_path):
    def warm_start(name, pairs, hparams="", **flags):
        (folder := tmp_path / name).mkdir()
        flags["train_file"] = corpus.table(folder / "pairs.tsv", pairs)
        succeed(call("datagen", data_dir=folder / "data", vocab_from=origin, **flags))
        data = StoredData(folder / "data")
        config = TrainConfig(data_dir=data.path, output_dir=folder / "model", hparams=hparams)
        plan = planning.from_pretrained(data, config, origin)
        return plan.model, plan.hparams.augmentation

    corrections, origin = [(x, x.replace("ka", "ca")) for x in SENTENCES], tmp_path / "model"
    trainer.train(generated(corrections, tmp_path), origin, train_steps=1, local_eval_frequency=0)
    for_sentences = "sentinels+injection+typos"
    assert warm_start("a", corrections)[1] == f"default+copy_examples:0.3+{for_sentences}"
    assert warm_start("b", TRANSLATIONS) == ("pointer_generator", f"default+{for_sentences}")
    assert warm_start("c", TRANSLATIONS, "augmentation=typos")[1] == "typos"
    labels = [(x, str("ka" in x[:9])) for x in SENTENCES]
    assert warm_start("d", labels, targets_type="label") == ("transformer", "default")


@pytest.fixture(scope="module")
def inflector(built_once):
    def train(folder):
        data = generated(corpus.inflections(300), folder)
        trainer.train(data, folder / "model", train_steps=200, hparams="ensemble_size=2")

    return built_once("inflector", train)


def test_more_time_gives_more_members_and_more_data_a_wider_model(inflector):
    problem = StoredData(inflector / "data").problem_hparams()

    def choose(count, flops, **given):
        return automatic_transducer.choose(np.full([count, 2], 10), problem, flops, None, given, [])

    sizes = [choose(1000, flops)["ensemble_size"] for flops in (0, 2e12, 1e16)]
    assert sizes[0] == 1 < sizes[1] < sizes[2] == 8
    assert choose(1000, 1e16)["hidden_size"] < choose(100_000, 1e16)["hidden_size"]
    widths = [choose(count, 1.2e13)["hidden_size"] for count in (20_000, 40_000)]
    assert widths == [64, 96]  # The larger corpus cannot overfit one wider member.
    assert choose(1000, 1e16, ensemble_size=2)["ensemble_size"] == 2


def test_it_inflects_new_words_in_any_case_and_copies_an_unseen_letter(inflector):
    pairs = corpus.inflections(20, seed=9)
    pairs += [("KAMU N;PL", "kamut"), ("kaøma V;PST;PL", "ukaømat"), ("lipa N;PL;DU", "lipat")]
    typed = "".join(f"{x}\n" for x, _ in pairs).encode()
    done = succeed(call("decoder", output_dir=inflector / "model", stdin=typed))
    assert done.out.splitlines() == [y for _, y in pairs]
    warnings = [line for line in done.err.splitlines() if "warning" in line]
    assert len(warnings) == 2 and "line 22" in warnings[0] and "';DU'" in warnings[1]


@pytest.mark.slow
def test_a_transducer_exports_and_fine_tunes_with_a_new_symbol(inflector, tmp_path):
    succeed(call("exporter", output_dir=inflector / "model", export_dir=tmp_path / "export"))
    pairs = [(x, f"{y}x") for x, y in corpus.inflections(200, seed=1)]
    data = generated(pairs, tmp_path, vocab_from=inflector / "model", add_pieces=9)
    trainer.train(data, tmp_path / "tuned", warm_start_from=inflector / "model", train_steps=150)
    assert t2t_lite.load(tmp_path / "tuned").decode(["lipaku N;PL"]) == ["lipakutx"]


def test_hallucination_changes_a_stem_alike_on_both_sides(inflector):
    problem = StoredData(inflector / "data").problem_hparams()
    augment = Augmenter(
        problem, registry.hparams("basic_1").parse("augmentation=hallucination:0.9")
    )
    texts = {"inputs": "kamulisa V;PST;PL", "targets": "ukamulisat"}
    example = {f: np.array([*problem.vocabulary[f].encode(x), 1]) for f, x in texts.items()}
    changed = [augment(example, 0, [seed]) for seed in range(30)]
    for each in changed:
        assert each["inputs"][:-4].tolist() == each["targets"][1:-2].tolist()
        assert each["inputs"][-4:].tolist() == example["inputs"][-4:].tolist()
    assert len({each["inputs"].tobytes() for each in changed}) > 20


def validator_of(scores, examples, metric=None, epoch=9, words=True):
    """A validator after evaluations with these scores, at steps from 1."""
    state, hparams = TrainState(epoch=epoch), registry.hparams("transformer_lite")
    hparams.parse("mbr_below_chrf=33")
    worker = mock.MagicMock(state=state, placement=Placement())
    worker.plan.configure_mock(hparams=hparams, given={}, is_automatic=True)
    worker.plan.problem.corpus = {"words": words}
    names = [name.removeprefix("eval_") for name in scores[0]]
    evaluator = mock.Mock(metrics=["loss", "accuracy", *names], usable=[0], decoded=None)
    evaluator.configure_mock(sample_of=range, score_quickly=mock.Mock(side_effect=scores))
    parts = {"Predictor": mock.Mock(), "engine_for_evaluation": lambda _: (None, mock.Mock())}
    with mock.patch.multiple(validation, Evaluator=lambda *_, **__: evaluator, **parts):
        config = EvalConfig(None, examples, selection=Selection(metric=metric))
        validator = validation.Validator(worker, Budget(9, None), config, mock.Mock())
    for state.step in range(1, len(scores) + 1):
        validator.evaluate()
    validator.choose_decoding()
    return types.SimpleNamespace(best_step=state.best_step, mbr=hparams.decode_mbr)


@pytest.mark.parametrize(
    ("scores", "examples", "metric", "best"),
    [
        ([80, 70], 20, None, 2),
        ([80, 70], 1000, None, 1),
        ([80, 79, 78, 77, 76], 1000, None, 3),
        ([80, 70], 20, "exact_match", 1),
    ],
)
def test_an_earlier_checkpoint_must_win_by_more_than_chance(scores, examples, metric, best):
    scores = [{"eval_exact_match": score} for score in scores]
    assert validator_of(scores, examples, metric).best_step == best


@pytest.mark.parametrize(("chrf", "epoch", "mbr"), [(20, 9, 16), (60, 9, 0), (20, 0, 0)])
def test_mbr_is_chosen_for_a_model_that_is_weak_for_lack_of_data(chrf, epoch, mbr):
    assert validator_of([{"eval_chrf": chrf}], 99, None, epoch, False).mbr == mbr


def test_default_mbr_ignores_the_line_number_and_yields_to_any_search_setting(model_dir, tmp_path):
    folder = shutil.copytree(model_dir, tmp_path / "model")
    settings = read_json(folder / "model.json")
    settings["hparams"]["decode_mbr"] = 5
    corpus.write(folder / "model.json", [json.dumps(settings)])
    model = t2t_lite.load(folder)
    engine = model.predictor.engine
    with mock.patch.object(engine, "search", wraps=engine.search) as search:
        assert model.decode(["one two"] * 2) == ["eins zwei"] * 2
        rows, config, seeds, _ = search.call_args.args
        assert len(rows) == 10 and config.temperature and seeds[:5] == seeds[5:]
        model.decode(["one two"], beam_size=1)
        assert len(search.call_args.args[0]) == 1 and not search.call_args.args[1].temperature


def test_pairwise_chrf_is_sacrebleus():
    texts = ["", "a", "aaa aaa", "the cat sat", "the cat, the cat", "狗在睡觉"]
    expected = [[sacrebleu.sentence_chrf(a, [b]).score for b in texts] for a in texts]
    np.testing.assert_allclose(pairwise_chrf(texts), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("characters", "typed", "read"),
    [
        (" ceft\u00e9", "CE F\u00c9T", "ce f\u00e9t"),
        (" Ccet\u00e9", unicodedata.normalize("NFD", "Cet \u00e9t\u00e9"), "Cet \u00e9t\u00e9"),
        (" cet\u0301", "\u00e9t\u00e9", unicodedata.normalize("NFD", "\u00e9t\u00e9")),
        (" Ccet", "CET \u00d8", "CET \u00d8"),
    ],
)
def test_a_sentence_is_read_in_the_only_case_or_form_that_training_had(characters, typed, read):
    model = echo({"characters": characters})
    model.decode([typed])
    assert model.predictor.engine.seen == [read]


def test_all_trials_of_a_study_train_the_same_model(inflector, tmp_path):
    with mock.patch.object(trainer, "train", side_effect=KeyboardInterrupt) as train:
        ranges = "learning_rate_constant=0.001..0.03:log"
        with pytest.raises(KeyboardInterrupt):
            tuner.tune(inflector / "data", tmp_path, ranges=ranges, train_steps=1)
    assert train.call_args.kwargs["model"] == "transformer"
