"""How tool calls stand in a job's log, whichever backend made them."""

from controltower.protocol.base import storable
from controltower.protocol.events import Event, EventType
from controltower_worker.tools.base import Json
from controltower_worker.tools.text import clipped, shortened

HEADLINE_KEYS = ("kind", "action", "command", "pattern", "query", "glob", "file_path", "path", "ref", "name")


def headline(name: str, arguments: Json) -> str:
    details = [str(arguments[key]) for key in HEADLINE_KEYS if arguments.get(key)]
    return " ".join([name[:1].upper() + name[1:].replace("_", " "), *details])


def call_event(call_id: str, name: str, arguments: Json, line: str) -> Event:
    brief = {k: storable(shortened(v, 2000)) if isinstance(v, str) else v for k, v in arguments.items()}
    data = {"id": call_id, "name": name, "input": brief}
    return Event(type=EventType.TOOL, text=clipped(line.partition("\n")[0], 200), data=data)


def result_event(call_id: str, text: str, is_error: bool) -> Event:
    data = {"id": call_id, "is_error": is_error}
    return Event(type=EventType.TOOL_RESULT, text=shortened(text, 4000), data=data)


def todos_event(items: list[Json]) -> Event:
    done = sum(item["status"] == "done" for item in items)
    return Event(type=EventType.TODOS, text=f"{done} of {len(items)} done", data={"items": items})
