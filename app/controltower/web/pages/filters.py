"""How values are written on pages."""

import re
from collections import Counter
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from controltower.protocol.base import storable
from controltower.rules.rights import Person, rank_for
from controltower.services.views import TaskView

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LONGEST_MARKDOWN = 50_000  # parsing more would hold up the event loop
_TAGS = {
    *("p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"),
}


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without the image rule, an image becomes a link that loads nothing until it is followed.
    return MarkdownIt("js-default", {"breaks": True}).disable("image")


def markdown(text: str | None) -> Markup:
    import nh3

    if len(text := text or "") > _LONGEST_MARKDOWN:
        return Markup('<div class="prose plain">{}</div>').format(text)
    html = nh3.clean(
        _parser().render(text),
        tags=_TAGS,
        attributes={"a": {"href"}, "ol": {"start"}},
        url_schemes={"http", "https", "mailto"},
        url_relative="deny",
        set_tag_attribute_values={"a": {"target": "_blank"}, "pre": {"tabindex": "0"}},
    )
    return Markup(f'<div class="prose">{html}</div>')


def with_code(text: str) -> Markup:
    """Plain text, except that `this` is set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def money(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def seconds(at: datetime | float) -> int:
    """Since the epoch."""
    return int(at.timestamp() if isinstance(at, datetime) else at)


def open_to(task: TaskView, person: Person) -> list[str]:
    """The actions that both the task's state and the person's role allow."""
    return [action for action in task.actions if person.may(rank_for(action), task.project_id)]


FILTERS = {
    "markdown": markdown,
    "with_code": with_code,
    "money": money,
    "seconds": seconds,
    "thousands": "{:,}".format,
    "storable": storable,
    "tally": Counter,
    "open_to": open_to,
}
