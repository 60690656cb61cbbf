"""The rules that the library and the client share."""

from pathlib import Path

import pytest
from helpers import run
from hypothesis import example, given
from hypothesis import strategies as st

from flawscope import ServerError
from flawscope.cli.console import verdict_row
from flawscope.common.wording import shown_score
from flawscope.serving.gateway import Lock

NEAR = st.floats(-0.02, 0.02)


@given(st.floats(0.1, 1), NEAR, st.booleans())
@example(0.995, 0.002, False)
def test_a_score_is_never_shown_on_the_other_side_of_a_threshold(review, offset, near_reject):
    reject = review / 0.8
    score = (reject if near_reject else review) + offset
    shown = float(shown_score(score, review))
    assert (shown >= review, shown >= reject) == (score >= review, score >= reject) and abs(shown - score) <= 0.01


def test_parts_with_different_verdicts_never_show_one_score(capsys):
    for verdict, score in (("pass", 0.801), ("review", 0.804), ("review", 1.003), ("reject", 1.004)):
        verdict_row("it", {"verdict": verdict, "score": score, "reasons": [], "defects": [], "review_threshold": 0.803})
    assert [row.split()[-1] for row in capsys.readouterr().out.splitlines()] == ["0.80", "0.81", "1.00", "1.01"]


def test_a_utf16_token_file_is_named_with_the_remedy(tmp_path):
    (token := tmp_path / "token").write_text("0123456789abcdef\r\n", "utf-16")
    done = run("127.0.0.1:1", "plate", "a.png", "--token-file", token, program="flawscope-client")
    assert done.returncode == 2 and str(token) in done.stderr and "as ASCII or UTF-8" in done.stderr
    with pytest.raises(ServerError, match=f"{token}.*as ASCII or UTF-8"):
        Lock.read(Path("tls.crt"), Path("tls.key"), token)
