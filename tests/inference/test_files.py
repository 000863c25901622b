"""Lines out for lines in, from models that write what they should not."""

import numpy as np
import pytest

from t2t_lite.data_generators.text_encoder import ByteTextEncoder
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.files import decode_file
from t2t_lite.inference.model import Model
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers.base import named_weights
from tests import corpus
from tests.support import tiny_model


def stuck_on(character):
    """A model that writes this character for ever."""
    model = tiny_model("shared_embedding_and_softmax_weights=false", size=258)
    model.problem_hparams.vocabulary = dict.fromkeys(["inputs", "targets"], ByteTextEncoder())
    weights = named_weights(model)
    weights["decoder/final/norm/scale"].assign(np.zeros(16))
    weights["decoder/final/norm/bias"].assign(np.ones(16))
    weights["targets/softmax/table"].assign(
        np.outer(np.arange(258) == ord(character) + 2, [1] * 16)
    )
    return Model(TensorFlowEngine(model))


@pytest.mark.parametrize("character", "\n\r")
def test_a_generated_line_end_adds_no_line_and_the_length_limit_is_flagged(
    tmp_path, character, caplog
):
    source = corpus.write(tmp_path / "in", ["a", "", "bc"])
    decode_file(stuck_on(character), source, tmp_path / "out", DecodeSettings(1, extra_length=1))
    assert (tmp_path / "out").read_bytes() == b"   \n\n    \n"
    assert "lines 1, 3: the output stops at the length limit" in caplog.text
