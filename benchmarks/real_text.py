"""What comes through whole: software strings, noisy text, tags, terms, and the confidence of words.

The data sets are not downloaded: `docs/real-text.md` says where each is from, and how to lay them
out under `T2T_LITE_REFERENCE_DIR`.
"""

import argparse
import collections
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import data
import numpy as np
import polib
import real_tasks
import sacrebleu
from commands import t2t
from contest import table

import t2t_lite
from t2t_lite.data_generators.sources.lines import read_lines

CALIBRATION_BINS = 10
L10N_MINUTES = 10
# Written apart from the product's own patterns, which are being measured.
PLACEHOLDER_OR_TAG = re.compile(
    r"%(?:\(\w+\))?[-+#'\d.*]*(?:ll?|[hz])?[a-zA-Z]|\{\w*\}|</?(?:[biu]|a|big|small|span|tt)\b[^>]*>"
)


def decode(model: Path, lines: list[str], folder: Path, **flags: object) -> list[dict]:
    """The best output for each line, as `--decode_format=jsonl` gives it."""
    files = {"decode_from_file": data.write(folder / "in", lines), "decode_to_file": folder / "out"}
    t2t("decoder", output_dir=model, decode_format="jsonl", **files, **flags)
    return [json.loads(line)["outputs"][0] for line in read_lines(folder / "out")]


def t5(folder: Path) -> Path:
    if not (model := folder / "t5").exists():
        prefix = "translate English to German: "
        t2t("import", source="google-t5/t5-small", output_dir=model, inputs_prefix=prefix)
    return model


def l10n_model(folder: Path, name: str, **flags: object) -> Path:
    if not (folder / "l10n-data").exists():
        files = {
            flag: data.write(folder / f"{x}.jsonl", real_tasks.lines(f"l10n-en-de/{x}.jsonl"))
            for flag, x in (("train_file", "train"), ("eval_file", "dev"))
        }
        columns = {"inputs_column": "source", "targets_column": "target"}
        t2t("datagen", data_dir=folder / "l10n-data", **files, **columns)
    if not (model := folder / name).exists():
        directories = {"data_dir": folder / "l10n-data", "output_dir": model}
        t2t("trainer", **directories, train_minutes=L10N_MINUTES, **flags)
    return model


def spans(text: str) -> collections.Counter:
    """`%2$s` counts as `%s`, since a translation may number its placeholders."""
    return collections.Counter(PLACEHOLDER_OR_TAG.findall(re.sub(r"%%|(?<=%)\d\$", "", text)))


def in_capitals(text: str) -> str:
    """As a programmer would write it: placeholders and tags keep their case."""
    return re.sub(rf"(?s)({PLACEHOLDER_OR_TAG.pattern})|.", lambda x: x[1] or x[0].upper(), text)


def l10n(folder: Path, split: str = "test") -> None:
    """Strings may hold line ends, so they are decoded from Python."""
    records = list(map(json.loads, real_tasks.lines(f"l10n-en-de/{split}.jsonl")))
    sources, targets = ([record[side] for record in records] for side in ("source", "target"))
    caseless, rows = sacrebleu.CHRF(lowercase=True), []
    for name, flags in (("plain", {"hparams": "augmentation=none"}), ("default", {})):
        model = t2t_lite.load(l10n_model(folder, f"l10n-{name}", **flags))
        found = [outputs[0] for outputs in model.search(sources)]
        outputs, capitals = [x.text for x in found], model.decode(list(map(in_capitals, sources)))
        kept = [
            (spans(x) == spans(y.text), y) for x, y in zip(sources, found, strict=True) if spans(x)
        ]
        scores = {
            "Spans kept": 100 * statistics.mean(is_kept for is_kept, _ in kept),
            "Without repair": 100
            * statistics.mean(x and "repaired" not in y.flags for x, y in kept),
            "chrF": sacrebleu.corpus_chrf(outputs, [targets]).score,
            "Ignoring case": caseless.corpus_score(outputs, [targets]).score,
            "In capitals": caseless.corpus_score(capitals, [targets]).score,
        }
        rows.append({"Model": name} | {key: f"{x:.1f}" for key, x in scores.items()})
    table("l10n-en-de", rows)


def django(folder: Path) -> None:
    """Empties and translates three catalogues, and has gettext's `msgfmt` check them."""
    model, rows = l10n_model(folder, "l10n-default"), []
    for name in ("core", "humanize", "admin-js"):
        catalogue = polib.pofile("\n".join(real_tasks.lines(f"l10n-en-de/po/django-{name}.de.po")))
        for entry in catalogue:
            entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
        catalogue.save(empty := folder / "empty.po")
        t2t("decoder", output_dir=model, decode_document=empty, decode_to_file=folder / "de.po")
        catalogue = polib.pofile(folder / "de.po")
        for entry in catalogue:
            entry.fuzzy = False
        catalogue.save(reviewed := folder / f"{name}.po")
        command = ["msgfmt", "--check-format", "-o", folder / "de.mo", reviewed]
        status = subprocess.run(command, check=False).returncode
        translated = f"{len(catalogue.translated_entries())} of {len(catalogue)}"
        rows.append({"": name, "Translated": translated, "msgfmt": "fails" if status else "passes"})
    table("django", rows)


def with_a_typo(text: str) -> str:
    """Swaps two letters inside the longest word."""
    word = max(text.split(), key=len)
    i = random.Random(text).randrange(1, max(len(word) - 2, 2))
    return text.replace(word, word[:i] + word[i : i + 2][::-1] + word[i + 2 :], 1)


def noise(folder: Path) -> None:
    """Of the model that `real_tasks.py multi30k --folder` has left in the same folder."""
    model = t2t_lite.load(max(folder.glob("multi30k-de-seed=*/model")))
    sources, targets = map(list, zip(*real_tasks.multi30k("de", "test"), strict=True))

    def in_twos(lines: list[str]) -> list[str]:
        return list(map(" ".join, zip(lines[::2], lines[1::2], strict=True)))

    forms = {
        "Clean": (sources, targets),
        "Two sentences a line": (in_twos(sources), in_twos(targets)),
        "Capitals": ([x.upper() for x in sources], [x.upper() for x in targets]),
        "Title Case": ([re.sub(r"(?<!\S)\w", lambda x: x[0].upper(), x) for x in sources], targets),
        "A typo": (list(map(with_a_typo, sources)), targets),
        "No full stop": tuple([x.rstrip(".") for x in side] for side in (sources, targets)),
    }
    rows = [
        {"Input": name, "BLEU": f"{sacrebleu.corpus_bleu(model.decode(x), [y]).score:.1f}"}
        for name, (x, y) in forms.items()
    ]
    table("multi30k", rows)
    seconds = collections.defaultdict(list)
    for protect in ("off", "on") * 3:
        started = time.perf_counter()
        model.decode(sources, protect=protect)
        seconds[protect].append(time.perf_counter() - started)
    print(f"Protection takes {min(seconds['on']) / min(seconds['off']):.3f} times as long.")


def parse(line: str) -> ElementTree.Element | None:
    try:
        return ElementTree.fromstring(f"<root>{line}</root>")
    except ElementTree.ParseError:
        return None


def structure(element: ElementTree.Element | None) -> object:
    return element is not None and (element.tag, [structure(child) for child in element])


def markup(folder: Path) -> None:
    records = list(map(json.loads, real_tasks.lines("markup-salesforce/en-de.tagged.jsonl")))
    sources, targets = ([record[side] for record in records] for side in ("source", "target"))
    rows = []
    for protect in ("off", "on"):
        found = decode(t5(folder), sources, folder, decode_hparams=f"protect={protect}")
        outputs = [output["text"] for output in found]
        trees = [(parse(x), parse(y)) for x, y in zip(outputs, targets, strict=True)]
        plain = [[re.sub("<[^<>]*>", "", x) for x in side] for side in (outputs, targets)]
        scores = {
            "Well-formed": 100 * statistics.mean(x is not None for x, _ in trees),
            "The reference's tags": 100
            * statistics.mean(structure(x) == structure(y) for x, y in trees),
            "BLEU without tags": sacrebleu.corpus_bleu(plain[0], plain[1:]).score,
        }
        rows.append({"protect": protect} | {name: f"{x:.1f}" for name, x in scores.items()})
    table("markup-salesforce", rows)


def terms(folder: Path) -> None:
    records = list(map(json.loads, real_tasks.lines("terminology-en-de/iate-414.jsonl")))
    sources, targets = ([record[side] for record in records] for side in ("source", "target"))
    entries = sorted({"\t".join(pair) for record in records for pair in record["terms"]})
    glossary, rows = data.write(folder / "terms.tsv", ["source\ttarget", *entries]), []
    for flags in ({}, {"glossary": glossary}):
        outputs = [output["text"] for output in decode(t5(folder), sources, folder, **flags)]
        used = [term in x for x, y in zip(outputs, records, strict=True) for _, term in y["terms"]]
        scores = {
            "Terms used": 100 * statistics.mean(used),
            "BLEU": sacrebleu.corpus_bleu(outputs, [targets]).score,
        }
        rows.append(
            {"Glossary": "yes" if flags else "no"} | {k: f"{x:.1f}" for k, x in scores.items()}
        )
    table("iate-414", rows)


def confidence(folder: Path) -> None:
    """Of the models that `real_tasks.py g2p --folder` has left in the same folder."""
    task, by_set = real_tasks.TASKS["g2p"], {}
    for name in task.published:
        pairs = task.read(name, "test")
        model = max(folder.glob(f"g2p-{name}-seed=*/model"))
        found = decode(model, [x for x, _ in pairs], folder)
        by_set[name] = [
            (x["confidence"], x["text"] == y) for x, (_, y) in zip(found, pairs, strict=True)
        ]
    scores = {name: _calibration(*np.array(results).T) for name, results in by_set.items()}
    scores["Mean"] = np.mean(list(scores.values()), axis=0)
    rows = [
        {"": k, "AUC": f"{x[0]:.2f}", "Calibration error": f"{x[1]:.3f}"} for k, x in scores.items()
    ]
    table("confidence", rows)


def _calibration(confidences: np.ndarray, are_right: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the expected calibration error over bins of equal width."""
    margins = confidences[are_right == 1, None] - confidences[are_right == 0]
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    errors = np.bincount(bins, confidences - are_right)
    return (1 + np.sign(margins).mean()) / 2, np.abs(errors).sum() / len(confidences)


def main() -> None:
    tasks = {task.__name__: task for task in (l10n, django, noise, markup, terms, confidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--folder", type=Path, help="Where to keep the models and outputs.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.tasks:
            tasks[name](given.folder or Path(folder))


if __name__ == "__main__":
    main()
