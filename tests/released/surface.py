"""Lists what is public: `python -m tests.released.surface > tests/released/surface.txt`."""

import importlib
import inspect
import pkgutil
import sys

import t2t_lite
from t2t_lite import registry
from t2t_lite.bin.command import Command

# Users are given these, and never make them.
ONLY_RETURNED = {"Agreement", "Attention", "Feature", "Finding", "Model", "ProblemHParams", "Trial"}


def described(name, thing):
    """With the arguments in order; `=` marks one that may be left out."""
    if not (inspect.isfunction(thing) or inspect.isclass(thing) or inspect.ismethod(thing)):
        return name
    if inspect.isclass(thing) and issubclass(thing, BaseException | str):
        return name
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ""
        )
        for each in inspect.signature(thing).parameters.values()
    ]
    return name + str(inspect.Signature(parameters)).replace("''", "")


def members(cls):
    """Its own and those of its private bases, whether they have a value or only a type."""
    for base in cls.__mro__:
        is_private = base.__name__ not in getattr(sys.modules[base.__module__], "__all__", ())
        if base.__module__.startswith("t2t_lite") and (base is cls or is_private):
            names = {*vars(base), *inspect.get_annotations(base)}
            yield from (x for x in names if not x.startswith("_") or x == "__call__")


def names_of(module):
    for name in getattr(module, "__all__", ()):
        thing, full = getattr(module, name), f"{module.__name__}.{name}"
        yield full if name in ONLY_RETURNED else described(full, thing)
        if inspect.isclass(thing):
            yield from (described(f"{full}.{x}", getattr(thing, x, None)) for x in members(thing))
    if isinstance(command := getattr(module, "command", None), Command):
        yield from (f"{command.name} --{flag}" for flag in command.flags)


def registered():
    for kind, table in vars(registry).items():
        if isinstance(table, registry.Registry):
            yield from (f"{kind} {name}" for name in table.names() if table.is_built_in(name))
    sets = filter(registry.HPARAMS_SETS.is_built_in, registry.HPARAMS_SETS.names())
    yield from (f"hparam {name}" for each in sets for name in registry.hparams(each).values())


def routes():
    from t2t_lite.serving.server import create_app
    from tests.support import ROOT

    app = create_app(t2t_lite.load(ROOT / "tests/released/format-1/translation/model"))
    schema, served = app.openapi(), {route.path for route in app.routes}
    yield from (f"{verb.upper()} {x}" for x, verbs in schema["paths"].items() for verb in verbs)
    yield from (
        f"GET {path}" for path in ("/", "/docs", "/openapi.json", "/metrics") if path in served
    )
    for name, body in schema["components"]["schemas"].items():
        if "ValidationError" not in name:  # FastAPI's own.
            yield from (f"JSON {name}.{field}" for field in body.get("properties", ()))


def listing():
    found = pkgutil.walk_packages(t2t_lite.__path__, "t2t_lite.")
    modules = [t2t_lite, *(importlib.import_module(each.name) for each in found)]
    return sorted({*(x for module in modules for x in names_of(module)), *registered(), *routes()})


if __name__ == "__main__":
    print("\n".join(listing()))
