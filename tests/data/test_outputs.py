"""Several lists for one user never blend, and `where` picks one of them."""

import numpy as np
import pandas as pd
import pytest

from fairrec import InputError, list_metrics, run_audit
from fairrec.audit.spec import Spec, parse
from fairrec.data.frame import Frame
from fairrec.data.outputs import check_one_list_each
from fairrec.steps import Align
from tests.support import frame, value

FORMS = {
    "ranks": ("lists", ["score"]),
    "scores only": ("lists", ["rank"]),
    "neither": ("lists", ["rank", "score"]),
    "as scores": ("scores", ["rank"]),
}


def lists(rng, users=30, items=300, size=8):
    """One list for each user, with the item's own kind and a per-row price beside it."""
    item = np.concatenate([rng.choice(items, size, replace=False) for _ in range(users)])
    return pd.DataFrame(
        {
            "user": np.repeat(np.arange(users), size),
            "item": item,
            "rank": np.tile(np.arange(1, size + 1), users),
            "score": -np.sort(-rng.random((users, size))).ravel(),
            "kind": item % 3,
            "price": rng.random(len(item)),
        }
    )


def check(rows, form):
    kind, dropped = FORMS[form]
    check_one_list_each(Frame.of("f", rows.drop(columns=dropped)), kind)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("column", "parts", "said"),
    [("Algorithm", 2, "where ="), ("x7", 2, "where ="), ("request_id", 10, "a log")],
)
def test_the_column_that_tells_lists_apart_is_named(form, column, parts, said):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows = pd.concat([lists(rng).assign(**{column: f"v{n}"}) for n in range(parts)])
        for ordered in (rows, rows.sample(frac=1, random_state=seed)):
            with pytest.raises(InputError, match=f"more than one.*Column '{column}'.*{said}"):
                check(ordered, form)


@pytest.mark.parametrize("form", FORMS)
def test_several_lists_stop_even_with_no_column_to_blame(form):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="no column tells them apart"):
        check(pd.concat([lists(rng), lists(rng)]), form)


@pytest.mark.parametrize("form", FORMS)
def test_one_list_each_passes_in_any_order_and_when_doubled(form):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = lists(rng, size=rng.integers(1, 12)).assign(
            model="als", reason=lambda r: r.price > 0.5
        )
        check(rows, form)
        check(rows.sample(frac=1, random_state=seed), form)
        check(rows.sort_values("rank"), form)
        if form != "neither":
            check(pd.concat([rows, rows]), form)


def test_the_same_list_at_ten_requests_is_a_log():
    rows = lists(np.random.default_rng(0))
    with pytest.raises(InputError, match=r"Column 'date'.*a log"):
        check(pd.concat([rows.assign(date=day) for day in range(10)]), "ranks")


def test_scores_may_carry_each_rows_time_and_fold():
    rng = np.random.default_rng(0)
    rows = lists(rng).sample(frac=1, random_state=0)
    check(rows.assign(timestamp=rng.random(len(rows)), fold=rng.integers(5, size=240)), "as scores")


def test_list_metrics_stops_at_a_log():
    rng = np.random.default_rng(0)
    log = pd.concat([lists(rng).assign(request=n) for n in range(3)])
    with pytest.raises(InputError, match="Column 'request'"):
        list_metrics(log, log[["user", "item"]], range(300))


HELD = frame("user item", "a x", "b y")


def test_where_gives_each_system_its_own_rows():
    both = frame("user item rank Arm", "a x 1 1", "b y 1 1", "a y 1 2", "b x 1 2")
    systems = {"good": {"lists": both, "where": {"arm": 1}}}
    systems["bad"] = {"lists": both, "where": {"Arm": "2"}}
    done = run_audit(heldout=HELD, systems=systems, evaluation={"list_size": 1})
    assert [value(done, name, "ndcg") for name in systems] == [1, 0]
    assert Spec.from_toml(done.result.spec.to_toml()) == done.result.spec
    for where, message in [({"arm": 3}, "no row where 'Arm' is '3'"), ({"leg": 1}, "no column")]:
        with pytest.raises(InputError, match=message):
            run_audit(heldout=HELD, systems={"x": {"lists": both, "where": where}})
    with pytest.raises(InputError, match="a model has none"):
        parse(Spec, {"systems": {"x": {"model": "popular", "where": {"a": "b"}}}})


def test_outputs_differ_by_file_kind_and_where():
    sources = [{"lists": "f"}, {"scores": "f"}, {"lists": "g"}, {"lists": "f", "where": {"a": 1}}]
    spec = parse(Spec, {"systems": {str(n): s for n, s in enumerate([*sources, sources[0]])}})
    assert len(spec.outputs) == 4 and spec.files() == ["f", "g"]
    assert not spec.systems["3"].then(Align()).remedies(spec.systems["0"])


@pytest.mark.parametrize("order", [1, -1])
def test_one_file_as_lists_and_as_scores_keeps_its_ranks(order):
    rows = frame("user item rank score", "a x 1 0.1", "a y 2 0.9", "b y 1 0.2", "b x 2 0.8")
    systems = dict([("ranked", {"lists": rows}), ("scored", {"scores": rows})][::order])
    done = run_audit(heldout=HELD, systems=systems, evaluation={"list_size": 1})
    assert (value(done, "ranked", "ndcg"), value(done, "scored", "ndcg")) == (1, 0)
