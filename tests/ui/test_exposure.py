"""The Exposure page, and choosing its attributes on the Data page."""

import pandas as pd
import pytest

from tests.audit.test_content import world
from tests.support import upload
from tests.ui.driver import labelled, says, settle, visit

BAIT = "<a href='//bait.example'>[a](b)</a>"


def saved(service, *columns):
    made = world()
    sellers = [f"{BAIT} {n % 150 if n % 3 else 'big'}" for n in made.items["item"]]
    items = made.items.assign(seller=sellers, genres=made.items["genres"] + f"|{BAIT}")
    frames = {"ratings": pd.concat([made.train, made.held]), "users": made.users, "items": items}
    return upload(
        service,
        "owner",
        frames | {"lists": made.lists("segregated")},
        data={name: name for name in frames},
        attribute=[{"column": column} for column in columns],
        systems={"[mine](b)": {"lists": "lists"}},
        evaluation={"resamples": 100},
    ).address


@pytest.mark.parametrize("visitor", ["owner", "guest"])
@pytest.mark.parametrize(
    ("columns", "sentence"),
    [(["seller"], "is furthest below"), (["sex", "genres"], "further apart from")],
)
def test_the_page_draws_and_keeps_text_inert(service, visitor, columns, sentence):
    at = visit("exposure", saved(service, *columns), visitor)
    charts = [chart.proto.spec for chart in at.get("plotly_chart")]
    assert sentence in says(at) and len(charts) == 2 and not at.error
    assert "href" in charts[0] and not any(tag in charts[0] for tag in ("<a ", "\\u003ca "))
    assert at.subheader[0].value.endswith(r"“\[mine\]\(b\)”")


def test_the_data_page_offers_providers_and_all_labels_at_once(service):
    at = visit("data", saved(service, "sex"))
    assert "seller (providers of items)" in labelled(at.selectbox, "Sensitive attribute").options
    settle(labelled(at.selectbox, "Intersect with").set_value("genres").run())
    assert labelled(at.selectbox, "Those with the label").value == ""
    assert "what each sex group gets of the 7 groups of genres" in says(at)
