"""Lists what is public: `python -m tests.released.surface > tests/released/surface.txt`."""

import importlib
import inspect
import pkgutil

import t2t_lite
from t2t_lite import registry
from t2t_lite.bin.command import Command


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


def names_of(module):
    for name in getattr(module, "__all__", ()):
        thing, full = getattr(module, name), f"{module.__name__}.{name}"
        yield described(full, thing)
        if inspect.isclass(thing) and thing.__module__ == module.__name__:
            own = [x for x in vars(thing) if not x.startswith("_")]
            yield from (described(f"{full}.{x}", getattr(thing, x, None)) for x in own)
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
    schema = app.openapi()
    yield from (f"{verb.upper()} {x}" for x, verbs in schema["paths"].items() for verb in verbs)
    for route in app.routes:
        yield from (
            f"{verb} {route.path}" for verb in getattr(route, "methods", {"HEAD"}) - {"HEAD"}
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
