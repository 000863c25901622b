"""The OpenAPI description as a page to read."""

from collections.abc import Iterator
from typing import Any

from t2t_lite.inference import markup
from t2t_lite.inference.markup import Element, element

__all__: list[str] = []


def of(description: dict[str, Any]) -> str:
    title = f"{description['info']['title']} {description['info']['version']}"
    link = element("a", "openapi.json", href="openapi.json")
    parts = [element("h1", title), element("p", "For programs, all of this is in ", link, ".")]
    for path, methods in description["paths"].items():
        for method, route in methods.items():
            parts.append(element("section", *_route(f"{method.upper()} {path}", route)))
    parts.append(element("h2", "Objects"))
    for name, schema in description["components"]["schemas"].items():
        required = schema.get("required", [])
        rows = [
            [
                field,
                element("code", *_type(x)),
                "yes" * (field in required),
                x.get("description", ""),
            ]
            for field, x in schema["properties"].items()
        ]
        table = markup.table(["Field", "Type", "Required", ""], rows)
        about = element("p", schema.get("description", ""))
        parts.append(element("section", element("h3", name), about, table, id=name))
    return markup.page(title, *parts)


def _route(title: str, route: dict[str, Any]) -> Iterator[Element]:
    yield element("h3", element("code", title))
    yield element("p", route.get("description", ""))
    bodies = {"Request": route.get("requestBody", {}), **route["responses"]}
    rows = [
        [name, element("code", *_type(schema)), body.get("description", "")]
        for name, body in bodies.items()
        if (schema := body.get("content", {}).get("application/json", {}).get("schema"))
    ]
    yield markup.table([], rows)


def _type(schema: dict[str, Any]) -> list[Element | str]:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return [element("a", name, href=f"#{name}")]
    if "anyOf" in schema:
        return [part for each in schema["anyOf"] for part in (" or ", *_type(each))][1:]
    if schema.get("type") == "array":
        return ["[", *_type(schema.get("items") or schema["prefixItems"][0]), "]"]
    return [schema.get("type", "any")]
