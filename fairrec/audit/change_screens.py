"""A scan for changes: which group, of any attribute, shifted over time or lost by a new version?

A quick screen goes over the single groups. The few that stand out get the checks of an ordinary
audit, held to the number of groups that were screened, and the clearest finding gets a row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from fairrec.audit.changes import NormalNull
from fairrec.audit.summary import Summary
from fairrec.audit.trend import Trend, follow_rate
from fairrec.audit.trend_checks import TrendChecks
from fairrec.audit.version_checks import screened_check
from fairrec.audit.versions import Change, compare_versions
from fairrec.base import Floats, Ints
from fairrec.checks.check import Check
from fairrec.checks.sentences import Subject
from fairrec.checks.shifts import runs
from fairrec.checks.verdicts import Judge
from fairrec.data.groups import MIN_USERS
from fairrec.data.spec import Side
from fairrec.metrics import METRICS
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.audience import Audience
from fairrec.metrics.input import Lists, MetricInput
from fairrec.metrics.per_list import ListMetric, per_user
from fairrec.metrics.periods import Calendar, Period
from fairrec.metrics.series import Sums
from fairrec.scan.conditions import Subgroup
from fairrec.scan.rulings import Row
from fairrec.scan.subgroups import Subgroups
from fairrec.scan.topic import ScanInput

CONFIRMED = 3
"""So many groups of each screen get the full check."""
LEAST_Z = 2.5
"""What passes a screen. It is lenient, since a screen knows its errors only roughly."""


class _Candidate(NamedTuple):
    subgroup: Subgroup
    side: Side
    metric: str
    users: tuple[int, ...]
    found: Trend | Change


class _Screen(NamedTuple):
    """Of one metric, over the single groups of one side."""

    groups: int
    candidates: list[_Candidate]


@dataclass(frozen=True)
class ScreenedChanges:
    """One system's changes over time, or from the baseline."""

    system: str
    baseline: str
    """Empty for changes over time."""
    candidates: Sequence[_Candidate]
    among: int
    """The series, or differences, that were screened."""
    null: NormalNull

    @property
    def by_chance(self) -> Floats:
        return self.null.by_chance

    def rows(self, judge: Judge, made: Sequence[Check]) -> Iterator[Row]:
        """At most one for each side and metric, and none where the attribute has found it."""
        own = (c for c in made if (c.system, c.baseline) == (self.system, self.baseline))
        known = {(c.metric, c.period) for c in own if c.verdict == "finding" and c.group}
        done = set()
        for candidate in self.candidates:
            kind = candidate.side, candidate.metric
            for check in self._checks(candidate, judge):
                is_new = kind not in done and (check.metric, check.period) not in known
                if check.verdict == "finding" and is_new:
                    done.add(kind)
                    yield Row(candidate.subgroup, candidate.side, check, candidate.users)

    def _checks(self, candidate: _Candidate, judge: Judge) -> Iterator[Check]:
        group, found = candidate.subgroup, candidate.found
        subject = Subject(self.system, group.attribute, {group.label: group.title})
        if isinstance(found, Trend):
            checks = TrendChecks(subject, found, self.null, self.among).checks(judge)
            yield from (check for check in checks if check.group == group.label)
        else:
            yield screened_check(subject, self.baseline, found, self.null, self.among, judge)


def screen_changes(
    name: str,
    output: MetricInput,
    sides: Sequence[Subgroups],
    period: Period | None,
    baseline: tuple[str, MetricInput] | None,
    margin: float,
) -> list[ScreenedChanges]:
    """`baseline` is None for the baseline itself, too."""
    if not output.lists or not (resampler := output.resampler).count:
        return []
    scans = [ScanInput(output, subgroups) for subgroups in sides]
    screens: dict[str, list[_Screen]] = {}
    day = output.lists[0].day
    if period and day is not None and (calendar := Calendar.of(day, period)):
        screens[""] = [found for f in scans for found in _over_time(f, calendar, period)]
    if baseline and baseline[1].lists:
        screens[baseline[0]] = [x for f in scans for x in _from_baseline(f, baseline[1], margin)]
    return [
        ScreenedChanges(
            system=name,
            baseline=against,
            candidates=[candidate for screen in found for candidate in screen.candidates],
            among=sum(screen.groups for screen in found),
            null=NormalNull(
                resampler.count, seed=[resampler.seed, 10, *name.encode(), *against.encode()]
            ),
        )
        for against, found in screens.items()
        if found
    ]


def _standing_out(subgroups: Subgroups, z: Floats) -> list[int]:
    z = np.nan_to_num(z)
    best = np.argsort(-z, kind="stable")[:CONFIRMED]
    return [subgroups.largest_singles[n] for n in best if z[n] > LEAST_Z]


def _own_and_rest(subgroups: Subgroups, by_profile: Floats) -> Floats:
    """From rows × profiles, which may be sparse, to 2 × single groups × rows."""
    sides = (subgroups.sides(row) for row in subgroups.largest_singles)
    each = [by_profile @ np.column_stack([side == 0, side == 1]).astype(float) for side in sides]
    return np.moveaxis(np.array(each), -1, 0)


def _impressions(
    subgroups: Subgroups,
    lists: Lists,
    by: tuple[Ints, int],
    weights: Floats | None = None,
    clicks: bool = False,
) -> Floats:
    """2 × single groups of items × rows."""
    totals = lists.totals(subgroups.profile, subgroups.profiles, weights, by, clicks)
    return _own_and_rest(subgroups, totals)


# Over time


def _over_time(scan: ScanInput, calendar: Calendar, period: Period) -> Iterator[_Screen]:
    if len(calendar.names) < 2:
        return
    for metric, sums in _by_period(scan, calendar):
        groups, candidates = range(sums.above.shape[1]), []
        z = np.array([_shift_z(sums.above[:, g], sums.below[:, g]) for g in groups])
        for row in _standing_out(scan.subgroups, z):
            trend, users = follow_rate(scan.divided(row), calendar, period, metric)
            candidates.append(_Candidate(scan.subgroups.all[row], scan.side, metric, users, trend))
        yield _Screen(len(z), candidates)


def _by_period(scan: ScanInput, calendar: Calendar) -> Iterator[tuple[str, Sums]]:
    """Each metric's sums, as (own, rest) × single groups × periods."""
    subgroups, lists = scan.subgroups, scan.output.lists[0]
    by = calendar.of_request, len(calendar.names)
    if scan.side == "item":
        exposure = _impressions(subgroups, lists, by, weights=rank_weights(lists.size))
        of_both = np.broadcast_to(exposure.sum(axis=0), exposure.shape)
        yield "exposure_share", Sums(exposure, of_both)
    if lists.clicks is None:
        return
    if scan.side == "item":
        counts = [_impressions(subgroups, lists, by, clicks=clicks) for clicks in (True, False)]
    else:
        # Requests with no time go to a row of their own.
        cells, shape = (by[0] + 1, subgroups.profile[lists.user]), (by[1] + 1, subgroups.profiles)
        tables = (
            scipy.sparse.csr_array((x.astype(float), cells), shape)
            for x in (lists.clicks, lists.filled)
        )
        counts = [_own_and_rest(subgroups, table)[..., 1:] for table in tables]
    yield "click_rate", Sums(*counts)


def _shift_z(above: Floats, below: Floats) -> float:
    """From (own, rest) × periods: how clearly the group's value shifts against the rest's.

    It takes impressions for independent, and is marked down if periods scatter more than that
    would give. A few periods tell their scatter too poorly to divide by all of it.
    """
    usable = (below > 0).all(axis=0)
    above, below = above[:, usable], below[:, usable]
    if usable.sum() < 2 or not above.any(axis=1).all():
        return 0.0
    expected = below * (above.sum(axis=1) / below.sum(axis=1))[:, None]
    values, weights = np.subtract(*(above / expected)), 1 / (1 / expected).sum(axis=0)
    start, end, fit = runs(values, weights)
    centred = values - np.average(values, weights=weights)
    best, total = fit.argmax(), weights.sum()
    scatter = (weights @ centred**2 - total * fit[best]) / max(len(values) - 2, 1)
    fell = centred[start[best] : end[best]].sum() < 0  # of two groups, speak of that one
    return float(np.sqrt(total * fit[best] / max(scatter, 1) ** 0.5)) * (1 + 1e-6 * fell)


# Between versions


def _from_baseline(scan: ScanInput, old: MetricInput, margin: float) -> Iterator[_Screen]:
    subgroups, outputs = scan.subgroups, (scan.output, old)
    screens = {}
    if scan.side == "item":
        screens["exposure_share"] = _exposure_loss_z(subgroups, outputs)
    for metric in ("ndcg_listed", "click_rate") if scan.side == "user" else ():
        new, before = (_by_user(output, metric) for output in outputs)
        if new and before:
            screens[metric] = _loss_z(subgroups, [*new, *before])
    for metric, z in screens.items():
        found = (_compared(scan, old, row, metric, margin) for row in _standing_out(subgroups, z))
        yield _Screen(len(z), [candidate for candidate in found if candidate])


def _by_user(output: MetricInput, name: str) -> Sums | None:
    metric, lists = METRICS[name], output.lists[0]
    if isinstance(metric, ListMetric):
        values = per_user(output, metric.per_list)
        return None if values is None else Sums(np.nansum(values, 0), np.isfinite(values).sum(0))
    if lists.clicks is None:
        return None
    return Sums(lists.sum_by_user(lists.clicks), lists.sum_by_user(lists.filled))


def _loss_z(subgroups: Subgroups, columns: list[Floats]) -> Floats:
    """How clearly each group lost, and lost more than the rest.

    `columns` hold each user's sums above and below, under the system and then the baseline.
    """
    products = (first * second for first in columns for second in columns)
    moments = [np.bincount(subgroups.profile, x, subgroups.profiles) for x in columns]
    moments += [np.bincount(subgroups.profile, x, subgroups.profiles) for x in products]
    sums = _own_and_rest(subgroups, np.array(moments))
    new_above, new_below, old_above, old_below = np.moveaxis(sums[..., :4], -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        new, old = new_above / new_below, old_above / old_below
        gradient = np.stack(
            [-1 / new_below, new / new_below, 1 / old_below, -old / old_below], axis=-1
        )
        variance = np.einsum(
            "sgi,sgij,sgj->sg", gradient, sums[..., 4:].reshape(2, -1, 4, 4), gradient
        )
        loss, variance = old - new, variance.clip(1e-18)
        beyond_rest = (loss[0] - loss[1]) / np.sqrt(variance.sum(axis=0))
        return np.where(loss[0] > LEAST_Z * np.sqrt(variance[0]), beyond_rest, 0)


def _exposure_loss_z(subgroups: Subgroups, outputs: Sequence[MetricInput]) -> Floats:
    """As if impressions were independent."""

    def received(lists: Lists) -> Floats:
        everyone = np.zeros(len(lists.user), np.int32), 1
        return _impressions(subgroups, lists, everyone, weights=rank_weights(lists.size))[..., 0]

    new, old = (received(output.lists[0]) for output in outputs)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = (new[0] + old[0]) / (new + old).sum(axis=0)
        variance = share * (1 - share) * (1 / new.sum(axis=0) + 1 / old.sum(axis=0))
        return (old[0] / old.sum(axis=0) - new[0] / new.sum(axis=0)) / np.sqrt(variance)


def _compared(
    scan: ScanInput, old: MetricInput, row: int, metric: str, margin: float
) -> _Candidate | None:
    subgroup, summaries = scan.subgroups.all[row], {}
    names = [metric, "catalogue_share", "demand_share"]
    for key, each in {"new": scan, "old": replace(scan, output=old)}.items():
        grouped = each.divided(row)
        found = {(n, g): e for n in names for g, e in METRICS[n].by_group(grouped).items()}
        summaries[key] = Summary(
            found,
            curves={},
            tests=(),
            people={},
            heldout=False,
            notes=(),
            chosen=(),
            audience=Audience.of(grouped),
        )
    groups = grouped.labels if scan.side == "user" else grouped.labels[:1]
    estimates = [[summary.get(metric, group) for summary in summaries.values()] for group in groups]
    users = tuple(int(min(e.people if e else 0 for e in pair)) for pair in estimates)
    if min(users) < MIN_USERS:
        return None
    change = compare_versions(summaries, "old", margin)["new"].changes[metric, subgroup.label]
    return _Candidate(subgroup, scan.side, metric, users, change) if change.harm else None
