"""Each built-in that kgguard supplies, against `opa eval` on seeded operands."""

import json
import random
import re

import pytest
from policy.opa_program import compiled, opa_eval
from shared_data import ROOT

from kgguard._policy.builtins import SUPPLIED, call, times
from kgguard._policy.conformance import SORTED_MEMBERS
from kgguard._policy.rego import load

SEED, ROUNDS = 13, 400
ZONES = (
    *("", "UTC", "America/New_York", "Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe"),
    *("America/Sao_Paulo", "Etc/GMT+5", "Europe/Berln", "europe/berlin", "../UTC", "America"),
)
# Changes of the clocks in New York and Berlin, a leap day, and the ends of a month and a year.
EDGES = (1772953200, 1793512800, 1774746000, 1792890000, 1709164800, 1769817600, 1798761600)
LAYOUTS = (
    *times._NAMED,
    *("2006-01-02", "15:04", "2006-01-02 15:04:05.000", "Monday, January 2, 2006 3:04PM"),
    *("06/1/2 03:4:5 pm", "2006 002", "2006 __2 Jan", "20060102T150405Z0700", "_2006 Janet Month"),
    *("2006-01-02 -07", "2006 Z07:00:00", "2006 05,999 -070000", "2006.01.02", "2006 Z07"),
)
WORDS = ("", "a", "aa", "ab", "b", "aab", "finance-eu", "é", "hé😀", '<"\\>', "a\nb\t\x01\u2028")
# With an empty pattern, OPA cuts other text in the middle of its characters.
ASCII = [each for each in WORDS if each.isascii()]
NUMBERS = (0, 1, -1, 7, 65, 233, -42, 10**6, 2**63, 1.5, -0.25, 1e21, 123456.789, 2.5e-7, 1e6 + 0.5)


def word(rng):
    return rng.choice(WORDS)


def value(rng, depth=2):
    kind = rng.randrange(7 if depth else 4)
    if kind < 4:
        return rng.choice([word(rng), word(rng), rng.choice(NUMBERS), None, True][kind:][:2])
    members = [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return members if kind < 6 else {word(rng): each for each in members}


def small(rng, depth=2):
    kind = rng.randrange(3 if depth else 1)
    members = [small(rng, depth - 1) for _ in range(rng.randrange(4) if kind else 0)]
    return [rng.randrange(3), members, {rng.choice("ab"): each for each in members}][kind]


def instant(rng):
    near = rng.choice(EDGES) + rng.choice([-86400, 0]) + rng.randrange(-4, 5) * 1800
    seconds = rng.choice([near, near, rng.randrange(-(10**8), 4 * 10**9)])
    return seconds * 10**9 + rng.choice([0, 0, 500_000_000, rng.randrange(10**9)])


def time(rng):
    odd = rng.choice([[], "noon", 1.5, 2**63, [0, 1], [instant(rng)]])
    return rng.choices([instant(rng), [instant(rng), rng.choice(ZONES)], odd], [2, 7, 1])[0]


def spoilt(rng, text):
    place = rng.randrange(len(text) + 1)
    edited = text[:place] + rng.choice(["", *"0369 Z.-:x"]) + text[place + rng.randrange(2) :]
    return rng.choice([text, edited])


def written(rng, layout):
    moment = [instant(rng), rng.choice(ZONES[:8]), layout]
    return spoilt(rng, json.loads(call("time.format", [json.dumps(moment)])))


def template(rng):
    flags = "".join(rng.sample("+- 0", rng.choice([0, 0, 1, 2])))
    size = rng.choice(["", "", "3", "12"]) + rng.choice(["", "", ".0", ".2", ".9"])
    index = rng.choice(["", "", "", "", "[1]", "[2]"])
    return (
        f"{rng.choice(['', 'a ', '%%'])}%{flags}{size}{index}{rng.choice('vvvsssddqtfegGEcUoOT')}"
    )


def formatting(rng):
    count = rng.randrange(1, 4)
    if rng.random() < 0.1:
        return [rng.choice(["%x|%X", "% x %4b", "%08x%", "%.2x %z"]), [word(rng), 233]]
    operands = [value(rng) for _ in range(count + rng.choice([0, 0, 0, 0, -1, 1]))]
    return ["".join(template(rng) for _ in range(count)), operands]


def duration(rng):
    sizes, units = (
        ("1", "90", "1.5", ".25", "0", "3000000"),
        ["ns", "us", "µs", "ms", "s", "m", "h", "d", "w", "y"],
    )
    parts = [rng.choice(sizes) + rng.choice(units) for _ in range(rng.randrange(1, 3))]
    return spoilt(rng, rng.choice(["", "", "-", "+"]) + "".join(parts))


def version(rng):
    tail = rng.choice(["", "", "-rc.1", "-rc.10", "-rc", "-2", "-a.b", "+7", "-rc.2+x"])
    text = rng.choice(["", "", "v"]) + rng.choice(["1.2.0", "1.10.0", "1.2.0", "0.0.1"]) + tail
    return rng.choice([text, text, spoilt(rng, text)])


def base64(rng):
    return spoilt(rng, rng.choice(["YQ==", "YQ", "YWI=", "YWJj", "YQ==\n", "YT8/", "YT8_", ""]))


def words(rng):
    return rng.choice([word(rng), [word(rng) for _ in range(rng.randrange(3))], [1]])


def each_of(*makers):
    return lambda rng: [make(rng) for make in makers]


def step(rng):
    return rng.randrange(-14, 40)


# An expression over the operands `x`, and how they are made.
EXPRESSIONS = {
    "sprintf(x[0], x[1])": formatting,
    'sprintf("%v %s", [set_of(x[0]), {k: 1 | some k in x[0]}])': lambda r: [[value(r), value(r)]],
    'sprintf("%v %v %d", [x[0] / 8, x[0] * 1.5, x[0] * 1e9])': each_of(step),
    '$"{x[0]} and {x[1]}{x[2]} {set_of(x)}"': each_of(value, value),
    "time.clock(x[0])": each_of(time),
    "time.date(x[0])": each_of(time),
    "time.weekday(x[0])": each_of(time),
    "time.weekday(x[0] * 1e9)": lambda rng: [rng.choice(EDGES)],
    "time.diff(x[0], x[1])": each_of(time, time),
    "time.add_date(x[0], x[1], x[2], x[3])": each_of(time, step, step, step),
    "time.add_date(x[0], 0, 0, 1)": each_of(time),
    "time.format(x)": lambda rng: [instant(rng), rng.choice(ZONES), rng.choice(["", *LAYOUTS])],
    "time.parse_ns(x[0], x[1])": lambda rng: [form := rng.choice(LAYOUTS), written(rng, form)],
    "time.parse_rfc3339_ns(x[0])": lambda rng: [written(rng, "RFC3339Nano")],
    "time.parse_duration_ns(x[0])": each_of(duration),
    "semver.compare(x[0], x[1])": each_of(version, version),
    "semver.is_valid(x[0])": each_of(version),
    "object.subset(x[0], x[1])": each_of(small, small),
    "object.subset(x[0], set_of(x[1]))": each_of(small, small),
    "object.subset(set_of(x[0]), set_of(x[1]))": each_of(small, small),
    "numbers.range_step(x[0], x[1], x[2])": each_of(step, step, step),
    "strings.any_prefix_match(x[0], x[1])": each_of(words, words),
    "strings.any_suffix_match(x[0], set_of(x[1]))": each_of(words, words),
    "strings.count(x[0], x[1])": each_of(word, word),
    "strings.replace_n({x[0]: x[1], x[2]: x[3]}, x[4])": lambda rng: rng.sample(ASCII, 5),
    "replace(x[0], x[1], x[2])": lambda rng: rng.choices(ASCII, k=3),
    "indexof(x[0], x[1])": each_of(word, word),
    "indexof_n(x[0], x[1])": each_of(word, word),
    "json.marshal([x, set_of(x)])": each_of(value, value),
    "base64.is_valid(x[0])": each_of(base64),
    "count(base64.decode(x[0]))": each_of(base64),
    "count(base64url.decode(x[0]))": each_of(base64),
    "trace(x[0])": each_of(word),
    'concat(",", set_of(x))': lambda rng: rng.sample(WORDS, 6),
    "[key | some key, _ in x[0]]": lambda rng: [dict.fromkeys(rng.sample(WORDS, 6))],
    "[member | some member in set_of(x)]": lambda rng: rng.sample(
        range(10**6), rng.choice([3] * 20 + [SORTED_MEMBERS])
    ),
}
SOURCE = "package kgguard\n\ndecision := 0\n\nset_of(xs) := {x | some x in xs}\n" + "".join(
    f"\nr{n} := [found | some x in input; found := [y | y := {expression}]]\n"
    for n, expression in enumerate(EXPRESSIONS)
)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_it_gives_what_opa_eval_gives(expression, tmp_path):
    rng, rule = random.Random(SEED), f"r{list(EXPRESSIONS).index(expression)}"
    operands = [EXPRESSIONS[expression](rng) for _ in range(ROUNDS)]
    policy = compiled(SOURCE, *(f"kgguard/r{n}" for n in range(len(EXPRESSIONS))))
    theirs = opa_eval(tmp_path, policy.modules, f"data.kgguard.{rule}", operands)
    ours = load(policy.wasm).evaluate(f"kgguard/{rule}", json.dumps(operands), 600)
    assert sum(map(bool, theirs)) > ROUNDS // 10
    differing = [each for each in zip(operands, ours, theirs, strict=True) if each[1] != each[2]]
    assert not differing, "\n".join(map(ascii, differing[:12]))


def test_each_supplied_builtin_is_compared_and_is_in_the_manual():
    named = SUPPLIED.keys() - {"internal.template_string"}
    assert named <= set(re.findall(r"([\w.]+)\(", " ".join(EXPRESSIONS)))
    assert named <= set(re.findall(r"`([\w.]+)`", (ROOT / "docs/policy.md").read_text()))
