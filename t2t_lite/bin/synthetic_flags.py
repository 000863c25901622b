"""The flags of `t2t-datagen` with which a model writes one side of the training pairs."""

import itertools

import t2t_lite
from t2t_lite.bin import model_flags
from t2t_lite.bin.command import Command
from t2t_lite.data_generators.sources.pairs import Joined, PairSource, parts_of
from t2t_lite.errors import UserError
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.inference.synthetic import synthesize
from t2t_lite.store import remote

MODELS = ["targets_from", "inputs_from"]
_DECODING = ["decode_hparams", "engine", "quantization", "shortlist", "precision", "ensemble_with"]


def define(command: Command) -> None:
    command.text("targets_from", "A teacher model, which decodes the inputs that have no targets.")
    command.text("inputs_from", "A backward model, which decodes the targets that have no inputs.")
    command.text("decode_hparams", "Decoding settings of either, as in beam_size=1.", "")
    model_flags.define_computing(command)


def written_side(command: Command) -> str | None:
    """`targets` or `inputs`, if a model is to write that side."""
    given = command.given(*MODELS)
    if len(given) > 1:
        raise UserError("A model writes one side. Drop --targets_from or --inputs_from.")
    if not given:
        command.refuse(_DECODING, "without --targets_from or --inputs_from")
    return given[0].removesuffix("_from") if given else None


def complete(command: Command, side: str, corpora: list[PairSource]) -> list[PairSource]:
    """Writes the side that some corpora lack. If none lacks it, each gains a decoded copy."""
    flags, numbers = command.flags, itertools.count(1)
    settings = DecodeSettings.parse(flags.decode_hparams)
    t2t_lite.configure(batched=True)
    model = t2t_lite.load(flags[f"{side}_from"].value, **model_flags.computing(flags))
    with remote.for_writing(flags.data_dir, "t2t-datagen") as folder:

        def decoded(corpus: PairSource) -> PairSource:
            paths = (folder / f"{side}_from.{number}.jsonl" for number in numbers)
            files = zip(parts_of(corpus), paths, strict=False)
            parts = [synthesize(model, part, side, path, settings) for part, path in files]
            return Joined(parts) if len(parts) > 1 else parts[0]

        if all(corpus.has_inputs for corpus in corpora):
            return [Joined([corpus, decoded(corpus)]) for corpus in corpora]
        return [corpus if corpus.has_inputs else decoded(corpus) for corpus in corpora]
