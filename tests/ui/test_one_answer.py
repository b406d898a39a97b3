"""Every page and the report give one answer to one question, by whichever way it was reached."""

import html
import json
import re

import pytest
from pandas.testing import assert_frame_equal

from fairrec import report
from fairrec.checks.check import VERDICTS
from fairrec.hosting.service import Task
from fairrec.ui.rerankers import NOT_JUDGED
from fairrec.words.checks import describe
from tests.shipping.synthetic import SIZE, frames
from tests.support import finish, upload
from tests.ui.driver import labelled, says, settle, visit

NEW_FILMS = "1991 or later"


@pytest.fixture
def demo(service):
    """The demo's result, which has both an attribute and a scan."""
    return finish(service, service.open({}, "owner"))


def plots(at):
    return [json.loads(chart.proto.spec) for chart in at.get("plotly_chart")]


def points(drawn):
    """Yield the verdict, sentence and interval of each check in these figures."""
    for trace in (t for plot in drawn for t in plot["data"] if t.get("name") in VERDICTS):
        bars = trace["error_x"]["arrayminus"], trace["error_x"]["array"]
        for x, below, above, tooltip in zip(trace["x"], *bars, trace["hovertext"], strict=True):
            yield trace["name"], bare(tooltip), (x, x - below, x + above)


def bare(sentence):
    """Drop what wrapping and escaping do to a sentence."""
    return re.sub(r"<br>|[\s\u2060]", "", html.unescape(sentence))


def assert_fits_its_verdict(verdict, size, margin):
    value, low, high = size
    holds_zero = low <= 1e-6 and high >= -1e-6
    fits = {
        "finding": abs(value) >= margin and not holds_zero,
        "small": abs(value) < margin,
        "unclear": holds_zero or abs(value) < margin,
        "none": max(-low, high) <= margin,
    }
    assert fits.get(verdict, True), (verdict, size)


def test_a_group_has_one_check_with_or_without_the_scan(service, demo):
    start = service.open({}, "owner")
    plain = finish(service, service.change(start, start.spec.replace(scan=None)))
    named = [(c.system, c.topic, c.group, c.verdict, describe(c)) for c in demo.named_checks]
    assert named == [
        (c.system, c.topic, c.group, c.verdict, describe(c)) for c in plain.assessment.checks
    ]
    tested = demo.checks.query("verdict != 'untested' and group == @NEW_FILMS")
    assert len(tested) and not tested.duplicated(["system", "topic"]).any()


def test_each_picture_shows_the_checks_own_verdict_and_interval(demo):
    checks = {bare(describe(check).sentence): check for check in demo.assessment.checks}
    pages = [visit("overview"), *(visit("scan", scanned=name) for name in demo.summaries)]
    drawn = list(points(plot for at in pages for plot in plots(at)))
    assert {"finding", "unclear", "none"} <= {verdict for verdict, *_ in drawn}
    for verdict, sentence, size in drawn:
        check = checks[sentence]
        assert verdict == check.verdict and size == pytest.approx(check.harm, abs=1e-4)
        assert_fits_its_verdict(verdict, size, check.margin)


def test_pages_and_report_quote_one_interval_and_one_verdict(service, demo):
    page = report.render(service.finished(service.open({}, "owner"), Task(), public=True))
    drawn = json.loads(re.search(r"const plots = (.*);\n", page)[1])
    [aligned] = (key for key, r in demo.assessment.remedies.items() if r.name == "aligned")
    said = [
        says(visit("overview")),
        says(visit("scan", scanned="standard")),
        says(visit("remedies", remedy=aligned)),
    ]
    said.append(html.unescape(page))
    claim = f"“standard” gives “{NEW_FILMS}” lower scores"
    quoted = [set(re.findall(rf"{claim}[^(]*\(.*?\)", text)) for text in said]
    assert all(len(each) == 1 and each == quoted[0] for each in quoted), quoted
    assert {v for v, sentence, _ in points(drawn) if bare(claim) in sentence} == {"finding"}
    for verdict, _, size in points(drawn):
        assert_fits_its_verdict(verdict, size, demo.spec.evaluation.margin)


def test_a_wide_gap_in_exposure_is_not_put_down_to_too_little_data(demo):
    [check] = (
        c
        for c in demo.named_checks
        if (c.system, c.topic, c.is_mirror) == ("popular", "exposure", 0)
    )
    [(verdict, sentence, (_, low, high))] = (
        point for point in points(plots(visit("overview"))) if point[1] == bare(describe(check)[0])
    )
    assert verdict == "unclear" and low <= 0 <= high
    assert bare("a random set of as many items could be as far off") in sentence


def test_the_badges_count_the_scan_and_say_so(demo):
    tables = [element.proto.body for element in visit("overview").main.get("html")]
    row = re.search(r"<tr><td>aligned.*?</tr>", "".join(tables), re.DOTALL)[0]
    assert re.findall(r'class="verdict \w+">(.*?)<', row)[:2] == ["none", "finding in the scan"]


def with_candidates(service, **tables):
    data = dict(frames())
    data["users"] = data["users"].assign(half=lambda users: users["user"] % 2 == 0)
    return upload(
        service,
        "owner",
        data,
        data={name: name for name in data if name != "candidates"},
        systems={"mine": {"lists": "candidates"}},
        evaluation={"resamples": 100, "list_size": SIZE},
        **tables,
    ).address


def test_genres_and_a_column_of_users_give_one_audit_in_either_order(service):
    results = []
    for first, second in [("genres", "gender"), ("gender", "genres")]:
        at = visit("data", with_candidates(service, scan=True))
        settle(labelled(at.selectbox, "Sensitive attribute").set_value(first).run())
        settle(labelled(at.selectbox, "Intersect with").set_value(second).run())
        assert labelled(at.selectbox, "Those with the label").value == ""
        results.append(finish(service, at.session_state.visit))
    one, other = results
    assert_frame_equal(one.checks, other.checks)
    assert_frame_equal(one.metrics, other.metrics)
    assert "content" in {finding.topic for finding in one.findings}


@pytest.mark.parametrize("visitor", ["owner", "guest"])
def test_what_the_scan_charges_a_remedy_with_is_a_side_effect(service, visitor):
    """The attribute's groups are alike, so only the scan sees what the step does."""
    scan = {"columns": ["era", "gender"]}
    address = with_candidates(service, attribute={"column": "half"}, scan=scan)
    at = visit("rerank", address, visitor, step="popularity")
    assert NOT_JUDGED in says(at)
    settle(labelled(at.button, "Add to the audit").click().run())
    for said in says(at), says(visit("remedies", at.session_state.visit.address, visitor)):
        assert "Side effects: it takes the exposure of “era: new”" in said
        assert "No side effect" not in said and NOT_JUDGED not in said


def test_a_guest_is_told_how_much_of_the_scan_she_does_not_see(service):
    address = with_candidates(service, attribute={"column": "half"}, scan=True)
    assert "Only the audit's owner sees" in says(visit("scan", address, "guest"))
    assert "Only the audit's owner sees" not in says(visit("scan", address))


def test_a_remedy_that_removes_leakage_is_named_beside_it(service):
    attribute = [{"column": "gender"}, {"column": "genres"}]
    address = with_candidates(service, attribute=attribute)
    for page in ("overview", "remedies"):
        said = says(visit(page, address))
        assert "give away who is in" in said and "takes leakage from 0.9" in said
        assert "None of fairrec's remedies" not in said
