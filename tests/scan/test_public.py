"""What guests and the report get of a scan."""

import re

import pytest

from fairrec import InputError
from fairrec.audit.spec import Scan, Spec
from fairrec.disclosure import check_guest_change
from tests.scan.population import northern_women, scanned
from tests.support import published


@pytest.fixture(scope="module")
def audit():
    return scanned(0, northern_women, count=3000)


def test_only_findings_are_passed_on_and_with_no_exact_count(audit):
    public = published(audit)
    [row] = public.checks.query("group != ''").itertuples()
    [full], [shown] = (
        [check for check in result.assessment.checks if check.verdict == "finding"]
        for result in (audit.result, public)
    )
    [exact] = audit.checks.query("verdict == 'finding'")["value"]
    assert (row.group, row.verdict) == ("Women & North", "finding")
    assert row.value == pytest.approx(exact, abs=0.005) and row.value != exact
    assert all(n % 10 == 0 for n in shown.comparison.users)
    said = repr(public.assessment.checks) + repr(public.findings) + row.sentence
    assert not re.search(rf"\b({full.comparison.users[1]:,}|{full.comparison.users[1]})\b", said)
    assert public.conclusion == audit.conclusion


def test_the_report_names_no_other_group(audit):
    report = audit.report().split("<script>")
    assert "gender: Women &amp; region: North" in report[0]
    assert not re.search("South|tablet|or more", report[0] + report[-1])


@pytest.mark.parametrize("scan", [None, Scan(depth=1), Scan(columns=("age",))])
def test_a_guest_cannot_change_the_scan(scan):
    old = Spec(scan=Scan())
    with pytest.raises(InputError, match="Only the audit's owner"):
        check_guest_change(old, old.replace(scan=scan))
