"""A fixture that keeps the compiled graphs of `model_dir` from one load to the next."""

import pytest

from t2t_lite.inference import loading

_ENGINES = {}


@pytest.fixture(autouse=True)
def shared_engines(model_dir, monkeypatch):
    """Import it to use it. Compiling a search takes seconds, and the rest of a call far less."""
    make_engine = loading.make_engine

    def cached(members, precision):
        first = members[0]
        if len(members) > 1 or model_dir not in first.origin.parents:
            return make_engine(members, precision)
        key = repr((first.origin, first.settings, first.problem.prefix, precision))
        if key not in _ENGINES:
            _ENGINES[key] = make_engine(members, precision)
        return _ENGINES[key]

    monkeypatch.setattr(loading, "make_engine", cached)
