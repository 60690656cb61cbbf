"""The indexed questions against a plain pass over the same records."""

import random
from collections import Counter
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawscope.checks import CHECKS
from flawscope.common.wording import REASONS
from flawscope.monitoring import queries, records

START = 1.8e9


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("records"), random.Random(0)
    log = records.Log(folder, 0)
    for _ in range(150):
        verdict = chance.choice(queries.VERDICTS)
        reasons = chance.sample(REASONS, 2) * (verdict in ("review", "reject"))
        report = {"verdict": verdict, "reasons": reasons, "defects": []} | chance.choice([{}, {}, {"master": "bad"}])
        log.add(chance.choice("ab"), chance.choice("xyz"), report)
    with records.connect(folder, "rw") as database:  # Times repeat, and the clock steps back.
        database.execute("UPDATE inspections SET time = ? + id * 7 % 40", (START,))
    return folder


MOMENTS = st.none() | st.integers(0, 40).map(lambda x: datetime.fromtimestamp(START + x))


@given(
    st.builds(
        records.Filter,
        st.sampled_from([None, "a", "none"]),
        st.sampled_from([None, None, "x"]),
        st.lists(st.sampled_from(queries.VERDICTS), unique=True),
        MOMENTS,
        MOMENTS,
        st.sampled_from([None, None, *REASONS]),
    )
)
def test_pages_and_counts_hold_what_a_plain_reading_does(folder, wanted):
    expected, paged, before = list(records.read(folder, wanted)), [], (float("inf"), 0)
    with queries.opened(folder) as found:
        while page := list(found.lines(wanted, 7, before)):
            paged, before = paged + page, (page[-1]["seconds"], page[-1]["id"])
        counted = sum(found.counts(wanted, [START, START + 13, START + 50]), Counter())
    assert [x["id"] for x in paged] == [x["id"] for x in sorted(expected, key=lambda x: (x["time"], x["id"]))][::-1]
    assert counted == Counter(x["verdict"] for x in expected if not x["master"])


def test_every_check_is_a_reason_that_can_be_searched_and_that_a_plc_is_told():
    assert set(REASONS) == set(CHECKS)
