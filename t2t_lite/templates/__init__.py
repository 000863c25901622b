"""Jinja2 templates for HTML and SVG. Every value is escaped, so text never becomes markup."""

import functools
import re
from typing import Any

_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@functools.cache
def _environment() -> Any:
    import jinja2  # Most commands render nothing, and need not wait for it.

    return jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **context: object) -> str:
    """Renders a template of this folder. Characters that XML forbids become U+FFFD."""
    return _ILLEGAL_IN_XML.sub("\ufffd", _environment().get_template(template).render(context))
