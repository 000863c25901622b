"""Exports beside the models that they come from. MODEL_DIR translates Multi30k into German.

agreement: the outputs of each kind of export for the 1,000 test lines.
folding:   networks with and without their batch norms.
"""

import argparse
import tempfile
from pathlib import Path

import data
import sacrebleu
from commands import t2t, timed
from contest import table

from t2t_lite.data_generators.sources.lines import read_lines


def exported(model: Path, folder: Path, quantization: str) -> Path:
    path = folder / f"{model.name}-{quantization}"
    if not path.exists():
        flags = {"format": "ctranslate2", "quantization": quantization}
        t2t("exporter", output_dir=model, export_dir=path, **flags)
    return path


def agreement(model: Path, folder: Path) -> None:
    inputs, rows = data.multi30k("test_2016_flickr.en"), []
    references = [list(read_lines(data.multi30k("test_2016_flickr.de")))]
    systems = {
        f"CTranslate2, {kind}": exported(model, folder, kind) for kind in ("float32", "int8")
    }
    for beams in (1, 4):
        search, outputs = f"beam_size={beams}", {}
        flags = {"decode_hparams": search, "check_inputs": inputs}
        said = t2t("exporter", output_dir=model, export_dir=folder / "saved", **flags).output
        print(f"SavedModel, {search}: {said.splitlines()[-1]}")
        for name, path in {"The model": model, **systems}.items():
            files = {"decode_from_file": inputs, "decode_to_file": folder / "outputs"}
            files["engine"] = "tensorflow" if path == model else "auto"
            run = t2t("decoder", output_dir=path, decode_hparams=search, **files)
            outputs[name] = list(read_lines(folder / "outputs"))
            same = sum(map(str.__eq__, outputs[name], outputs["The model"]))
            rows.append(
                {
                    "": name,
                    "Beams": str(beams),
                    "Lines the same": f"{same:,}",
                    "BLEU": f"{sacrebleu.corpus_bleu(outputs[name], references).score:.2f}",
                    "Seconds": f"{run.seconds:.1f}",
                    "Peak GB": f"{run.gigabytes:.2f}",
                }
            )
    table("The whole command", rows)


def folding(_: Path, __: Path) -> None:
    table("Folded by unfolded", timed("folding.py").reported()["rows"])


def main() -> None:
    parts = {part.__name__: part for part in (agreement, folding)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.parts:
            parts[name](given.model_dir, Path(folder))


if __name__ == "__main__":
    main()
