"""Which language a page speaks."""

import io
import re
from collections.abc import Iterable
from functools import cache
from gettext import GNUTranslations, NullTranslations
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING

from starlette.requests import HTTPConnection

if TYPE_CHECKING:
    from babel.messages import Catalog

LANGUAGES = ("en", "ja")
CATALOGUES = Path(__file__).parent / "locale"
SENTENCES = "sentences.po"
_LONGEST_SENTENCE = 2000  # matching is quadratic
_BLANKS = {"number": r"[\d.,]+", "name": r"\S+", "commit": r"\w+"}


def language_of(connection: HTTPConnection) -> str:
    """Browsers list their languages best first."""
    wanted = (tag.strip()[:2].lower() for tag in connection.headers.get("accept-language", "").split(","))
    return next((tag for tag in wanted if tag in LANGUAGES), "en")


def _catalogue(sources: Iterable[Path]) -> "Catalog":
    from babel.messages.pofile import read_po

    return read_po(io.BytesIO(b"\n\n".join(source.read_bytes() for source in sources)))


@cache
def translations(language: str) -> NullTranslations:
    if language == "en":
        return NullTranslations()
    from babel.messages.mofile import write_mo

    sources = sorted(path for path in (CATALOGUES / language).glob("*.po") if path.name != SENTENCES)
    compiled = io.BytesIO()
    write_mo(compiled, _catalogue(sources))
    compiled.seek(0)
    return GNUTranslations(compiled)


@cache
def _sentences(language: str) -> list[tuple[re.Pattern[str], str]]:
    def pattern(english: str) -> re.Pattern[str]:
        parts = Formatter().parse(english)
        return re.compile(
            "".join(
                re.escape(text) + (f"(?P<{blank}>{_BLANKS.get(blank, '.+?')})" if blank else "")
                for text, blank, _, _ in parts
            )
        )

    known = _catalogue([CATALOGUES / language / SENTENCES])
    return [(pattern(str(each.id)), str(each.string)) for each in known if each.id]


def translated(language: str, text: str) -> str:
    """If its first line is one of the server's own sentences. Any other text is kept."""
    line, newline, rest = text.partition("\n")
    if language == "en" or len(line) > _LONGEST_SENTENCE:
        return text
    for english, own in _sentences(language):
        if found := english.fullmatch(line):
            blanks = found.groupdict()
            blanks["sentence"] = translated(language, blanks["sentence"]) if "sentence" in blanks else ""
            return own.format_map(blanks) + newline + rest
    return text
