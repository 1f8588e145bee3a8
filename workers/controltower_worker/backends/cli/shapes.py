"""Reads JSON whose shape another program decides, and may change."""

from controltower_worker.tools.base import Json


def inner(value: object, *keys: str) -> Json:
    """The object at those keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def count(value: Json, *names: str) -> int:
    """The first of those fields that holds a count."""
    return next((found for name in names if isinstance(found := value.get(name), int) and found >= 0), 0)


def text_of(content: object) -> str:
    """A string, or the text in a list of content blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(str(block["text"]) for block in objects(content) if block.get("text"))
