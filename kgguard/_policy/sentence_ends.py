"""Judges whether a line break, a mark or a full stop ends a sentence, from the words around it."""

import re
from dataclasses import dataclass

from kgguard import _english as english
from kgguard._policy import sentence_words as known

NEWLINES = "\n\r\v\f\x85\u2028\u2029"
NEWLINE = re.compile(f"\r\n|[{NEWLINES}]")

_WRAPPED_LINE = 60
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]")
_SHORTENED = re.compile(r"(?!M[rs]|Dr)[A-Z][a-z]{1,5}\. (?:[A-Z][a-z]{1,5}\.|[a-z\d])")
_LANGUAGES = (("ru", re.compile("[а-я]")), ("el", re.compile("[α-ω]")), ("de", re.compile("[äöß]")))


@dataclass(frozen=True)
class Context:
    """The text on each side of a possible break, and its words."""

    left: str
    right: str
    before: list[str]
    after: list[str]

    @property
    def opens(self) -> bool:
        word = re.split("['’]", self.after[0])[0]
        article = word in ("A", "I") and self.right[1:2] == " "
        return article or (word.istitle() and word.lower() in known.OPENERS)

    @property
    def two_clauses(self) -> bool:
        """Whether there is an English verb on the left, and a subject and verb on the right."""
        verb = english.main_verb(self.after[:5])
        if verb is None or not _has_verb(self.before):
            return False
        subject = {word.lower() for word in self.after[:verb]}
        interrupted = subject & (english.FUNCTION_WORDS - english.DETERMINERS - english.PRONOUNS)
        return not interrupted and _has_verb(self.after[: verb + 1])


def _has_verb(words: list[str]) -> bool:
    return any(
        word in english.AUXILIARIES or english.is_verb(word) or english.is_past(word)
        for word in words[1:]
        if word.islower()
    )


def line_ends_sentence(context: Context) -> bool:
    """Tell one statement on each line from one statement wrapped over lines."""
    lines = NEWLINE.split(context.left)
    last, first = context.before[-1], context.after[0]
    if context.left.rstrip().endswith((",", "-", "(", "、", "，")):
        return False
    if context.opens or lines[-1].startswith("#"):
        return True
    if last in english.FUNCTION_WORDS - english.PRONOUNS:
        return False
    if first in english.PREPOSITIONS | english.CONJUNCTIONS | english.AUXILIARIES:
        return False
    wrapped = len(lines[-1]) >= _WRAPPED_LINE
    if first.islower():
        return not wrapped and (context.two_clauses or context.before[0].islower())
    if first[:1].isupper() and not wrapped:
        return True
    return context.two_clauses or not (wrapped or first[:1].isdigit())


def unspaced_break(context: Context) -> bool:
    """Tell "nightly.They are" from "decimal.Decimal is"."""
    last, first = context.before[-1], context.after[0]
    if not (context.left.endswith(last) and context.right.startswith(first)):
        return False
    if "\u3040" <= last[-1] <= "\ud7a3" and "\u3040" <= first[0] <= "\ud7a3":
        return True
    if len(context.before) < 2 or not re.match(r"[^\W\d]+(?:['’]\w+)? \w", context.right):
        return False
    if context.opens and len(first) > 1:
        dotted_name = last.istitle() and context.before[-2] in english.ARTICLES
        return last.lower() not in known.LEADING and not dotted_name
    if first in known.PRONOUN_OPENERS:
        return first != "it" and context.two_clauses
    plain = last.isalnum() or last[-1].isdigit()
    if not first.istitle() or (len(first) < 3 and first != "No") or not plain or len(last) < 2:
        return False
    if first.lower() in last or last.lower() in known.ABBREVIATIONS | known.LEADING:
        return False
    if not first.isascii() and len(last) > 3:
        return True
    # A dotted name is often the subject of a clause that began a word or two earlier.
    subordinate = english.SUBORDINATORS | english.CONJUNCTIONS | english.ARTICLES
    if context.before[-2] in subordinate or re.search(r"[,;:(] ?\w+$", context.left[-40:]):
        return False
    verb = english.main_verb(context.after[:3])
    if verb is None or (english.is_past(context.after[verb]) and last.islower() and verb > 1):
        return False
    return context.two_clauses and not english.SUBORDINATORS.intersection(context.before[-5:])


def after_closer(found: re.Match[str], context: Context) -> bool:
    """After a quotation, an aside or an ellipsis, the sentence may well go on."""
    if context.opens:
        return True
    if context.after[0].islower():
        return context.two_clauses
    if not found["closers"] and english.main_verb(context.after[:3]) is not None:
        return context.after[0].istitle() and len(context.before) > 2
    plain = found["stop"] == "." and not _is_abbreviation(context.before[-1])
    return (plain and not context.after[0].isdigit()) or context.two_clauses


def after_mark(context: Context) -> bool:
    """A question or exclamation mark may be an operator, or part of a name such as Yahoo!."""
    last, first = context.before[-1], context.after[0]
    if context.opens:
        return True
    if not context.left.endswith(last):
        return first.istitle() and last not in english.FUNCTION_WORDS
    if last.lower() in known.EXCLAIMED or (last.istitle() and first.lower() in known.TRAILING):
        return False
    if first.islower():
        continues = first in english.FUNCTION_WORDS - english.PRONOUNS - english.DETERMINERS
        return context.two_clauses or not (continues or last[0].isupper())
    return True


def _is_abbreviation(word: str) -> bool:
    lower = word.lower()
    if lower in known.LEADING or lower in known.TRAILING or _DOTTED.fullmatch(word):
        return True
    if len(word) == 1:
        return word.isalpha() and word < "\u1100"
    if len(word) > 5 and lower.endswith("str") and word.istitle():
        return True
    # Capitals make an acronym (CA, PP) and not a shortened word.
    return lower in known.ABBREVIATIONS and (not word.isupper() or lower in ("ee", "uu"))


def after_full_stop(context: Context) -> bool:
    last, first = context.before[-1], context.after[0]
    lower = last.lower()
    if not context.left.endswith(last):
        return not first.islower() or context.two_clauses
    if lower in known.LEADING or re.fullmatch(r"\W*(?:\d{1,3}|[^\W\d]|[IVX]+)", context.left):
        return False
    if _is_abbreviation(last):
        return _after_abbreviation(context)
    if context.opens or first in known.PRONOUN_OPENERS:
        return True
    if lower in known.BEFORE_NUMBERS and any(map(str.isdigit, first)):
        return context.two_clauses and last.islower()
    if last.isdigit() and _is_ordinal(context):
        return False
    if context.two_clauses:
        return True
    if last.isdigit() and first.islower() and first not in english.FUNCTION_WORDS:
        return len(context.after) > 1
    if first.islower() or first[0].isdigit():
        # An abbreviation that no list holds is short, and the sentence runs on after it.
        careless = context.before[0].islower() and len(context.before) > 1
        runs_on = first in english.FUNCTION_WORDS - english.DETERMINERS - english.PRONOUNS
        return len(context.after) > 1 and not runs_on and len(last) > (2 if careless else 5)
    if last.istitle() and len(last) < 7 and _SHORTENED.match(context.right):
        # One of a row of shortened words, as in a journal's name.
        return False
    whole = len(last) > 5 or not last.isalpha() or last.isupper() or last in known.BEFORE_NUMBERS
    return whole or _sentencex_breaks(context)


def _after_abbreviation(context: Context) -> bool:
    last, first = context.before[-1], context.after[0]
    if context.opens:
        # In "J. La Rue" the opener is part of a name.
        return not last.isupper() or first not in ("La", "Le", "El", "An", "Der", "Il")
    if first in known.PRONOUN_OPENERS:
        return context.two_clauses and context.before[0].islower()
    if last.lower() in ("etc", "usw") and first.isupper():
        return context.two_clauses
    if not first.istitle() or first.lower() in known.CALENDAR:
        return False
    if last.lower() in ("etc", "usw"):
        return True
    if last.lower() in known.TRAILING and english.ARTICLES.intersection(context.after[1:2]):
        # An order: "5 p.m. Bring the slides".
        return _has_verb(context.before)
    unit = len(context.before) > 1 and context.before[-2].isdigit() and last.islower()
    dated = any(month.startswith(last.lower()) for month in known.CALENDAR) and len(last) > 2
    label = len(last) == 1 and len(context.before) > 2 and context.before[-2].islower()
    closes = last.lower() in known.TRAILING or unit or dated or label
    return closes and context.two_clauses and not english.SUBORDINATORS & {*context.before[-5:]}


def _is_ordinal(context: Context) -> bool:
    first = context.after[0]
    if context.two_clauses:
        return False
    if first.lower() in known.CALENDAR or first.isdigit():
        return True
    if first.islower():
        return not _has_verb(context.before)
    return len(context.before) > 1 and context.before[-2].lower() in known.BEFORE_ORDINALS


def _sentencex_breaks(context: Context) -> bool:
    import sentencex

    language = next((code for code, letter in _LANGUAGES if letter.search(context.left)), "en")
    # Words alone are passed: half a quotation would mislead it, and a surrogate makes it raise.
    left, right = " ".join(context.before[-4:]) + ".", " ".join(context.after[:4])
    return any(
        part.rstrip().endswith(left[-3:])
        for part in sentencex.segment(language, f"{left} {right}")[:-1]
    )
