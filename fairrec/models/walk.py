"""P3α and RP³β: three-step random walks over the relevant training ratings."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, spread
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.keys import EMPTY, key_of, replace_worst, score_of
from fairrec.models.lanes import LANES
from fairrec.models.scorer import BLOCK_CELLS, HELD_PER_SLOT, CatalogueScorer, Model, blocks
from fairrec.progress import Progress, no_progress
from fairrec.sparse import Rows, bucket

u64 = np.uint64
USERS_AT_ONCE = 4096
_LEAST = np.finfo(np.float32).smallest_subnormal


@dataclass(frozen=True)
class Similarity(CatalogueScorer):
    """A sparse matrix. As items × items, a user's scores are the sum of her liked items' rows."""

    rows: Rows
    weights: Floats

    def block(self, training: Training, users: slice) -> Floats:
        rows = np.arange(users.start, users.stop, dtype=np.int32)
        return self.product(training.liked, rows, training.n_items)

    def product(self, left: Rows, rows: Ints, width: int) -> Floats:
        """Some rows of a binary sparse matrix, times this one, as a dense block."""
        out = np.zeros((len(rows), width), np.float32)
        _add_rows(rows, *left, *self.rows, self.weights, out)
        return out

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        scores = np.empty(len(pairs), np.float32)
        asked = pairs.by_user(training.n_users)

        def score(users: slice) -> None:
            liked, wanted = (_of_users(rows, users) for rows in (training.liked, asked))
            _score_pairs(liked, self.rows, self.weights, training.n_items, wanted, scores)

        spread(
            score, list(blocks(training.n_users, BLOCK_CELLS // USERS_AT_ONCE)), training.threads
        )
        return scores

    def held(self, training: Training, keep: Keep) -> int:
        return HELD_PER_SLOT * keep.size * keep.runs(training)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        if keep is None:
            return super().candidates(training, users, keep)
        runs, run_of, ties = keep.runs(training), keep.run_of_items(training), training.ties
        rated = ties.order[: training.n_items - len(training.unrated_items)]
        liked, seen = (_of_users(rows, users) for rows in (training.liked, training.seen))
        heaps = np.full(((users.stop - users.start) * runs, keep.size), EMPTY)
        spares = bucket(run_of[rated], runs, rated)
        _search(liked, seen, self.rows, self.weights, ties.rank, run_of, spares, heaps)
        found = Candidates.of_keys(heaps, keep.size, ties)
        return Candidates(*(t.reshape(-1, runs * keep.size) for t in (found.items, found.scores)))


def _of_users(rows: Rows, users: slice) -> Rows:
    return Rows(rows.start[users.start : users.stop + 1], rows.members)


class P3alpha(Model):
    """Walk item → user → item, with both transition probabilities raised to α."""

    title: ClassVar[str] = "P3α"

    model: Literal["p3alpha"] = "p3alpha"
    alpha: float = Field(1, ge=0, le=4, description="α, the power on each transition")
    neighbours: int = Field(200, ge=1, le=5000, description="Similar items kept for each item")

    def fit(self, training: Training, progress: Progress = no_progress) -> Similarity:
        liked, n_items = training.liked, training.n_items
        user = np.repeat(np.arange(training.n_users, dtype=np.int32), liked.sizes)
        fans = bucket(liked.members, n_items, user)
        # The item → user step scales a whole row, which the normalisation below undoes.
        onward = np.maximum(liked.sizes, 1)[user] ** -self.alpha
        onward *= self._discount(np.maximum(fans.sizes, 1))[liked.members]
        weights = onward.astype(np.float32)

        each = Rows(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32))
        walk = Similarity(liked, weights)
        source, target, weight = self._strongest(fans, walk, training, progress)
        weight /= np.bincount(source, weight, n_items)[source].astype(np.float32)
        columns = _matrix(target, source, weight, n_items)
        target, source, weight = self._strongest(each, columns, training, no_progress)
        return _matrix(source, target, weight, n_items)

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        return 36 * training_rows + 20 * items * min(self.neighbours, items)

    def nanoseconds(self, training_rows: int, users: int, items: int) -> float:
        kept = min(self.neighbours, items)
        return training_rows * (training_rows / max(users, 1) + kept) / 2 + 50 * items * kept

    def _discount(self, popularity: Ints) -> Floats:
        return np.ones(len(popularity))

    def _strongest(
        self, left: Rows, right: Similarity, training: Training, progress: Progress
    ) -> tuple[Ints, Ints, Floats]:
        """Row, column and value of each row's largest entries in a product, off the diagonal."""
        n_items = training.n_items
        everything = np.arange(n_items, dtype=np.int32)
        terms = np.diff(np.r_[0, right.rows.sizes[left.members].cumsum()][left.start])
        # Rows with few terms go together, so that a long tail never pays for the catalogue's width.
        order = np.argsort(terms, kind="stable").astype(np.int32)

        def cut(run: slice) -> tuple[Ints, Ints, Floats]:
            rows, width = order[run], max(terms[order[run]].max(), 1)
            if 4 * width < n_items:
                shape = (len(rows), width)
                block = Candidates(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
                _gather(rows, *left, *right.rows, right.weights, n_items, block.items, block.scores)
            else:
                block = Candidates(everything[None], right.product(left, rows, n_items))
                block.scores[np.arange(len(rows)), rows] = 0
            best = block.best(min(self.neighbours, width), training.ties, above=0)
            progress(run.stop / n_items)
            kept = best.items >= 0
            return np.repeat(rows, kept.sum(axis=1)), best.items[kept], best.scores[kept]

        parts = spread(cut, list(blocks(n_items, n_items)), training.threads)
        row, column, value = map(np.concatenate, zip(*parts, strict=True))
        return row, column, value


class RP3beta(P3alpha):
    """P3α with each destination divided by its popularity to the power β."""

    title: ClassVar[str] = "RP³β"

    model: Literal["rp3beta"] = "rp3beta"  # type: ignore[assignment]
    beta: float = Field(0.3, ge=0, le=3, description="β, the power on popularity")

    def _discount(self, popularity: Ints) -> Floats:
        return popularity**-self.beta


def _matrix(row: Ints, column: Ints, value: Floats, size: int) -> Similarity:
    order = bucket(row, size)
    return Similarity(Rows(order.start, column[order.members]), value[order.members])


@kernel()
def _add_row(members: Ints, start: Ints, columns: Ints, weights: Floats, line: Floats) -> int:
    """Returns the number of terms."""
    terms = 0
    for member in members:
        terms += start[member + 1] - start[member]
        for at in range(u64(start[member]), u64(start[member + 1])):
            line[np.uint32(columns[at])] += weights[at]
    return terms


@kernel()
def _add_rows(
    rows: Ints, left: Ints, members: Ints, start: Ints, columns: Ints, weights: Floats, out: Floats
) -> None:
    for n in range(len(rows)):
        _add_row(members[left[rows[n]] : left[rows[n] + 1]], start, columns, weights, out[n])


@kernel()
def _gather(
    rows: Ints,
    left: Ints,
    members: Ints,
    start: Ints,
    columns: Ints,
    weights: Floats,
    width: int,
    items: Ints,
    values: Floats,
) -> None:
    """Like `_add_rows`, but lists each row's entries other than 0 and the diagonal."""
    line = np.zeros(width, np.float32)
    for n in range(len(rows)):
        own, size = members[left[rows[n]] : left[rows[n] + 1]], 0
        _add_row(own, start, columns, weights, line)
        line[rows[n]] = 0
        for member in own:
            for column in columns[start[member] : start[member + 1]]:
                if line[column]:
                    items[n, size], values[n, size], line[column] = column, line[column], 0
                    size += 1


@kernel()
def _score_pairs(
    liked: Rows, similar: Rows, weights: Floats, width: int, asked: Rows, scores: Floats
) -> None:
    """Sum each user's line, read what is asked for, and wipe it in the cheaper of two ways."""
    line = np.zeros(width, np.float32)
    start, columns = similar
    for user in range(len(asked.start) - 1):
        if asked.start[user] == asked.start[user + 1]:
            continue
        own = liked.members[liked.start[user] : liked.start[user + 1]]
        terms = _add_row(own, start, columns, weights, line)
        for at in range(asked.start[user], asked.start[user + 1]):
            scores[at] = line[asked.members[at]]
        if LANES * terms > width:
            for item in range(width):
                line[item] = 0
            continue
        for member in own:
            for at in range(u64(start[member]), u64(start[member + 1])):
                line[np.uint32(columns[at])] = 0


@kernel()
def _search(
    liked: Rows,
    seen: Rows,
    similar: Rows,
    weights: Floats,
    tie_rank: Ints,
    run_of: Ints,
    spares: Rows,
    heaps: Ints,
) -> None:
    """Fill a heap for each user and run with the items that her rows touch.

    Every other item scores 0, so what room is left goes to `spares`, which are in tie order.
    """
    runs, (start, columns) = len(spares.start) - 1, similar
    line, settled_for = np.zeros(len(tie_rank), np.float32), np.full(len(tie_rank), -1, np.int32)
    for user in range(len(seen.start) - 1):
        own = liked.members[liked.start[user] : liked.start[user + 1]]
        _add_row(own, start, columns, weights, line)
        for at in range(seen.start[user], seen.start[user + 1]):
            line[seen.members[at]], settled_for[seen.members[at]] = 0, user
        floor = _LEAST
        for member in own:
            for at in range(u64(start[member]), u64(start[member + 1])):
                item = np.uint32(columns[at])
                score, line[item] = line[item], 0
                if score >= floor:
                    heap, key = user * runs + run_of[item], key_of(score, tie_rank[item])
                    if key < heaps[heap, 0]:
                        replace_worst(heaps, heap, key)
                        settled_for[item] = user
                        if runs == 1:
                            floor = max(_LEAST, score_of(heaps[heap, 0]))
        for run in range(runs):
            for at in range(spares.start[run], spares.start[run + 1]):
                spare = spares.members[at]
                key = key_of(0, tie_rank[spare])
                if key > heaps[user * runs + run, 0]:
                    break
                if settled_for[spare] != user:
                    replace_worst(heaps, user * runs + run, key)
