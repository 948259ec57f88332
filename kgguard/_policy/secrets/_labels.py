"""Credentials with no format of their own, known by their label: `password=…`, "the key is …"."""

import re

from kgguard._policy.secrets._base import IN_PROSE, POSSIBLE_CREDENTIAL, Findings, Lazy, holds_any
from kgguard._policy.secrets._judge import Label, Tie, Verdict, judge
from kgguard._policy.secrets._label_words import LABEL, label_of, labels_in
from kgguard._policy.secrets._unicode import fold

_ASSIGNMENT = "credential_assignment"
_FLOOD = "too_many_labels"

# Chinese, Japanese and Korean put no space after a value.
_BARE = r"[^\s\"'`\u3000-\u9fff\uac00-\ud7af]"
_VALUE = (
    r"(?:(?P<quote>[\"'`])(?P<quoted>[^\n]{1,200}?)(?P=quote)"
    rf"|[\"'`]?(?P<bare>{_BARE}{{1,200}}))"
)
_ASSIGNED = Lazy(
    rf"[\"'`\]*]{{0,3}}(?P<before>[ \t]{{0,40}})"
    rf"(?P<sign>:=|=>|={{1,3}}|:|>(?=[^<\s]{{1,200}}</))"
    rf"(?:\*\*(?= ))?(?P<after>[ \t]{{0,40}}){_VALUE}"
)
_STATED = Lazy(
    r"(?:(?: \([^)\n]{1,40}\)|, [^,.\n]{1,60}(?=, ))?"
    r"(?: (?:for|of|on|to|at|in|that|which|we|they|you|the|(?-i:[A-Z][a-z]+)"
    r"|used|shared|issued|needed|given"
    r"|fur|von|des|der|pour|du|de|del|para|da|do|voor|van|per"
    rf"|{fold('для|от')})(?: [^\s]{{0,39}}[^\s.!?;]){{1,12}}?)?"
    r"(?:,? (?:(?:(?:is|was|has been|were|got) )?(?:(?:now|last|just|then|[a-z]{3,12}ly) )?"
    r"(?:set|reset|changed|updated|rotated) (?:to|from)"
    r"|is|was|are|has been|remains|reads|equals|becomes|will be"
    r"|ist|lautet|war|est|es|era|e|ar|er|jest"
    r"|[-–—=→]|->)(?: (?:now|still|both|all|also|just|always|jetzt"
    r"|(?-i:[a-z]{3,12}ly|[A-Z]{3,12}LY)))?:? |: "
    r"| ?(?:は|是|为|為|는|은) ?)"
    rf"|(?P<beside>(?: to|,) |[ \t]{{1,40}}\(?|:?\r?\n[ \t]{{0,40}})){_VALUE}",
    re.IGNORECASE,
)
_AFTER_USER = Lazy(rf" (?:/|and) {_VALUE}")
_NAMED_AFTER = Lazy(
    rf"(?<!\S)[\"'`]?({_BARE}{{6,100}})[\"'`]? (?:is|as) (?:the|its|our|my|their|a)"
    r"(?: [\w'-]{1,20}){0,2} $"
)
_UNIT = Lazy(r" ?(?:bits?|bytes?|char|digits?|days?|hours?|minutes?|seconds?|tokens?|times)")
_NEXT_FIELD = Lazy(r"[&;,][\w.-]+[=:].*|</.*")

_LOOK_AROUND = 120
# Judging a label takes up to 0.1 ms. A text with more is refused, since the rest go unread.
_MOST_LABELS = 25_000


def find(text: str, lowered: str, found: Findings) -> None:
    for count, word in enumerate(labels_in(text, lowered)):
        if count == _MOST_LABELS:
            found.secrets.add(_FLOOD)
        if not found.secrets.isdisjoint((_ASSIGNMENT, IN_PROSE, _FLOOD)):
            return
        before = text[max(0, word.start() - _LOOK_AROUND) : word.start()]
        label = label_of(word, before)
        if label is None:
            continue
        if match := _ASSIGNED.re.match(text, word.end()):
            tie = _tie_of_assignment(match, before)
            _record(judge(label, tie, _value(match)), _ASSIGNMENT, found)
            continue
        if match := _STATED.re.match(text, word.end()):
            tie = _tie_of_statement(match, before)
            _record(judge(label, tie, _value(match)), IN_PROSE, found)
            if label is Label.LOGIN and (second := _AFTER_USER.re.match(text, match.end())):
                _record(judge(label, tie, _value(second)), IN_PROSE, found)
        if _is_named_after(label, before):
            found.secrets.add(IN_PROSE)


def find_in_pair(name: str, value: str, found: Findings) -> None:
    """Judge a key and its value from structured data."""
    for word in LABEL.re.finditer(name):
        if word.end() == len(name) and (label := label_of(word, name[: word.start()])):
            _record(judge(label, Tie.ASSIGNED, value.strip()[:200]), _ASSIGNMENT, found)


def _tie_of_assignment(match: re.Match[str], before: str) -> Tie:
    if match["quoted"] or match["sign"] not in (":", "=="):
        return Tie.ASSIGNED
    # A colon is also punctuation, unless the pair is alone on its line.
    alone = " " not in before.rpartition("\n")[2].lstrip(" \t-")
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\n", "\r")
    return Tie.ASSIGNED if alone and ends_line and match[0][-1] not in ".:" else Tie.STATED


def _tie_of_statement(match: re.Match[str], before: str) -> Tie:
    is_option = before.rpartition(" ")[2].startswith("--")
    if match["beside"] is not None and not is_option:
        # Backticks mark code, as in "pass `strict=True`", more often than they quote a value.
        return Tie.STATED if match["quote"] in ("'", '"') else Tie.BESIDE
    return Tie.ASSIGNED if match["quoted"] else Tie.STATED


def _value(match: re.Match[str]) -> str:
    """The value without the punctuation of the text around it, or "" if it is a measure."""
    if match["quoted"]:
        return match["quoted"]
    value = _NEXT_FIELD.re.sub("", match["bare"])
    if "..." not in value:
        value = value.rstrip(".,;:)}]?")
    if value[:-1].isalpha() and value.islower():
        value = value.removesuffix("!")
    return "" if value.isdigit() and _UNIT.re.match(match.string, match.end()) else value


def _record(verdict: Verdict, code: str, found: Findings) -> None:
    if verdict is Verdict.SECRET:
        found.secrets.add(code)
    elif verdict is Verdict.DOUBTFUL:
        found.flags.add(POSSIBLE_CREDENTIAL)


def _is_named_after(label: Label, before: str) -> bool:
    """Whether the text reads "X is the password" or "use X as the token"."""
    if label in (Label.LOGIN, Label.KEY) or not holds_any(before, (" is ", " as ")):
        return False
    match = _NAMED_AFTER.re.search(before)
    if not match or (label is Label.PASSWORD and "-" in match[1] and not match[1][-1].isdigit()):
        return False
    return judge(label, Tie.BESIDE, match[1]) is Verdict.SECRET
