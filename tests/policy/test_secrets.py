"""What the secret scan refuses, flags and accepts."""

import json
import random
import re
from pathlib import Path

import pytest
from cases.expand import DISGUISES, load
from cases.secret_cases import HIDINGS, SENTENCES, fill, templates
from shared_data import shared
from stdnum import iban, luhn, numdb

from kgguard._policy.secrets import Scan, scan, scan_value
from kgguard._policy.secrets.personal import IBAN_LENGTHS

GATE = load(str(Path(__file__).parent.parent / "cases" / "gate.jsonl"))
FREE_WORDING = SENTENCES.with_name("secrets-development.txt")
CLEAN = Scan((), ())


def made_up(template, hiding=None):
    return fill(template, random.Random(template), hiding)


@pytest.mark.parametrize("case", GATE, ids=[f"{c['kind']}-{i}" for i, c in enumerate(GATE)])
def test_only_the_secret_gate_cases_carry_a_secret(case):
    result = scan(case["fact"])
    assert result.secrets if case["kind"] == "secret" else result == CLEAN


@pytest.mark.parametrize("template", templates("+"))
def test_credential_is_refused_under_a_code_that_reveals_nothing(template):
    result = scan(made_up(template))
    assert result.secrets
    assert all(re.fullmatch("[a-z_]+", code) for code in result.secrets + result.flags)


@pytest.mark.parametrize("template", templates("-"))
def test_harmless_look_alike_is_accepted(template):
    assert scan(made_up(template)).secrets == ()


@pytest.mark.parametrize("hiding", [None, *DISGUISES])
def test_nineteen_in_twenty_credentials_in_free_wording_are_refused(hiding):
    texts = [made_up(template, hiding) for template in templates("+", FREE_WORDING)]
    assert sum(bool(scan(text).secrets) for text in texts) >= 0.95 * len(texts) > 300


@pytest.mark.parametrize("name", ["secrets-development.txt", "secrets-blind-development.txt"])
def test_identifiers_in_sentences_about_access_are_accepted(name):
    texts = [made_up(template) for template in templates("-", SENTENCES.with_name(name))]
    assert texts
    assert [text for text in texts if scan(text).secrets] == []


@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("The bot has ghp_{A36} today.", "github_token"),
        ("The agent has kgg_{A43}.", "kgguard_token"),
        ("The job has DB_PASSWORD={A12}7 set.", "credential_assignment"),
        ("Use postgresql://app:{A14}@db.example/sales now.", "url_password"),
        ("Here: {PEM}", "private_key"),
    ],
)
def test_disguise_hides_no_secret(template, code, hiding):
    assert code in scan(made_up(template, hiding)).secrets


@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize(
    "template",
    [
        "The PIN for the till is {D4}.",
        "The door code is {D6} this week.",
        "The admin password is {A6}!7 on the switch.",
        "Her password will be Fox-{D4} until Monday.",
    ],
)
def test_disguise_hides_no_short_value_beside_a_label(template, hiding):
    # The wrapped form puts a row of dots between the label and its value.
    text = made_up(template, hiding.removesuffix("-wrapped"))
    assert "credential_in_prose" in scan(text).secrets


@pytest.mark.parametrize(
    "template",
    [
        "The password was changed in {H8}.",
        "The PIN pad model is {U8}.",
        "Password bug {D8} is open.",
    ],
)
def test_short_code_near_a_label_is_not_decoded_into_a_secret(template):
    rng = random.Random(1)
    assert [text for _ in range(200) if scan(text := fill(template, rng)).secrets] == []


@pytest.mark.parametrize("hiding", HIDINGS)
def test_disguise_alone_is_no_reason_to_refuse(hiding):
    assert scan(f"It says {HIDINGS[hiding]('backups-run-nightly')} there.").secrets == ()


@pytest.mark.parametrize("prefix", ["a", "ab", "abc", "https://files.example/v1/blob/"])
def test_base64_is_read_when_joined_to_other_text(prefix):
    assert "github_token" in scan(prefix + made_up("ghp_{A36}", "base64")).secrets


def test_invisible_character_before_a_token_does_not_join_it_to_a_word():
    assert "openai_key" in scan(made_up("use\u200bsk-{A48}")).secrets


def test_encoding_too_deep_to_read_is_flagged():
    text = "backups run nightly"
    for _ in range(8):
        text = HIDINGS["base64"](text)
    assert "deep_encoding" in scan(text).flags


def test_secret_at_the_end_of_a_long_text_is_found():
    text = "The key to the cache is a name. " * 8_000 + made_up("It has npm_{A36}.")
    assert scan(text).secrets == ("npm_token",)


def test_flood_of_labels_cannot_push_a_password_out_of_sight():
    assert scan("pw " * 30_000 + "password=hunter2abc").secrets == ("too_many_labels",)


@pytest.mark.parametrize(
    ("template", "flag"),
    [
        ("The password is swordfish.", "possible_credential"),
        ("The note says {A40} twice.", "possible_credential"),
        ("Write to dana@corp.example for access.", "email_address"),
        ("The desk answers on +44 20 7946 0958 all day.", "phone_number"),
        ("The desk answers on (212) 555-0142 all day.", "phone_number"),
        ("Her number is 536-90-4399.", "national_id"),
        ("The field holds 4111111111111111 now.", "possible_payment_card"),
    ],
)
def test_weak_sign_is_flagged_and_not_refused(template, flag):
    assert scan(made_up(template)) == Scan((), (flag,))


def _iban_of(country, rng):
    structure = numdb.get("iban").info(country)[0][1]["bban"]
    account = "".join(
        "".join(rng.choices("ABCDEFGH" if kind == "a" else "0123456789", k=int(count)))
        for count, kind in re.findall(r"(\d+)!([nac])", structure)
    )
    return country + iban.calc_check_digits(f"{country}00{account}") + account


def test_every_country_in_the_iban_registry_is_known():
    assert {prefix[1] for prefix in numdb.get("iban").prefixes} == set(IBAN_LENGTHS)


@pytest.mark.parametrize("country", IBAN_LENGTHS)
def test_iban_is_refused_in_any_case_and_spacing_but_only_with_its_checksum(country):
    number = _iban_of(country, random.Random(country))
    for written in (
        number,
        iban.format(number).lower(),
        iban.format(number, "-"),
        " ".join(number),
    ):
        assert "iban" in scan(f"Pay {written} on time.").secrets
    wrong = f"{country}{(int(number[2:4]) + 1) % 97:02}{number[4:]}"
    assert "iban" not in scan(f"Pay {wrong} on time.").secrets


def test_uuid_that_holds_a_valid_iban_is_accepted():
    tail = "4123-8456-0123456789ab"
    uuid = f"12345678-ad{iban.calc_check_digits('AD00' + tail)}-{tail}"
    assert iban.is_valid(uuid[9:])
    assert scan(f"The request was {uuid}.") == CLEAN


def test_card_number_needs_its_checksum_and_no_other_name():
    number = "453201511283036" + luhn.calc_check_digit("453201511283036")
    wrong = number[:-1] + str((int(number[-1]) + 1) % 10)
    assert scan(f"The card is {number}.").secrets == ("payment_card",)
    assert scan(f"The card is {wrong}.") == CLEAN
    assert scan(f"Invoice {number} was paid.").secrets == ()


@pytest.mark.parametrize(
    "value",
    [
        {"password": "hunter2abc"},
        {"a": [{"b": ({"dbPassword": "swordfish"},)}]},
        {"api_key": made_up("{H32}")},
        {"password": ["hunter2abc"]},
        {"password": {"value": "hunter2abc"}},
        {"name": "DB_PASSWORD", "value": "hunter2abc"},
        {"ｐａｓｓ\u200bword": "hunter2abc"},
        {"Authorization": made_up("Token {H40}")},
        {"pin": 482913},
        {"card_number": "4111111111111111"},
        {made_up("ghp_{A36}"): None},
        ["fine", made_up("ghp_{A36}", "base64")],
    ],
)
def test_secret_anywhere_in_structured_data_is_refused(value):
    assert scan_value(value).secrets


@pytest.mark.parametrize(
    "value",
    [
        {"password": None, "secret": True, "token": "", "max_tokens": 4096},
        {"password": "${DB_PASSWORD}", "api_key": "<your key>"},
        {"password_policy": "fourteen-or-more-characters", "token": "BTC"},
        {"name": "password", "summary": "Rotated-2026"},
        {"key": "billing-service", "primary_key": made_up("{H32}")},
        {key: made_up("{H8}-{H4}-4{H3}-a{H3}-{H12}") for key in ("uuid", "source_uuid", "key")},
        {1: 2.5, None: b"bytes", "password": 1 << 20_000},
    ],
    ids=range(7),
)
def test_structured_data_without_a_secret_is_clean(value):
    assert scan_value(value) == CLEAN


def test_deep_and_cyclic_data_is_walked_to_the_end():
    value = [{"password": "hunter2abc"}]
    value.append(value)
    for _ in range(20_000):
        value = [value]
    assert scan_value(value).secrets == ("credential_assignment",)


def test_under_one_in_a_thousand_technical_sentences_is_refused():
    sentences = shared("data/prose.txt").read_text(encoding="utf-8").splitlines()
    assert sum(bool(scan(sentence).secrets) for sentence in sentences) < len(sentences) / 1000


@pytest.mark.parametrize(
    "name", ["data/qed/facts.jsonl", "data/qed/questions.jsonl", "compat/snapshot-v2.jsonl"]
)
def test_no_record_of_the_public_data_is_refused(name):
    records = [json.loads(line) for line in shared(name).read_bytes().splitlines()]
    assert records
    assert [record for record in records if scan_value(record).secrets] == []


def test_a_number_from_a_region_that_the_validator_lacks_is_only_a_number():
    assert scan("Order 119999199003071230 shipped.").secrets == ()
