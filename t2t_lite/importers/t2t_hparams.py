"""Converts a T2T model's hparams."""

import json
import logging
from pathlib import Path

from t2t_lite import registry, t2t_settings
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.importers.pretrained import Options

_DEFAULT_SET = "transformer_base"
# These affect only training, so an unsupported value does not keep a model from decoding.
_TRAINING_ONLY = ("learning_rate", "optimizer", "initializer")

_log = logging.getLogger(__name__)


def read(folder: Path, options: Options) -> tuple[str, HParams]:
    """Returns the set's name, and `hparams.json` or else the set, with `--hparams` applied."""
    path = folder / "hparams.json"
    if not path.is_file():
        if not options.hparams_set:
            raise UserError(
                f"{folder} has no hparams.json, and a checkpoint does not tell num_heads and the "
                "like. Give the --hparams_set and --hparams that it was trained with."
            )
        return options.hparams_set, registry.hparams(options.hparams_set).parse(options.hparams)
    hparams = registry.hparams(_DEFAULT_SET)
    for name, value in _read_json(path).items():
        try:
            _set(hparams, name, value)
        except UserError as error:
            rule = t2t_settings.HPARAMS.get(name)
            if rule.shapes_the_model if rule else not name.startswith(_TRAINING_ONLY):
                raise UserError(f"{path}: {error}") from None
            _log.warning("Further training will ignore %s=%s of %s.", name, value, path)
    if options.hparams_set:
        _log.info("%s is used in place of --hparams_set=%s.", path, options.hparams_set)
    return options.hparams_set or _DEFAULT_SET, hparams.parse(options.hparams)


def _read_json(path: Path) -> dict:
    try:
        return dict(json.loads("\n".join(read_lines(path))))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(
            f"{path} is damaged ({error}). Restore it, or remove it and give --hparams_set."
        ) from None


def _set(hparams: HParams, name: str, value: object) -> None:
    """Sets one stored hparam. Unknown names are the run's paths and counts, or the user's own."""
    if name in hparams:
        if value is not None or name == "pos":  # None switched a thing off, as our 0 does.
            hparams.set_hparam(name, str(value).lower() if name == "optimizer" else value)
    elif (rule := t2t_settings.HPARAMS.get(name)) and not rule.allows(value):
        rule.answer(name, value)
