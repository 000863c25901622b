"""`t2t-datagen --targets_from` and `--inputs_from`, and the student that trains on the result."""

import pytest

import t2t_lite
from t2t_lite.inference import synthetic
from t2t_lite.inference.predictor import Predictor
from tests import corpus
from tests.bin.test_datagen import stored_pairs
from tests.support import assert_refused, call, read_json, succeed

LINES = ["one two", "three", "five four one", "two two", "four", "one five"]
PAIRS = sorted((line, corpus.translate(line)) for line in LINES)


@pytest.fixture
def datagen(tmp_path):
    dev = corpus.files(tmp_path, 5)

    def run(**flags):
        files = {"eval_inputs": dev.inputs, "eval_targets": dev.targets}
        return call("datagen", data_dir=tmp_path / "data", **files | flags)

    return run


@pytest.fixture
def decoded(monkeypatch):
    """The lines that have been sent to the model. It is interrupted at the line `five five`."""
    lines, predict = [], Predictor.predict

    def record(self, chunk, *arguments, **options):
        if "five five" in chunk and "five five" not in lines:
            lines.append("five five")
            raise KeyboardInterrupt
        lines.extend(chunk)
        return predict(self, chunk, *arguments, **options)

    monkeypatch.setattr(Predictor, "predict", record)
    monkeypatch.setattr(synthetic, "_LINES_PER_CHUNK", 2)
    return lines


def test_a_teacher_writes_the_targets_and_every_line_is_accounted_for(datagen, model_dir, tmp_path):
    inputs = corpus.write(tmp_path / "mono", [*LINES, "", "one two three four five one"])
    run = datagen(train_inputs=inputs, targets_from=model_dir, decode_hparams="max_input_size=5")
    assert "line 8: the input is truncated" in succeed(run).err
    assert stored_pairs(tmp_path / "data") == PAIRS
    listed = (tmp_path / "data/dropped.text_files.tsv").read_text()
    assert "7\tempty" in listed
    assert "8\ttruncated_output" in listed


def test_a_backward_model_writes_the_inputs(datagen, model_dir, tmp_path):
    succeed(datagen(train_targets=corpus.write(tmp_path / "mono", LINES), inputs_from=model_dir))
    assert stored_pairs(tmp_path / "data") == sorted((y, x) for x, y in PAIRS)


def test_real_pairs_stay_beside_the_teachers(datagen, model_dir, tmp_path):
    table = corpus.write(tmp_path / "pairs.tsv", [f"{x}\tnein nein" for x in LINES])
    succeed(datagen(train_file=table, header="no", targets_type="text", targets_from=model_dir))
    assert stored_pairs(tmp_path / "data") == sorted([*PAIRS, *((x, "nein nein") for x in LINES)])


def test_in_a_mixture_only_real_pairs_are_held_out(model_dir, tmp_path):
    real, data = corpus.files(tmp_path, 100), tmp_path / "data"
    mono = corpus.write(tmp_path / "mono", corpus.sentences(100, seed=1))
    files = {"train_inputs": f"{real.inputs},{mono}", "train_targets": real.targets}
    succeed(call("datagen", data_dir=data, targets_from=model_dir, corpus_tags=",<kd>", **files))
    tagged = [
        [x for x, _ in stored_pairs(data, split) if "<kd>" in x] for split in ("train", "dev")
    ]
    assert list(map(len, tagged)) == [100, 0]
    assert stored_pairs(data, "dev")


def test_it_resumes_and_decodes_only_what_is_new(datagen, model_dir, decoded, tmp_path):
    lines = [*LINES[:4], "five five", *LINES[4:]]
    flags = {"train_inputs": corpus.write(tmp_path / "mono", lines), "targets_from": model_dir}
    assert datagen(**flags).status == 130
    with (tmp_path / "data/targets_from.1.jsonl").open("ab") as journal:
        journal.write(b'["half of an ent')
    assert "4 of its 7 lines were decoded already" in succeed(datagen(**flags)).err
    assert "is up to date" in succeed(datagen(**flags)).err
    assert decoded == [*lines[:5], *lines[4:]]

    corpus.write(tmp_path / "mono", LINES[:3])
    succeed(datagen(**flags))
    assert stored_pairs(tmp_path / "data") == [pair for pair in PAIRS if pair[0] in LINES[:3]]
    decoded.clear()
    succeed(datagen(**flags, decode_hparams="beam_size=1"))
    assert decoded == LINES[:3]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"targets_from": "M", "inputs_from": "M"}, "writes one side"),
        ({"quantization": "int8"}, "--quantization has no meaning"),
        ({"inputs_from": "M"}, "Give them in --train_targets"),
        ({"targets_from": "M", "decode_hparams": "n_best=2"}, "A pair has one output"),
        ({"targets_from": "M", "problem": "algorithmic_reverse_decimal40"}, "with --problem"),
        ({"targets_from": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_refusals(flags, words, datagen, model_dir, tmp_path):
    flags = {name: model_dir if x == "M" else x for name, x in flags.items()}
    assert_refused(datagen(train_inputs=corpus.write(tmp_path / "mono", LINES), **flags), words)
    assert not (tmp_path / "data").exists()


@pytest.mark.slow
def test_a_student_learns_from_its_teacher_alone(model_dir, tmp_path):
    data, student = tmp_path / "data", tmp_path / "student"
    inputs = corpus.write(tmp_path / "mono", corpus.sentences(1500))
    succeed(call("datagen", data_dir=data, train_inputs=inputs, targets_from=model_dir))
    settings = {"hparams": "hidden_size=32,batch_size=256", "train_steps": 500}
    succeed(
        call(
            "trainer",
            data_dir=data,
            output_dir=student,
            hparams_set="transformer_student",
            **settings,
        )
    )
    hparams = read_json(student / "model.json")["hparams"]
    assert hparams["num_encoder_layers"] > hparams["num_decoder_layers"] == 1
    model = t2t_lite.load(student, quantization="int8", shortlist=data)
    assert model.decode(LINES) == list(map(corpus.translate, LINES))
