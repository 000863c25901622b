import numpy as np
import pytest
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.layers.base import named_weights
from t2t_lite.models.t2t_model import T2TModel
from tests.support import NO_DROPOUT, ids, recorded, tiny_model

VARIANTS = {
    "pre-norm": "num_hidden_layers=2",
    "post-norm, unshared": "layer_preprocess_sequence=none,layer_postprocess_sequence=dan,"
    "shared_embedding_and_softmax_weights=false,attention_value_channels=6",
    "relative": "self_attention_type=dot_product_relative,max_relative_position=2,pos=none",
    "T5's parts": "self_attention_type=dot_product_bucketed,max_relative_position=5,pos=none,"
    "relative_buckets=8,norm_type=rms,ffn_gated=true,decoder_start_id=0,softmax_scaled=true",
    "BART's parts": "pos=emb,embedding_norm=true,attention_bias=true,decoder_start_id=1,"
    "softmax_bias=true",
    "prepend": "prepend_mode=prepend_inputs_masked_attention",
    "rotary": "self_attention_type=dot_product_rotary",
}
BATCH = {"inputs": ids(7, 2, 4), "targets": ids(3, 6, 1, seed=1)}
T2T_SETS = recorded("hparams_sets")["hparams_sets"]


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    return tiny_model(VARIANTS[request.param])


def logits(model, **features):
    return model({name: tf.constant(rows) for name, rows in features.items()})[0].numpy()


@pytest.mark.parametrize("name", sorted(T2T_SETS.keys() & registry.list_hparams()))
def test_sets_have_t2ts_values(name):
    ours, theirs = registry.hparams(name).values(), T2T_SETS[name]
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 35
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}


def test_a_position_sees_the_targets_before_it_and_no_others(variant):
    targets = ids(6)
    changed = targets.copy()
    changed[0, 3] = 2 + (changed[0, 3] - 1) % 9
    before, after = (logits(variant, inputs=ids(4), targets=t)[0] for t in (targets, changed))
    np.testing.assert_array_equal(before[:4], after[:4])
    assert (abs(before[4:] - after[4:]).max(1) > 1e-4).all()


def test_padding_and_neighbours_change_nothing(variant):
    together = logits(variant, **{f: np.pad(x, [(0, 0), (0, 3)]) for f, x in BATCH.items()})
    for row in range(3):
        alone = logits(variant, **{f: x[row][x[row] > 0][None] for f, x in BATCH.items()})
        np.testing.assert_allclose(together[row, : alone.shape[1]], alone[0], atol=1e-5)


def without_cache(model, monkeypatch):
    for method in ("start_decoding", "decode_step"):
        monkeypatch.setattr(type(model), method, getattr(T2TModel, method))


def assert_same_results(found, wanted):
    np.testing.assert_array_equal(found["outputs"], wanted["outputs"])
    np.testing.assert_allclose(found["scores"], wanted["scores"], atol=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
def test_cached_search_equals_uncached(variant, beams, monkeypatch):
    arguments = {"inputs": BATCH["inputs"]}, 1, beams, beams, 0.6
    cached = variant.infer(*arguments, max_length=5)
    without_cache(variant, monkeypatch)
    assert_same_results(cached, variant.infer(*arguments, max_length=5))


def test_a_compiled_cache_that_grows_and_loses_rows_equals_none(monkeypatch):
    model = tiny_model(f"{VARIANTS['rotary']},num_hidden_layers=2")

    def search():
        return model.infer({"inputs": BATCH["inputs"]}, 80, 3, 3, 2.0, min_length=80)

    cached = tf.function(search, autograph=False).get_concrete_function()
    first, again = cached(), cached()
    without_cache(model, monkeypatch)
    plain = tf.function(search, autograph=False)()
    assert plain["outputs"].shape[2] > 80
    assert_same_results(first, plain)
    assert_same_results(again, plain)


@pytest.mark.parametrize("beams", [1, 2])
def test_prompts_give_the_same_alone_together_and_uncached(beams, monkeypatch):
    model = tiny_model(VARIANTS["rotary"], kind="language")
    prompts = np.array([[5, 3, 8], [4, 0, 0]], np.int32)
    together = model.infer({"targets": prompts}, 4, beams)
    alone = model.infer({"targets": prompts[1:, :1]}, 4, beams)
    assert float(alone["scores"][0]) == pytest.approx(float(together["scores"][1]), abs=1e-4)
    without_cache(model, monkeypatch)
    assert_same_results(together, model.infer({"targets": prompts}, 4, beams))


@pytest.mark.parametrize("name", ["transformer", "transformer_encoder"])
def test_a_class_does_not_depend_on_padding(name):
    model = tiny_model(name=name, kind="classes")
    together = model.infer({"inputs": BATCH["inputs"]})
    alone = model.infer({"inputs": BATCH["inputs"][1:2, :2]})
    assert_same_results({key: value[1:2] for key, value in together.items()}, alone)


def test_prepending_trains_on_inputs_and_targets_and_scores_the_targets():
    prepending, plain = (tiny_model(f"{NO_DROPOUT},{c}") for c in (VARIANTS["prepend"], ""))
    inputs, joined = np.array([[5, 6, 1]], np.int32), np.array([[5, 6, 1, 0, 7, 1]], np.int32)
    short = {"inputs": inputs, "targets": joined[:, 4:]}
    long = {"inputs": inputs, "targets": joined, "targets_mask": np.ones((1, 6), bool)}
    np.testing.assert_allclose(logits(prepending, **short), logits(plain, **long)[:, 4:], atol=1e-5)
    losses = [model(x, training=True)[1] for model, x in [(prepending, short), (plain, long)]]
    assert float(losses[0]["training"]) == pytest.approx(float(losses[1]["training"]), rel=1e-5)


def test_class_zero_counts_in_the_loss():
    model = tiny_model(name="transformer_encoder", kind="classes")
    found, losses = model({"inputs": BATCH["inputs"], "targets": np.zeros([3, 1], np.int32)})
    expected = -np.mean(tf.nn.log_softmax(found)[:, 0, 0])
    assert float(losses["training"]) == pytest.approx(expected, rel=1e-5)


def test_the_shortcut_gives_the_plain_loss(variant):
    plain, fused = (variant(BATCH, logits_for=kind)[1]["training"] for kind in ("all", "none"))
    assert float(fused) == pytest.approx(float(plain), rel=1e-5)


def test_sample_is_the_argmax_unless_the_method_is_random():
    batch = {"inputs": ids(*[9] * 9), "targets": ids(*[9] * 9)}
    for method, is_argmax in {"argmax": True, "random": False}.items():
        drawn, found, _ = tiny_model(f"sampling_method={method}").sample(batch)
        assert np.array_equal(drawn, np.argmax(found, -1)) == is_argmax


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_keeps_float32_weights_and_nearly_the_same_logits(precision):
    exact, rough = (tiny_model(VARIANTS["rotary"], precision=p) for p in ("float32", precision))
    assert {weight.dtype for weight in named_weights(rough).values()} == {"float32"}
    difference = logits(exact, **BATCH) - logits(rough, **BATCH)
    assert 1e-4 < abs(difference[BATCH["targets"] > 0]).max() < 0.15
    assert np.isfinite(rough.infer({"inputs": BATCH["inputs"]}, 2, 2)["scores"]).all()


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ("num_heads=3", "does not divide"),
        ("self_attention_type=dot_product_relative", "max_relative_position"),
        ("self_attention_type=dot_product_rotary,num_heads=16", "even width"),
    ],
)
def test_sizes_that_cannot_work_are_refused(changes, advice):
    with pytest.raises(UserError, match=advice):
        tiny_model(changes)
