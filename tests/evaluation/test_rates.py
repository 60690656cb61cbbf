import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from flawscope.evaluation.rates import Rate


@given(st.integers(0, 500), st.integers(0, 500), st.sampled_from([0.9, 0.95, 0.99]))
def test_the_bounds_are_scipys_exact_ones(errors, right, confidence):
    rate = Rate(errors, max(1, errors + right))
    assert rate.interval(confidence) == pytest.approx(binomtest(errors, rate.parts).proportion_ci(confidence), abs=1e-9)
    one_sided = binomtest(errors, rate.parts, alternative="less").proportion_ci(confidence).high
    assert rate.at_most(confidence) == pytest.approx(one_sided, abs=1e-9)


@pytest.mark.parametrize(
    ("errors", "parts", "limit", "more"),
    [(0, 0, 0.05, 59), (0, 0, 0.02, 149), (0, 100, 0.01, 199), (1, 50, 0.05, 43), (0, 60, 0.05, 0)],
)
def test_a_claim_needs_the_parts_that_the_sampling_tables_give(errors, parts, limit, more):
    assert Rate(errors, parts).more_parts(limit) == more
