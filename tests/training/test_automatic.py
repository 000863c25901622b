import numpy as np
import pytest

from t2t_lite import registry
from t2t_lite.data_generators.media_problems import ImageEncoder
from t2t_lite.data_generators.problem_hparams import Feature
from t2t_lite.models.building import build_model
from t2t_lite.training.budget import Budget
from t2t_lite.training.setup import automatic, automatic_resnet
from tests.support import features


@pytest.fixture
def choose(monkeypatch):
    def choose(pairs=30_000, minutes=5, speed=1e11, lengths=(16, 17), kind="text", **given):
        monkeypatch.setattr(automatic, "_measure_flops_per_second", lambda: speed)
        budget = Budget(None, minutes, clock=lambda: 0.0)
        all_lengths = np.resize(np.array(lengths, np.int32), (pairs, 2))
        flops = automatic.flops_within(budget)
        return automatic.choose(all_lengths, features(kind, 4096), flops, None, given)

    return choose


def test_more_time_or_speed_buys_a_larger_model_and_batch(choose):
    short, usual, long = (choose(pairs=10**6, minutes=m) for m in (0.5, 10, 600))
    for name in ("hidden_size", "batch_size"):
        assert short[name] < usual[name] < long[name]
    assert choose(pairs=10**6, minutes=10, speed=6e12)["hidden_size"] == long["hidden_size"]


def test_a_small_corpus_gets_a_small_model_and_dropout(choose):
    small, large = choose(pairs=2000, minutes=30), choose(pairs=10**6, minutes=30)
    assert small["hidden_size"] < large["hidden_size"]
    assert small["layer_prepostprocess_dropout"] > large["layer_prepostprocess_dropout"] == 0


@pytest.mark.parametrize(("length", "limit"), [(20, 256), (400, 512), (9000, 1024)])
def test_limits_follow_the_documents_and_drop_none(choose, length, limit):
    choice = choose(lengths=(length, 30))
    assert choice["max_input_seq_length"] == choice["max_length"] == limit
    assert 30 <= choice["max_target_seq_length"] <= limit


@pytest.mark.parametrize("count", [2, 30, 2000])
def test_only_rare_and_extreme_lengths_are_outliers(count):
    short = np.random.default_rng(0).integers(5, 30, (count, 2), np.int32)
    for outlier in ([900_000, 900_000], [10, 900], [900, 10]):
        lengths = np.vstack([short, np.array([outlier], np.int32)])
        np.testing.assert_array_equal(automatic.without_outliers(lengths), short)
    with_documents = np.vstack([short, short[: count // 20 + 2] + 900])
    for lengths in (with_documents, np.vstack([short, [[250, 250]]]), short[:1] + 900):
        np.testing.assert_array_equal(automatic.without_outliers(lengths), lengths)


@pytest.mark.parametrize(
    "given",
    [
        {"hidden_size": 50},
        {"hidden_size": 20, "num_hidden_layers": 1},
        {"num_heads": 5},
        {"optimizer": "adam", "batch_size": 77, "max_length": 9},
        {"num_decoder_layers": 0, "max_input_seq_length": 0},
    ],
)
def test_what_the_user_gives_stays_and_the_rest_fits_around_it(choose, given):
    choice = choose(**given)
    assert given.items() <= choice.items()
    hparams = registry.hparams("transformer_lite").override_from_dict(choice)
    model = build_model("transformer", hparams, features())
    if "num_hidden_layers" in given:
        assert len(model.encoder.layers) == len(model.decoder.layers) == 1


def test_time_for_many_epochs_of_text_goes_into_r_drop(choose):
    short, long = choose(minutes=5), choose(minutes=60)
    assert "consistency" not in short and long["consistency"] == 1
    without = choose(minutes=60, consistency=0.0)
    assert without["layer_prepostprocess_dropout"] > long["layer_prepostprocess_dropout"]
    assert "consistency" not in choose(minutes=60, kind="classes")


def test_the_warm_up_is_gentler_for_long_inputs(choose):
    def slope(**data):
        # At this speed there are few steps, so their number does not lower the rate.
        choice = choose(speed=1e9, hidden_size=96, **data)
        hparams = registry.hparams("transformer_lite").override_from_dict(choice)
        return hparams.learning_rate_constant / hparams.learning_rate_warmup_fraction

    assert slope(lengths=(200, 200)) == slope(lengths=(200, 20)) < slope(lengths=(20, 20)) / 2
    assert slope(lengths=(0, 200), kind="language") == slope(lengths=(20, 20))


def test_only_a_language_model_goes_without_smoothing(choose):
    assert choose(kind="language")["label_smoothing"] == 0 and "label_smoothing" not in choose()


def test_swiglu_has_as_many_parameters_as_the_plain_network(choose):
    gated, plain = choose(), choose(ffn_gated=False)
    assert gated["ffn_gated"]
    assert 3 * gated["filter_size"] == pytest.approx(2 * plain["filter_size"], rel=0.05)


def test_a_classifier_of_text_drops_tokens(choose):
    classifier, translator = choose(kind="classes"), choose()
    assert "token_dropout" in classifier["augmentation"] and "augmentation" not in translator


def test_a_residual_network_grows_with_the_budget_and_its_stem_with_the_images():
    def chosen(side, flops):
        images = Feature("image", 256, ImageEncoder(side, side), False)
        return automatic_resnet.choose(images, 10_000, flops, None, {})

    assert chosen(32, 1e12)["hidden_size"] < chosen(32, 1e14)["hidden_size"]
    assert [chosen(side, 1e14)["compress_steps"] for side in (16, 32, 64, 299)] == [0, 0, 1, 3]
