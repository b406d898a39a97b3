"""What may be passed on of an audit's checks, advice and remedies.

A scan's groups overlap, so a table of them would let one be subtracted from another. Only its
findings are passed on, with blurred figures, and the number of each other verdict.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from fairrec.audit.advice import Advice
from fairrec.audit.assessment import Assessment
from fairrec.audit.rare import rare_groups
from fairrec.audit.remedies import Remedy, WiderGap
from fairrec.audit.spec import System
from fairrec.checks.check import Check
from fairrec.checks.comparison import Comparison, Group
from fairrec.data.groups import MIN_USERS, find_attribute, group_sizes, make_groups
from fairrec.disclosure.notes import public_notes
from fairrec.disclosure.population import Population
from fairrec.disclosure.requests import public_error
from fairrec.disclosure.rounding import blur, round_change, round_check, round_summary, rounded


def public_assessment(
    full: Assessment, population: Population, public_system: Callable[[System], System]
) -> Assessment:
    """Round an assessment that was made without the hidden users, and thin out its scan."""
    dataset = population.dataset

    @cache
    def has_rare_items(group: Group) -> bool:
        columns = {
            s.column: dataset.attributes[find_attribute(dataset, s.column)] for s in group.specs
        }
        groups = make_groups(dataset, [s for s in group.specs if columns[s.column].level == "item"])
        return bool(group_sizes(dataset, groups)["small"].any() or rare_groups(dataset, groups))

    def is_shown(check: Check) -> bool:
        if not check.is_scanned or check.verdict == "untested":
            return True
        is_finding = check.verdict == "finding" and not check.is_mirror
        return (
            is_finding
            and min(check.comparison.users) >= MIN_USERS
            and not has_rare_items(check.group)
        )

    def advice(own: Advice) -> Advice:
        proposal = own.proposal
        return own._replace(
            check=_check(own.check),
            after=_beside(own.check, own.after),
            proposal=public_system(proposal) if isinstance(proposal, System) else proposal,
            refusal=own.refusal and public_error(own.refusal, population),
        )

    def remedy(own: Remedy) -> Remedy:
        gaps = [gap for gap in own.wider_gaps if is_shown(gap.after)]
        return replace(
            own,
            system=public_system(own.system),
            summary=round_summary(own.summary),
            costs=rounded(own.costs),
            wider_gaps=[WiderGap(_check(after), _beside(after, before)) for after, before in gaps],
            worse_lists=rounded(own.worse_lists),
            gaps_withheld=len(own.wider_gaps) - len(gaps),
        )

    return full._replace(
        scan=full.scan
        and full.scan._replace(notes=public_notes(full.scan.notes, {}, withheld=True)),
        checks=[_check(check) for check in full.checks if is_shown(check)],
        advice=[advice(own) for own in full.advice if is_shown(own.check)],
        remedies={key: remedy(own) for key, own in full.remedies.items()},
        versions={
            name: version._replace(changes={k: round_change(c) for k, c in version.changes.items()})
            for name, version in full.versions.items()
        },
    )


def _check(check: Check) -> Check:
    plain = check.unadjusted
    unlisted = replace(
        check, comparison=_unlisted(check.comparison), unadjusted=plain and _unlisted(plain)
    )
    return round_check(unlisted)


def _beside(check: Check, comparison: Comparison | None) -> Comparison | None:
    """Treat another system's comparison like the check that it stands beside."""
    return comparison and (blur if check.is_scanned else rounded)(_unlisted(comparison))


def _unlisted(comparison: Comparison) -> Comparison:
    """Drop the list of values in a range of categories, since some of them may be rare."""
    specs = tuple(spec.model_copy(update={"merge": None}) for spec in comparison.group.specs)
    return replace(comparison, group=replace(comparison.group, specs=specs), at_equal_controls=None)
