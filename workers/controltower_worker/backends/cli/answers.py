"""Finds a role's typed result in what an agent CLI answered."""

import json
from dataclasses import dataclass

from pydantic import ValidationError

from controltower.protocol.results import Result, parse_result
from controltower.protocol.roles import Role
from controltower_worker.tools.base import faults_of

MOST_FALSE_STARTS = 1000


@dataclass(frozen=True)
class Answer:
    text: str
    structured: object = None  # from a CLI that has its own way to hand in a result


class NoResult(Exception):
    """The message says what is wrong, in words fit for the model."""


def result_in(answer: Answer, role: Role) -> Result:
    value = last_object(answer.text) if answer.structured is None else answer.structured
    if value is None:
        raise NoResult("It holds no JSON object.")
    try:
        return parse_result(role, value)
    except ValidationError as error:
        raise NoResult(faults_of(error)) from None


def last_object(text: str) -> object:
    """Models fence their JSON, spread it over lines, and add a word before or after."""
    decoder = json.JSONDecoder(strict=False)
    found, position, false_starts = None, 0, 0
    while (start := text.find("{", position)) >= 0 and false_starts < MOST_FALSE_STARTS:
        position = start + 1
        if not text[position : position + 200].lstrip().startswith('"'):
            continue
        try:
            found, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            # A broken result must not be replaced by a draft before it, or by a part of itself.
            found, position = None, max(position, getattr(error, "pos", 0))
            false_starts += 1
    return found
