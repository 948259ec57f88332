"""Just enough English grammar for rule-based detectors: word classes, stems, the main verb.

Stems are stored in the fingerprints of rejections, so a change to `stem` or to the closed
word classes needs a new `FINGERPRINT_VERSION`.
"""

from collections.abc import Sequence
from functools import lru_cache


def word_set(words: str) -> frozenset[str]:
    """The words of a list that is written with spaces."""
    return frozenset(words.split())


ARTICLES = word_set("a an the")
DETERMINERS = ARTICLES | word_set(
    "this these those each every all any some no our your their its his her my both either"
)
PRONOUNS = word_set("i we you he she it they us them him me there")
CONJUNCTIONS = word_set("and or but nor")
SUBORDINATORS = word_set(
    "that which who whom whose when whenever where while if unless because although though "
    "whether so whereas what how why"
)
PREPOSITIONS = word_set(
    "about above across after against along among around as at before behind below beside "
    "between beyond by despite during except for from in inside into near of off on onto out "
    "outside over per since than through throughout to toward towards under until up upon via "
    "with within without"
)
BE = word_set("am is are was were be been being")
MODALS = word_set("can cannot could may might must shall should will would")
AUXILIARIES = BE | MODALS | word_set("has have had do does did")
FUNCTION_WORDS = DETERMINERS | PRONOUNS | CONJUNCTIONS | SUBORDINATORS | PREPOSITIONS | AUXILIARIES
_ADVERBS = word_set("not never also now still always often only just already then ever longer")
_LY_OTHERS = word_set("apply supply reply rely family assembly anomaly italy july emily ally")

# The calendar module's names follow the process's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_IRREGULAR = {
    form: forms.split("/")[0]
    for forms in word_set(
        "become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought "
        "catch/caught choose/chose/chosen come/came draw/drew/drawn drive/drove/driven "
        "fall/fell/fallen feed/fed find/found fly/flew/flown forbid/forbade/forbidden "
        "freeze/froze/frozen get/got/gotten give/gave/given go/goes/went/gone grow/grew/grown "
        "hide/hid/hidden hold/held keep/kept know/knew/known lead/led leave/left lose/lost "
        "make/made mean/meant meet/met oversee/oversaw/overseen pay/paid rise/rose/risen run/ran "
        "say/said see/saw/seen sell/sold send/sent show/shown sing/sang/sung sit/sat "
        "speak/spoke/spoken spend/spent stand/stood steal/stole/stolen take/took/taken "
        "teach/taught tell/told think/thought throw/threw/thrown wear/wore/worn win/won "
        "write/wrote/written"
    )
    for form in forms.split("/")[1:]
}


@lru_cache(maxsize=1 << 15)
def stem(word: str) -> str:
    """Strip inflection from a lower-case word, so that store, stores and stored agree."""
    word = _IRREGULAR.get(word, word)
    if len(word) > 4 and word.endswith(("ies", "ied")):
        word = word[:-3] + "y"
    elif len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for suffix in ("ing", "ed"):
        root = word.removesuffix(suffix)
        if root != word and len(root) > 1 and set(root) & set("aeiouy") and word[-3:] != "eed":
            word = root
            break
    if len(word) > 2 and word[-1] == "e":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2] and word[-1].isalpha():
        word = word[:-1]
    return word


_VERBS = frozenset(
    map(
        stem,
        {*_IRREGULAR.values()}
        | word_set(
            "accept acquire add allow apply approve arrive belong carry close connect consist "
            "consume contain convert create define delete deliver depend deploy describe emit "
            "employ enable encrypt enforce exceed exist expect expire expose fail fetch follow "
            "generate handle happen include inherit invoke join listen live maintain manage "
            "migrate move need occur open operate own perform prefer prevent produce protect "
            "provide publish raise reach read receive reject rely remain remove renew replace "
            "replicate represent require reside retain return rotate serve specify stay stop "
            "talk use validate verify want"
        ),
    )
)
_VERBS_OR_NOUNS = frozenset(
    map(
        stem,
        word_set(
            "access audit back block cache call cause change charge check control cost cover "
            "end export head host import index last launch lead leak like limit load log mirror "
            "monitor offer process pull push query record release report review route scan set "
            "ship sign start store supply support sync test track trigger update work"
        ),
    )
)


def is_adverb(word: str) -> bool:
    """A guess, from a short list and the ending -ly."""
    return word in _ADVERBS or (len(word) > 4 and word.endswith("ly") and word not in _LY_OTHERS)


def is_past(word: str) -> bool:
    """Whether a lower-case word has the form of a past tense or past participle."""
    return word in _IRREGULAR or (len(word) > 3 and word.endswith("ed") and word[-3:] != "eed")


def is_verb(word: str) -> bool:
    """Whether a lower-case word is a form of a common verb."""
    return stem(word) in _VERBS or stem(word) in _VERBS_OR_NOUNS


def _verb_evidence(before: str, word: str, after: str) -> float:
    if word in AUXILIARIES or word.endswith(("n't", "n’t")):
        return 0 if before == "to" else 5
    if word in FUNCTION_WORDS or not (word.isalpha() and word.islower()) or is_adverb(word):
        return 0
    if before in DETERMINERS - {"this"} or before in PREPOSITIONS or word.endswith("ing"):
        return 0
    plural_subject = before in PRONOUNS or before.endswith("s") or before in ("staff", "people")
    inflected = is_past(word) or (word.endswith("s") and not word.endswith(("ss", "us", "is")))
    known = 3 if stem(word) in _VERBS else 2 if is_verb(word) else 0
    if inflected or (known and (plural_subject or is_adverb(before))):
        evidence = 1.5 + known
    else:
        evidence = known / 2 + (0.5 if plural_subject else 0)
    if after in AUXILIARIES or after == "of":
        return evidence / 4
    return evidence + (1.5 if after in DETERMINERS else 0)


def main_verb(words: Sequence[str]) -> int | None:
    """The index of the likeliest first finite verb. Capitals are read as marking names."""
    best, most = None, 0.0
    lowered = [word.lower() for word in words[:40]] + [""]
    for index in range(1, len(lowered) - 1):
        word = lowered[index] if words[index].isupper() else words[index]
        if word != words[index] and word not in AUXILIARIES:
            continue
        evidence = _verb_evidence(lowered[index - 1], word, lowered[index + 1])
        if lowered[index - 1] in SUBORDINATORS:
            evidence /= 3
        # A subject is seldom long, and a later verb is often in a subordinate clause.
        evidence *= 0.9**index
        if evidence > most:
            best, most = index, evidence
    return best
