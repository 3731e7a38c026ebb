import pytest

from gemm_tuner.problem.errors import InputError
from gemm_tuner.search.budget import Budget


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        (None, Budget()),
        ("90s", Budget(seconds=90)),
        ("10m", Budget(seconds=600)),
        ("1.5 MIN", Budget(seconds=90)),
        ("1h30m", Budget(seconds=5400)),
        ("5%", Budget(share=0.05)),
        ("100%", Budget(share=1)),
    ],
)
def test_a_budget_is_a_time_or_a_share(text, budget):
    assert Budget.parse(text) == budget


@pytest.mark.parametrize("text", ["", "10", "0s", "0%", "101%", "-5m", "10ms", "nan%", "5%m"])
def test_any_other_budget_is_refused_with_examples(text):
    with pytest.raises(InputError, match=r"--budget: expected a time such as 90s.*; got"):
        Budget.parse(text)
