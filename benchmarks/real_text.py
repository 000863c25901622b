"""What comes through whole: tags and terms with t5-small, and the confidence of words.

The data sets are not downloaded: `docs/real-text.md` says where each is from, and how to lay them
out under `T2T_LITE_REFERENCE_DIR`.
"""

import argparse
import json
import re
import statistics
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import data
import numpy as np
import real_tasks
import sacrebleu
from commands import t2t
from contest import table

from t2t_lite.data_generators.sources.lines import read_lines

CALIBRATION_BINS = 10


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
    tasks = {task.__name__: task for task in (markup, terms, confidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--folder", type=Path, help="Where to keep the models and outputs.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.tasks:
            tasks[name](given.folder or Path(folder))


if __name__ == "__main__":
    main()
