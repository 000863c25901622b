"""Every text file that a command reads, in each form that people save it in."""

import codecs
import gzip

import pytest

from t2t_lite.data_generators import text_encoder
from t2t_lite.importers import t2t_hparams
from t2t_lite.importers.pretrained import Options
from t2t_lite.inference.files import decode_file
from tests.bin.test_datagen import stored_pairs
from tests.support import assert_refused, call, succeed

FORMS = {
    "notepad": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").rstrip().encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture(params=FORMS)
def saved(request, tmp_path):
    def saved(name, text):
        (tmp_path / name).write_bytes(FORMS[request.param](text))
        return tmp_path / name

    return saved


def test_parallel_text_and_tables(saved, tmp_path):
    files = {"train_inputs": saved("en", "a\nb\n"), "train_targets": saved("de", "ä\nö\n")}
    files["eval_file"] = saved("dev.csv", 'inputs,targets\n"c, d",ü\n')
    files["test_file"] = saved("test.jsonl", '{"inputs": "e", "targets": "ß"}\n')
    succeed(call("datagen", data_dir=tmp_path / "data", vocab_type="character", **files))
    found = [stored_pairs(tmp_path / "data", split) for split in ("train", "dev", "test")]
    assert found == [[("a", "ä"), ("b", "ö")], [("c, d", "ü")], [("e", "ß")]]


def test_vocabularies_and_labels(saved):
    subwords = saved("subwords", "'<pad>_'\n'<EOS>_'\n'fünf_'\n'_'\n")
    assert text_encoder.SubwordTextEncoder(subwords).encode("fünf") == [2]
    words = saved("words", "<pad>\n<EOS>\nfünf\nvier\n")
    assert text_encoder.TokenTextEncoder(words).encode("vier fünf") == [3, 2]
    labels = text_encoder.ClassLabelEncoder(class_labels_fname=saved("labels", "süß\nsauer\n"))
    assert labels.decode_list(range(labels.vocab_size)) == ["süß", "sauer"]


def test_t2ts_hparams(saved):
    path = saved("hparams.json", '{\n"num_heads": 2,\n"hidden_size": 24\n}\n')
    assert t2t_hparams.read(path.parent, Options())[1].num_heads == 2


def test_decoder_input(saved, model, tmp_path):
    decode_file(model, saved("in", "five\n\none two\n"), tmp_path / "out")
    assert (tmp_path / "out").read_bytes().decode() == "fünf\n\neins zwei\n"


def test_references(saved, tmp_path):
    text = "eins zwei drei vier fünf\nfünf vier drei zwei\n"
    (tmp_path / "out").write_bytes(text.encode())
    result = succeed(call("bleu", translation=tmp_path / "out", reference=saved("ref", text)))
    assert result.out.split() == ["BLEU_uncased", "=", "100.00", "BLEU_cased", "=", "100.00"]


def test_decoder_and_scorer_count_lines_as_datagen_does(model, tmp_path):
    for name, content in {
        "in": b"one\rtwo\nthree\n",
        "two": b"x\ny\n",
        "three": b"x\ny\nz",
    }.items():
        (tmp_path / name).write_bytes(content)
    decode_file(model, tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out").read_bytes().split(b"\n")[1:] == [b"drei", b""]
    succeed(call("bleu", translation=tmp_path / "in", reference=tmp_path / "two"))
    assert_refused(call("bleu", translation=tmp_path / "in", reference=tmp_path / "three"), 2, 3)
