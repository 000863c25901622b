from t2t_lite.layers.kv_cache import KVCache
from t2t_lite.modalities import cross_entropy
from tests.support import assert_refused, call, succeed

SMALL = {
    "hparams": "hidden_size=16,filter_size=16,num_hidden_layers=1,batch_size=128",
    "seconds": 0,
}


def test_a_second_device_agrees_with_the_first():
    result = succeed(call("check_device", device="cpu:1", precision="float32", **SMALL))
    device, precision, xla, *errors, speed, verdict = result.out.splitlines()[1].split()
    assert (device, precision, xla, verdict) == ("CPU:1", "float32", "no", "agrees")
    assert max(map(float, errors)) < 1e-4 < float(speed.replace(",", ""))


def test_a_fault_in_a_fast_path_is_found(monkeypatch):
    fused = cross_entropy.fused_cross_entropy
    monkeypatch.setattr(cross_entropy, "fused_cross_entropy", lambda *given: 1.1 * fused(*given))
    written = KVCache.written
    monkeypatch.setattr(KVCache, "written", lambda self, old, new: written(self, old, 9 * new))
    result = call("check_device", precision="float32", **SMALL)
    *_, loss, gradient, decoding, _, verdict = result.out.split()
    assert (result.status, verdict) == (1, "DIFFERS")
    assert min(map(float, (loss, gradient, decoding))) > 0.02


def test_a_missing_device_is_refused():
    assert_refused(call("check_device", device="GPU:7"), "GPU:7")
