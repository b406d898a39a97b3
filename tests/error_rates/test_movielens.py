"""False alarms and power for providers, on real ratings with synthetic sellers."""

import pytest

from tests.audit.planted import top, verdicts
from tests.audit.test_providers import audit_of, sellers
from tests.audit.test_verdicts import MovieLens
from tests.support import assert_rare, cases, seeds

REMOVED = {
    "15% of the items": ("s0", 0.1, 0.4),
    "3% of the items": ("s4", 0.1, 0.4),
    "1.3% of the items": ("s11", 0.35, 0.75),
}
"""Each has a seller, how often its removal may be missed, and how often would be too often."""


@pytest.fixture(scope="module")
def ml(real_data):
    return MovieLens(real_data / "ml-100k")


def without(ml, seller, seed):
    """Audit ALS's lists with one of 400 sellers removed. Their sizes go as 1 / n."""
    items = sellers(ml.ratings, seed, 400)
    banned = ml.candidates["item"].isin(items.loc[items["seller"] == seller, "item"])
    return audit_of((ml.train, ml.held), items, top(ml.candidates[~banned]), seed=seed)


@pytest.mark.parametrize("case", cases(list(REMOVED)[:1], [*list(REMOVED)[1:], None]))
def test_a_seller_is_a_finding_only_if_it_was_removed(ml, case):
    if case is None:
        wrong = [bool(without(ml, None, seed).findings) for seed in seeds()]
        assert_rare("400 sellers on MovieLens: false alarms", wrong)
    else:
        seller, *rates = REMOVED[case]
        found = (verdicts(without(ml, seller, seed), "exposure") for seed in seeds(20))
        missed = [each.get(seller) != "finding" for each in found]
        assert_rare(f"the removal of a seller with {case} is missed", missed, *rates)
