from hypothesis import example, given, settings
from hypothesis import strategies as st

from kgguard._features.read import budget

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(scalars, lambda each: st.lists(each) | st.dictionaries(st.text(), each))


@settings(max_examples=300)
@given(values)
@example([1e-7, 1e16, 1e-5, -1.5e300, float("-inf")])
@example("\x7f\xad\u200b\U000e0041\x00")
def test_the_quick_bound_is_never_below_an_answers_size(value):
    assert budget.at_most({"a": value}) >= budget.size({"a": value})
