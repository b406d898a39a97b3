"""From a system's outcomes to its aggregates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fairrec.audit.predictions import Predictions, folds_of
from fairrec.audit.spec import System
from fairrec.audit.study import Study
from fairrec.base import Floats, Ints
from fairrec.data.groups import MIN_USERS, Groups
from fairrec.data.training import Pairs
from fairrec.metrics import METRICS, measure
from fairrec.metrics.censor import without_the_few
from fairrec.metrics.chance import Dealer, Topic, Trial, trials
from fairrec.metrics.curves import CURVES
from fairrec.metrics.evidence import Backdrop, Evidence, Kind
from fairrec.metrics.intervals import Estimate, Resampler
from fairrec.metrics.scores import Scores


@dataclass(frozen=True)
class Summary:
    estimates: dict[tuple[str, str], Estimate]
    """By metric and group; the group is empty for the whole population."""
    curves: dict[str, pd.DataFrame]
    trials: dict[Topic, Trial]
    people: dict[Kind, dict[str, int]]
    """The users behind the figures, by group; the group is empty for all of them."""
    heldout: bool
    notes: tuple[str, ...]
    chosen: tuple[str, ...]
    """What each "auto" setting came to."""
    censored: bool
    """Whether anything was left out for resting on too few users."""

    def get(self, metric: str, group: str = "") -> Estimate | None:
        return self.estimates.get((metric, group))

    def value(self, metric: str, group: str = "") -> float:
        estimate = self.get(metric, group)
        return np.nan if estimate is None else estimate.value

    def compared_as(self, discreet: Self) -> Self:
        """With the distances between groups taken among those large enough to judge, if any are."""
        distances = {
            (metric, group): estimate
            for (metric, group), estimate in discreet.estimates.items()
            if not group and METRICS[metric].between_groups
        }
        curves = {n: table for n, table in discreet.curves.items() if n in ("histogram", "pairs")}
        return replace(self, estimates=self.estimates | distances, curves=self.curves | curves)

    def without(self, groups: set[str]) -> Self:
        """With no figure or curve of these groups, nor of any that too few users stand behind."""
        few = {
            g for users in self.people.values() for g, n in users.items() if g and 0 < n < MIN_USERS
        }
        hidden = groups | few
        curves: dict[str, pd.DataFrame] = {}
        for name, table in self.curves.items():
            kept = table[~table.filter(["group", "other"]).isin(hidden).any(axis=1)]
            curves |= {name: kept} if len(kept) else {}
        if "pairs" not in curves:  # one group alone compares with nothing
            curves = {name: table for name, table in curves.items() if "group" not in table}
        estimates = {key: e for key, e in self.estimates.items() if key[1] not in hidden}
        return replace(self, estimates=estimates, curves=curves)


@dataclass(frozen=True, eq=False)
class Lens:
    """How outcomes are looked at: with how many resamples, and whether discreetly.

    Findings and guests get the discreet view. In it, a small group's members have no group, so no
    figure of theirs is ever made.
    """

    study: Study
    resamples: int
    discreet: bool

    @cached_property
    def _recode(self) -> Ints | None:
        """New codes by old, with a last entry for -1. None if nothing changes."""
        kept = ~self.study.sizes["small"].to_numpy(dtype=bool)
        if not self.discreet or kept.all():
            return None
        return np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int16)

    @property
    def key(self) -> tuple[object, ...]:
        return self.study.groups_key, self.resamples, self.discreet, self.groups.labels

    @cached_property
    def groups(self) -> Groups:
        return self._groups(self.study.groups)

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(
            len(self.study.dataset.user_ids), self.resamples, self.study.evaluation.seed
        )

    @cached_property
    def _dealers(self) -> dict[int, Dealer]:
        return {}

    def _dealer(self, fold: int) -> Dealer:
        """Deals the labels of one fold: popularity and activity differ between folds."""
        groups = self._groups(self.study.backdrop(fold).groups)
        return self._dealers.setdefault(
            fold, Dealer(groups, self.resamples, self.study.evaluation.seed)
        )

    def summarise(self, system: System, outcomes: Sequence[Predictions]) -> Summary:
        whole = self.evidence(system, outcomes)
        evidence = without_the_few(whole) if self.discreet else whole
        estimates = {(m.metric, m.group): m.estimate for m in measure(evidence)}
        curves = {
            name: table for name, draw in CURVES.items() if (table := draw(evidence)) is not None
        }
        # A walk's or ALS's scores are only compared within one user's list.
        comparable = system.model is None or system.model.calibrated
        dealer = self._dealer(folds_of(system, self.study)[0])
        notes = dict.fromkeys(note for outcome in outcomes for note in outcome.notes)
        return Summary(
            estimates,
            curves,
            trials(evidence, dealer, with_scores=comparable) if self.discreet else {},
            people={
                kind: dict(zip(evidence.labels, counts.tolist(), strict=False))
                | {"": int(counts[-1])}
                for kind, counts in evidence.headcounts.items()
            },
            heldout=evidence.backdrops[0].truth is not None,
            notes=(*notes, *_negatives(system, outcomes)),
            chosen=tuple(_chosen(system, outcomes)),
            censored=evidence is not whole or self._recode is not None,
        )

    def evidence(self, system: System, outcomes: Sequence[Predictions]) -> Evidence:
        study, folds = self.study, folds_of(system, self.study)
        everyone = len(study.dataset.user_ids)
        lists = [
            np.pad(o.lists, ((0, everyone - len(o.lists)), (0, 0)), constant_values=-1)
            for o in outcomes
            if o.lists is not None
        ]
        scored = [
            (study.heldout(fold) if o.pairs is None else o.pairs, o.scores)
            for fold, o in zip(folds, outcomes, strict=True)
            if o.scores is not None
        ]
        scores = contest = self._pooled(scored, labelled=outcomes[0].pairs is None)
        if decoys := [o.decoys for o in outcomes if o.decoys]:
            contest = self._pooled(scored + decoys, labelled=True)
        backdrops = [self._backdrop(study.backdrop(fold)) for fold in folds]
        return Evidence(lists, backdrops, scores, contest, self._resampler)

    def _pooled(self, parts: list[tuple[Pairs, Floats]], labelled: bool) -> Scores | None:
        if not parts:
            return None
        pairs, score = Pairs.joined([p for p, _ in parts]), np.concatenate([s for _, s in parts])
        relevant = pairs.relevant if labelled else None
        return Scores.of(pairs.user, pairs.item, self._codes(pairs.group), relevant, score) or None

    def _codes(self, codes: Ints) -> Ints:
        return codes if self._recode is None else self._recode[codes]

    def _groups(self, groups: Groups) -> Groups:
        if self._recode is None:
            return groups
        labels = tuple(
            label for label, code in zip(groups.labels, self._recode, strict=False) if code >= 0
        )
        return replace(groups, labels=labels, codes=self._codes(groups.codes))

    def _backdrop(self, backdrop: Backdrop) -> Backdrop:
        history = backdrop.history
        if history is not None and self._recode is not None:
            history = history[:, self._recode[:-1] >= 0]
        return replace(backdrop, groups=self._groups(backdrop.groups), history=history)


def _chosen(system: System, outcomes: Sequence[Predictions]) -> Iterator[str]:
    for name in (name for name, value in system.model or () if value == "auto"):
        values = sorted(getattr(outcome.tuned, name) for outcome in outcomes)
        span = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (values[0], values[-1])))
        yield f"{name} was chosen on each fold's validation rows, and came to {span}."


def _negatives(system: System, outcomes: Sequence[Predictions]) -> Iterator[str]:
    meanings = {
        "uniform": "uniformly: a score says how likely a pair is, popularity included.",
        "popularity": "by popularity: a score says how much likelier a pair is than the item's "
        "popularity alone would make it.",
    }
    if outcomes[0].decoys and (way := dict(system.model or ()).get("negatives")):
        yield f"Negatives are sampled {meanings[way]}"
