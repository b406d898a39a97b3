"""A new step and its rule can be shipped with no registration besides the list of steps."""

import subprocess
import sys
from typing import ClassVar, Literal

import numpy as np
import pytest

from fairrec import Reranker
from fairrec.audit.shipment import shipment
from fairrec.shipping.rules import RULES, Divide, Rule, Vector
from fairrec.steps.ruled import Ruled
from fairrec.steps.step import Step
from tests.shipping.synthetic import SIZE, audited, frames


@pytest.fixture
def rules_restored():
    known = dict(RULES)
    yield
    RULES.clear()
    RULES.update(known)


def test_a_new_rule_is_saved_loaded_and_applied(rules_restored, tmp_path):
    class Bonus(Rule):
        kind: Literal["bonus"] = "bonus"
        bonus: Vector

        def _rescore(self, scores, requests):
            return scores + np.append(self.bonus, 0)[requests.item]

        @property
        def items(self):
            return len(self.bonus)

    class FavourRare(Step):
        title: ClassVar[str] = "Favour rarely rated items"
        kind: Literal["favour_rare"] = "favour_rare"

        def apply(self, scorer, context):
            return Ruled(scorer, Bonus(bonus=100.0 * (context.training.popularity < 20)))

    audit = audited([])
    system = audit.result.spec.systems["plain"].then(FavourRare())
    (tmp_path / "rare.json").write_text(shipment(audit._auditor, "rare", system).json, "utf-8")
    reranker = Reranker.load(tmp_path / "rare.json")

    [rule] = reranker.remedy.steps
    rare = [item for item, bonus in zip(reranker.remedy.items, rule.bonus, strict=True) if bonus]
    common = [item for item in reranker.remedy.items if item not in rare]
    assert isinstance(rule, Bonus) and frames()["ratings"]["item"].value_counts()[rare[0]] < 20
    listed = reranker.rerank_one([*common[:SIZE], rare[0]], np.arange(SIZE + 1.0)[::-1])
    assert list(listed) == [rare[0], *common[: SIZE - 1]]


def test_a_rule_cannot_take_the_kind_of_another(rules_restored):
    """Its file would load as the other rule, and give other lists."""
    with pytest.raises(TypeError, match="no other rule has"):

        class Steeper(Divide):
            pass


def test_production_knows_every_rule_that_a_step_can_fit():
    program = "from fairrec.shipping.file import RULES; print(*RULES)"
    known = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert known == list(RULES), "Define each rule in fairrec/shipping/rules.py."
