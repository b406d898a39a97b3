"""Applies a remedy's rules in production, to one request or to a table of requests."""

import random
import warnings
from collections.abc import Iterator, Sequence
from itertools import repeat
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fairrec.base import Floats, InputError, Ints
from fairrec.shipping.file import RemedyFile
from fairrec.shipping.rules import Requests, score_of_place, user_key

if TYPE_CHECKING:
    import pandas as pd

BLOCK_CELLS = 1 << 18
USER_GROUP = "user_group"


class Reranker:
    """Applies a remedy that an audit fitted. It keeps no state, so threads may share one.

    An item that the audit never saw has no group, no rating and no price. Users need not have been
    seen: a user's id only decides the small offsets that part equal scores.
    """

    def __init__(self, remedy: RemedyFile) -> None:
        self.remedy = remedy
        self._index: dict[Any, int] = {item: n for n, item in enumerate(remedy.items)}
        self._index |= {int(item): n for item, n in self._index.items() if _is_integer(item)}
        self._tie_rank = np.append(remedy.tie_rank, len(remedy.items))
        self._groups = {label: code for code, label in enumerate(remedy.user_groups)}
        self._groups = {label.casefold(): n for label, n in self._groups.items()} | self._groups
        self._precision = np.dtype(remedy.input.precision)
        last = max((n + 1 for n, rule in enumerate(remedy.steps) if rule.reorders), default=0)
        self._choosing, self._after = remedy.steps[:last], remedy.steps[last:]
        self._lists_need_group = any(rule.user_groups for rule in self._choosing)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a remedy's file. One that is damaged, or too new, raises `InputError`."""
        try:
            content = Path(path).read_bytes()
        except OSError as error:
            raise InputError(f"The remedy {path} cannot be read: {error.strerror}.") from None
        return cls(RemedyFile.from_json(content, str(path)))

    def __repr__(self) -> str:
        return f"<Reranker: {self.remedy.description}; lists of {self.remedy.list_size}>"

    def needs_user_group(self, scores: bool = False) -> bool:
        """Return True if lists depend on the user's group, or with `scores`, if new scores do."""
        return self._lists_need_group or (scores and bool(self._groups))

    def rerank_one(
        self,
        items: Sequence[Any] | np.ndarray,
        scores: Sequence[float] | Floats | None = None,
        *,
        user: Any = None,
        user_group: Any = None,
    ) -> np.ndarray:
        """Return one request's list: the ids of the best of `items`, from best to worst.

        Args:
            items: The candidates' ids, as a flat array.
            scores: One score for each candidate. If the remedy was fitted to ranks, they only put
                the items in order, and may be left out if the items are in order.
            user: The user's id. Without it, ties between equal scores are broken at random.
            user_group: The label of her group, if the remedy has `user_groups`; "" if unknown.
        """
        items = np.asarray(items)
        if items.ndim != 1:
            raise InputError("items must be one request's candidates: a flat array of ids.")
        values = self._scores_of(items, scores)
        ids = items.tolist()
        if len(set(ids)) < len(ids) or not np.isfinite(values).all():
            kept = _best_of_each(ids, values)
            items, values, ids = items[kept], values[kept], [ids[n] for n in kept]
        if scores is not None and not self.remedy.input.scored:
            values[(-values).argsort(kind="stable")] = score_of_place(np.arange(len(ids)))
        item = np.fromiter(map(self._index.get, ids, repeat(-1)), np.intp, len(ids))
        if (spare := self.remedy.list_size - len(ids)) > 0:
            item, values = np.r_[item, [-1] * spare], np.r_[values, [-np.inf] * spare]
        if user_group is None and self._lists_need_group:
            raise InputError(self._needs_group(f'Pass {USER_GROUP}, or "" if it is not known.'))
        key = random.getrandbits(32) if user is None else user_key(_text(user))
        requests = Requests(item[None], np.array([[key]]), np.array([[self._group(user_group)]]))
        places, _ = self._choose(values[None], requests)
        return items[places[0, : len(ids)]]

    def rerank(
        self,
        candidates: "pd.DataFrame",
        *,
        seen: "pd.DataFrame | None" = None,
        scores: bool = False,
    ) -> "pd.DataFrame":
        """Return each request's list, as a table with the columns user, item and rank.

        Args:
            candidates: A table with the columns user, item, and score or rank. A `request` column
                lets a user have several lists, or stands in for her id.
            seen: A table with the user and item of pairs to leave out, as the audit leaves out
                those that were rated.
            scores: If true, the result also has a column with the new scores.
        """
        owners = [column for column in ("request", "user") if column in candidates]
        rows = self._eligible(candidates, owners, seen)
        request, source = rows["request"].to_numpy(), rows.index.to_numpy()
        start = np.flatnonzero(np.diff(request, prepend=-1))
        sizes, firsts = np.diff(start, append=len(rows)), candidates.iloc[source[start]]
        keys, groups = _keys(firsts, owners), self._user_groups(firsts, scores)
        item, values = rows["known"].to_numpy(), rows["score"].to_numpy()
        if 2 * (new := np.count_nonzero(item < 0)) > len(item):
            warnings.warn(
                f"{new:,} of {len(item):,} candidates are items that the remedy does not know. "
                f"Check the ids, which should look like {self.remedy.items[0]!r}, or fit it again.",
                stacklevel=2,
            )

        size = self.remedy.list_size
        chosen, final = np.full((len(start), size), -1), np.full((len(start), size), -np.inf)
        for block in _blocks(sizes):
            slots = np.arange(max(sizes[block].max(), size))
            filled = slots < sizes[block, None]
            at = np.where(filled, start[block, None] + slots, 0)
            requests = Requests(np.where(filled, item[at], -1), keys[block], groups[block])
            places, new_scores = self._choose(np.where(filled, values[at], -np.inf), requests)
            chosen[block] = np.take_along_axis(at, places, axis=1)
            final[block] = self._rescored(new_scores, requests, places) if scores else new_scores
        listed = final > -np.inf
        lists = candidates[[*owners, "item"]].iloc[source[chosen[listed]]].reset_index(drop=True)
        lists["rank"] = np.nonzero(listed)[1] + 1
        return lists.assign(score=final[listed]) if scores else lists

    def _choose(self, scores: Floats, requests: Requests) -> tuple[Ints, Floats]:
        """Return the columns that make each row's list, and their scores. Empty slots are last."""
        row = np.arange(len(scores))[:, None]
        item, places = requests.item, None
        if self._choosing:
            scores = scores.astype(self._precision)
        for rule in self._choosing:
            if rule.depth:
                best = self._best(scores, item, max(rule.depth, self.remedy.list_size))
                scores, item = scores[row, best], item[row, best]
                places = best if places is None else places[row, best]
            scores = rule.rescore(scores, Requests(item, requests.key, requests.group))
        best = self._best(scores, item, self.remedy.list_size)
        if self._choosing and self._choosing[-1].keeps_order:
            best.sort(axis=1)
        return best if places is None else places[row, best], scores[row, best]

    def _best(self, scores: Floats, item: Ints, count: int) -> Ints:
        return np.lexsort((self._tie_rank[item], -scores))[:, :count]

    def _rescored(self, scores: Floats, requests: Requests, places: Ints) -> Floats:
        """Apply the trailing steps, which change scores but nobody's list."""
        listed = requests._replace(item=np.take_along_axis(requests.item, places, axis=1))
        for rule in self._after:
            scores = rule.rescore(scores.astype(self._precision), listed)
        return scores

    def _scores_of(self, items: np.ndarray, scores: Sequence[float] | Floats | None) -> Floats:
        if scores is None:
            if self.remedy.input.scored:
                raise InputError("This remedy was fitted to scores. Give each candidate's score.")
            return score_of_place(np.arange(len(items)))
        try:
            values = np.array(scores, np.float64)
        except (TypeError, ValueError):
            raise InputError("scores must be numbers.") from None
        if values.shape != items.shape:
            raise InputError(f"There are {len(items):,} items, and {values.size:,} scores.")
        return values

    def _eligible(
        self, candidates: "pd.DataFrame", owners: list[str], seen: "pd.DataFrame | None"
    ) -> "pd.DataFrame":
        """Return the candidates that may be listed, sorted by request.

        The columns include `request`, `score`, and `known`, which is the item's index in the remedy
        or -1. The index is the row's position in `candidates`.
        """
        import pandas as pd  # here, so that `rerank_one` works without pandas

        if not owners or "item" not in candidates or not candidates.columns.is_unique:
            raise InputError(
                "The candidates need one column named item, and one named user or request. "
                f"They have: {', '.join(map(str, candidates.columns)) or 'none'}."
            )
        if candidates[owners].isna().all(axis=1).any():
            raise InputError(f"A candidate has no {' and no '.join(owners)}, so it is in no list.")
        codes, ids = pd.factorize(candidates["item"])
        known = np.array([*(self._index.get(_text(item), -1) for item in ids.tolist()), -1])
        request = candidates.groupby(owners, sort=False, dropna=False).ngroup().to_numpy()
        order, score = self._order_and_score(candidates)
        rows = pd.DataFrame({"request": request, "item": codes, "order": order, "score": score})
        rows = rows[(codes >= 0) & np.isfinite(order) & np.isfinite(score)]
        rows = rows.iloc[np.lexsort((rows["order"], rows["request"]))]
        if (repeated := rows.duplicated(["request", "item"])).any():
            rows = rows[~rows.duplicated(["request", "item", "order"])]
        if self._is_ranked(candidates) and rows.duplicated(["request", "order"]).any():
            raise InputError(
                "Two candidates of one list have the same rank. If a user has several lists, tell "
                "them apart in a column named request."
            )
        place = rows.groupby("request").cumcount()
        if not self.remedy.input.scored:
            rows["score"] = score_of_place(place.to_numpy())
        eligible = ~repeated[rows.index]
        if seen is not None:
            shown = (place < self.remedy.list_size) & (self.remedy.input.kind == "lists")
            eligible &= shown | ~_among(candidates, seen)[rows.index]
        return rows[eligible].assign(known=lambda kept: known[kept["item"]])

    def _is_ranked(self, candidates: "pd.DataFrame") -> bool:
        return "rank" in candidates and self.remedy.input.kind == "lists"

    def _order_and_score(self, candidates: "pd.DataFrame") -> tuple[Floats, Floats]:
        """Return a key that sorts rows as they were ranked, and their scores (0 if unused)."""
        rank, score = (_numbers(candidates, column) for column in ("rank", "score"))
        given = self.remedy.input
        if given.scored and score is None:
            raise InputError(
                "This remedy was fitted to scores. Give the candidates a score column."
            )
        if rank is None or not self._is_ranked(candidates):
            rank = np.arange(len(candidates), dtype=np.float64) if score is None else -score
        return rank, score if given.scored and score is not None else np.zeros(len(rank))

    def _user_groups(self, requests: "pd.DataFrame", scores: bool) -> Ints:
        if not self.needs_user_group(scores):
            return np.full((len(requests), 1), -1)
        names = (USER_GROUP, self.remedy.user_attribute)
        if (column := next((name for name in names if name in requests), None)) is None:
            raise InputError(self._needs_group(f"Give the candidates a column {USER_GROUP}."))
        codes, labels = requests[column].factorize()
        return np.array([*map(self._group, labels), -1])[codes, None]

    def _group(self, label: Any) -> int:
        if label is None or label != label or not self._groups or not (text := _text(label)):
            return -1
        if (code := self._groups.get(text, self._groups.get(text.casefold()))) is None:
            raise InputError(self._needs_group(f"It got {text!r}. Leave an unknown group empty."))
        return code

    def _needs_group(self, advice: str) -> str:
        labels = ", ".join(map(repr, self.remedy.user_groups))
        return (
            f"This remedy needs each user's group by {self.remedy.user_attribute}: "
            f"one of {labels}. {advice}"
        )


def _text(value: Any) -> str:
    """Spell an id as the audit does, so that 7, 7.0 and "7" are the same id."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value).strip()


def _is_integer(text: str) -> bool:
    digits = text.removeprefix("-")
    return digits.isdecimal() and len(digits) < 40 and str(int(text)) == text


def _best_of_each(ids: list[Any], scores: Floats) -> list[int]:
    """Return the position of each distinct item's highest finite score."""
    best: dict[Any, int] = {}
    for place in np.flatnonzero(np.isfinite(scores)).tolist():
        if scores[place] > scores[best.setdefault(ids[place], place)]:
            best[ids[place]] = place
    return sorted(best.values())


def _numbers(candidates: "pd.DataFrame", column: str) -> Floats | None:
    if column not in candidates:
        return None
    try:
        return candidates[column].to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"The candidates' column {column} must hold numbers.") from None


def _keys(requests: "pd.DataFrame", owners: list[str]) -> Ints:
    """Return each request's `user_key`: of its user's id, or else of its own id."""
    ids = requests[owners[-1]].astype(object).fillna(requests[owners[0]].astype(object))
    return np.array([user_key(_text(value)) for value in ids], np.int64)[:, None]


def _among(candidates: "pd.DataFrame", seen: "pd.DataFrame") -> np.ndarray:
    """Return True for each candidate whose user and item are a row of `seen`."""
    import pandas as pd  # here, so that `rerank_one` works without pandas

    ours, theirs = np.zeros(len(candidates), np.int64), np.zeros(len(seen), np.int64)
    matched = np.ones(len(seen), dtype=bool)
    for side in ("user", "item"):
        if side not in seen or side not in candidates:
            raise InputError("seen and the candidates both need the columns user and item.")
        (own, own_ids), (other, other_ids) = candidates[side].factorize(), seen[side].factorize()
        code = {_text(value): n for n, value in enumerate(own_ids.tolist())}
        other = np.array([*(code.get(_text(value), -1) for value in other_ids.tolist()), -1])[other]
        width, matched = len(own_ids) + 1, matched & (other >= 0)
        ours, theirs = ours * width + own + 1, theirs * width + other + 1
    return pd.Index(ours).isin(theirs[matched])


def _blocks(sizes: Ints) -> Iterator[Ints]:
    """Yield blocks of requests of similar size, so that a large one does not pad all others."""
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        count = max(BLOCK_CELLS // sizes[order[0]], 1)
        yield order[:count]
        order = order[count:]
