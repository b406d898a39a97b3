"""A scan's groups overlap, so a table of them would let one be subtracted from another.

What is passed on is its findings alone, with no exact count of users and two significant digits.
"""

from dataclasses import replace

from fairrec.audit.findings import Assessment, with_scan_findings
from fairrec.audit.rare import rare_groups
from fairrec.audit.spec import Spec
from fairrec.checks.comparison import Interval
from fairrec.data.dataset import Dataset
from fairrec.data.groups import MIN_USERS, group_sizes, make_groups
from fairrec.scan.rulings import Row


def with_public_scan(assessment: Assessment, spec: Spec, dataset: Dataset) -> Assessment:
    if (scan := assessment.scan) is None:
        return assessment
    rows = [_blurred(row) for row in scan.rows if _is_shown(row, dataset)]
    scan = replace(scan, rows=rows)
    findings = with_scan_findings(assessment.findings, scan, spec.systems)
    return assessment._replace(scan=scan, findings=findings)


def _is_shown(row: Row, dataset: Dataset) -> bool:
    if row.subgroup is None:  # a whole topic that is untested
        return True
    if row.check.verdict != "finding" or row.check.mirrors:
        return False
    items = row.subgroup.specs if row.side == "item" else row.subgroup.shown
    groups = make_groups(dataset, items)
    is_rare = group_sizes(dataset, groups)["small"].any() or rare_groups(dataset, groups)
    return min(row.users) >= MIN_USERS and not is_rare


def _blurred(row: Row) -> Row:
    if row.subgroup is None:
        return row
    check, users = row.check, tuple(int(_two_digits(round(count, -1))) for count in row.users)
    check = replace(
        check,
        detail=f"That rests on about {' and '.join(f'{count:,}' for count in users)} users.",
        value=Interval(*map(_two_digits, check.value)),
        reference=_two_digits(check.reference),
        size=Interval(*map(_two_digits, check.size)),
        luck=_two_digits(check.luck),
    )
    return row._replace(check=check, users=users)


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")
