"""When two texts are the same level."""

import re
import unicodedata

IDLE_ENDING = "^(-?[0-9]+)[.]0+$|(.)[.]$"
"""Replaced by its two groups, alike in every engine: "12.0" is "12", and "Private." is "Private".

"Plan 2.0" is not "Plan 2".
"""
SIGMAS = ("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}")


def folded_text(text: str, is_exact: bool = False) -> str:
    """The one definition of a level: texts that fold alike. Every engine repeats these steps.

    Outer spaces never count. Unless `is_exact`, nor do the case and an idle ending.
    """
    text = text.strip(" ")
    return text if is_exact else re.sub(IDLE_ENDING, r"\1\2", lower_text(text))


def lower_text(text: str) -> str:
    """Each letter on its own, since only some engines know that a Greek word ends in another sigma."""
    return text.lower().replace(*SIGMAS)


def value_key(value: str) -> str:
    """Of a group or an outcome, which no export has to match: inner spaces and Unicode forms fold too."""
    return folded_text(" ".join(unicodedata.normalize("NFKC", value).casefold().split()))
