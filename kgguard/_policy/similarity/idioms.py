"""Puts idioms, short forms, rates, fractions and spoken clock times into one plain form each.

It reads what `normalise` wrote. An idiom matches in any inflection, which its plain form takes
over. The list is model-written. Fingerprints are made without this step, so it may change freely.
"""

import re
from functools import cache

from kgguard import _english as english
from kgguard._policy.similarity.normalise import UNITS, plain_number

# plain=idiom/idiom. An underscore stands for a space.
_IDIOMS = """
release=come_out/bring_out/go_live/put_out send=go_out/send_out/hand_out/pass_on/send_off
reject=throw_out/turn_down/turn_away delete=throw_away/clean_up/clean_out/clear_out/wipe_out
delete=get_rid_of/take_down/do_away_with/strip_out start=kick_off/start_up/spin_up/set_off
increase=put_up/go_up/ramp_up/scale_up decrease=go_down/cut_back/cut_down/bring_down/scale_down
retire=phase_out/wind_down/take_offline/take_out_of_service end=wrap_up/come_to_an_end
cancel=call_off delay=put_off/push_back/hold_up leave=move_out/step_down/drop_out
discover=find_out/come_across/turn_up contain=consist_of/make_up_of/compose_of/come_with
contain=equip_with/fit_with last=go_on_for/carry_on_for keep=hold_on_to/hang_on_to/hold_onto
require=insist_on/call_for depend=count_on submit=hand_in/turn_in/send_in complete=fill_in/fill_out
register=sign_up investigate=look_into search=look_for/look_up monitor=keep_track_of/keep_an_eye_on
cause=lead_to/result_in/bring_about/give_rise_to participate=take_part fail=break_down/fall_over
crash=go_belly_up/blow_up dismiss=lay_off/let_go exclude=leave_out/rule_out refund=pay_back
accelerate=speed_up slow=slow_down replace=take_the_place_of/take_over_from collect=pick_up
approve=give_the_go_ahead/green_light/sign_off_on revert=roll_back deploy=roll_out/push_out
enable=turn_on/switch_on disable=turn_off/switch_off close=shut_down/shut_off/close_down
open=open_its_doors acquire=take_over/buy_out/snap_up handle=deal_with/cope_with/take_care_of
perform=carry_out configure=set_up expire=run_out display=show_up write=write_down/draw_up
contact=get_in_touch_with/reach_out_to decide=make_the_decision/make_a_decision
switch=fail_over/switch_over/cut_over lag=fall_behind/lag_behind borrow=take_out_a_loan
can=has_the_ability_to/have_the_ability_to/capable_of/is_free_to/are_free_to/possible_to
can=has_the_right_to/have_the_right_to/has_the_option_to/have_the_option_to
not_can=incapable_of/impossible_to not_allowed=off_limits/against_the_rules
not=is_missing/are_missing/free_from/devoid_of/absent_from/refrain_from/anything_but
must=supposed_to/obligated_to/expected_to/got_to free=pay_nothing/cost_nothing/not_charge
broken=out_of_order/out_of_service late=behind_schedule/overdue early=ahead_of_schedule
always=around_the_clock/round_the_clock/24_7/at_all_times/all_the_time/at_any_time/any_time/anytime
always=whenever_they_like/whenever_they_want/day_and_night punctual=on_time/on_schedule
until=till/til/up_until by=thanks_to/by_means_of/by_way_of/owing_to/on_account_of
about=approximately/roughly/circa/regarding/concerning/with_regard_to/with_respect_to
every_1209600second=fortnightly/biweekly every_6month=semiannually/half_yearly
mbps=megabits_per_second/mbit_s gbps=gigabits_per_second/gbit_s gb=gig/gigs
is=can_be_found
in=located_in/based_in/situated_in if=as_long_as/provided_that/in_case/in_the_event_that
when=whenever/as_soon_as/every_time/each_time only=nothing_but/nothing_except/just_only
above=older_than/higher_than/larger_than/bigger_than dollars=us_dollars child=children
below=younger_than/lower_than/smaller_than
low_on=run_out_of/short_of/short_on loaned=lent
near=next_to/close_to immediately=right_away/straight_away/at_once/without_delay
remotely=from_home outdated=out_of_date unavailable=out_of_stock/sold_out
50_percent=half 2_quarter=second_quarter the_2=the_second 12_month=calendar_year
throttle=rate_limit frontend=front_end backend=back_end email=e_mail website=web_site
onsite=on_site/on_premises/on_prem headquarters=head_office/main_office
datacenter=data_center/data_centre insurer=insurance_company mfa=2fa
monday=mon tuesday=tue/tues wednesday=wed thursday=thu/thurs friday=fri march=mar june=jun july=jul
weekends=saturdays_and_sundays weekdays=working_week/workdays every_year=per_year/yearly_basis
=in_my_opinion/in_my_experience/i_understand/i_heard/i_guess/we_believe/we_think/to_my_knowledge
=needless_to_say/as_mentioned/as_discussed/as_it_happens/as_things_stand/for_reference/as_a_rule
=it_seems/it_appears/it_looks_like/the_truth_is/the_fact_is/let_me_be_clear/to_clarify/to_repeat
=for_now/for_the_time_being/at_this_time/at_this_point/as_of_today/in_reality/all_in_all/in_place
=make_sure/be_aware/be_advised/you_should_know/quick_note/once_again/to_sum_up/put_simply
"""
_SPEAKERS = english.word_set("i we it you everyone everybody just please let remember")
_TELLING = english.word_set(
    "tell told mention mentioned note noted noting say said hear heard know knows known understand "
    "understanding believe think confirm confirmed remind remember point learned learnt noticed "
    "aware clear sure stress emphasize emphasise add recall realize realise found appears seems"
)
_DOUBT = english.word_set("not no never nobody wrong wrongly false falsely used once if whether")
_SCALES = {"m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
_CURRENCIES = english.word_set("dollar dollars euro euros pound pounds yen usd eur gbp")

_PERIODS = {unit: UNITS[unit] for unit in ("minute", "hour", "day", "week", "month", "year")} | {
    "quarter": (3, "month")
}
_PERIOD_NAMES = {f"{size}{base}": unit for unit, (size, base) in _PERIODS.items()}
_PERIOD = "|".join(_PERIODS)
_NUMBER = r"(?<![\w.:])([0-9]{1,12}(?:\.[0-9]{1,6})?)"
_ORDINALS = {"thirteenth": "13", "fourteenth": "14", "sixteenth": "16", "seventeenth": "17",
             "eighteenth": "18", "nineteenth": "19"}  # fmt: skip
_FRACTIONS = frozenset({"half", "quarter", "past"})


@cache
def _by_first_stem() -> dict[str, list[tuple[list[str], list[str]]]]:
    table: dict[str, list[tuple[list[str], list[str]]]] = {}
    for group in _IDIOMS.split():
        plain, _, idioms = group.partition("=")
        for idiom in idioms.split("/"):
            words = idiom.split("_")
            table.setdefault(english.stem(words[0]), []).append((words, plain.split("_")))
    for entries in table.values():
        entries.sort(key=lambda entry: -len(entry[0]))
    return table


def plainer(tokens: list[str]) -> list[str]:
    """The tokens, with each idiom in plain words, and no opening such as "I heard that"."""
    result: list[str] = []
    at = _preamble(tokens)
    while at < len(tokens):
        size, words = _idiom(tokens, at) or (1, [_plain_token(tokens, at)])
        result += filter(None, words)
        at += size
    return result


def _preamble(tokens: list[str]) -> int:
    """The length of an opening that only reports the claim: "I wanted to mention that"."""
    if "that" not in tokens[:9] or tokens[0] not in _SPEAKERS:
        return 0
    opening = tokens[: tokens.index("that")]
    reports = not _TELLING.isdisjoint(opening[-2:]) and _DOUBT.isdisjoint(opening)
    return len(opening) + 1 if reports else 0


def _idiom(tokens: list[str], at: int) -> tuple[int, list[str]] | None:
    first = tokens[at]
    for idiom, plain in _by_first_stem().get(english.stem(first), ()):
        if tokens[at + 1 : at + len(idiom)] != idiom[1:]:
            continue
        if first == idiom[0]:
            return len(idiom), plain
        if len(idiom) > 1:
            return len(idiom), [_inflected(plain[0], like=first), *plain[1:]]
    return None


def _inflected(word: str, like: str) -> str:
    """Good enough to be stemmed and known for a verb, though not always English."""
    if not word.isalpha() or word in english.FUNCTION_WORDS or word in ("not", "free", "always"):
        return word
    if like.endswith("s"):
        return word + ("es" if word.endswith("s") else "s")
    return word.removesuffix("e") + ("ing" if like.endswith("ing") else "ed")


def _plain_token(tokens: list[str], at: int) -> str:
    token, around = tokens[at], tokens[max(0, at - 1) : at + 3]
    if token in ("over", "under"):
        # Before a number these compare; elsewhere they only relate, as in "over HTTPS".
        return token if any(word[0].isdigit() for word in tokens[at + 1 : at + 3]) else "via"
    if not token[0].isdigit():
        return token
    # "The 90s" is a decade.
    if token[-1] == "s" and token[:-1].isdigit() and around[0] != "the":
        return token + "econd"
    short = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,3})?)(mn?|bn?)", token)
    counted = around[-1] != token and tokens[at + 1].endswith(("s", "people"))
    if short and (counted or not _CURRENCIES.isdisjoint(around)):
        return str(round(float(short[1]) * _SCALES[short[2]]))
    return token.removesuffix(":00") if token.count(":") == 1 else token


def restated(tokens: list[str]) -> list[str]:
    """The tokens, with "twice a day" and "every 12 hours" in the same form."""
    tokens = [_ORDINALS.get(token, token) for token in tokens]
    text = " ".join(tokens)
    # The patterns take longer to compile than a comparison does, so each waits for its word.
    if not _FRACTIONS.isdisjoint(tokens):
        text = re.sub(
            r"\b(half|(?:a )?quarter) (past|to) ([0-9]{1,2})(?::00)?(?![\w.:])", _spoken_clock, text
        )
        text = re.sub(rf"\b(?:an? )?({_PERIOD}) and a half\b", lambda m: _span(m[1], 1.5), text)
        text = re.sub(rf"{_NUMBER} and a half ({_PERIOD})s\b", _and_a_half, text)
        text = re.sub(rf"{_NUMBER}(second|month) and a half\b", _half_more, text)
        text = re.sub(r"\ba quarter of (?:an hour|3600second)\b", "900second", text)
        text = re.sub(rf"\bhalf an? ({_PERIOD})\b", lambda m: _span(m[1], 0.5), text)
        text = re.sub(r"\bhalf a 1(0{2,9})\b", lambda m: f"5{m[1][1:]}", text)
    if "times" in tokens:
        text = re.sub(rf"\b([1-9][0-9]?) times (?:an?|per|every|each) ({_PERIOD})\b", _rate, text)
    if "every other " in text:
        text = re.sub(rf"\bevery other ({_PERIOD})\b", lambda m: f"every {_span(m[1], 2)}", text)
    tokens = text.split()
    return [
        _PERIOD_NAMES.get(token, token) if at and tokens[at - 1] == "every" else token
        for at, token in enumerate(tokens)
    ]


def _span(period: str, count: float) -> str:
    size, base = _PERIODS[period]
    return f"{plain_number(size * count)}{base}"


def _rate(found: re.Match[str]) -> str:
    return f"every {_span(found[2], 1 / int(found[1]))}"


def _and_a_half(found: re.Match[str]) -> str:
    return _span(found[2], float(found[1]) + 0.5)


def _half_more(found: re.Match[str]) -> str:
    period = _PERIOD_NAMES.get(found[1] + found[2])
    return _span(period, 1.5) if period else found[0]


def _spoken_clock(found: re.Match[str]) -> str:
    minutes = (30 if found[1] == "half" else 15) * (1 if found[2] == "past" else -1)
    hour, minute = divmod((int(found[3]) * 60 + minutes) % (24 * 60), 60)
    return f"{hour}:{minute:02}"
