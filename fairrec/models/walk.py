"""P3α and RP³β: three-step random walks over the relevant training ratings."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, spread
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates
from fairrec.models.scorer import CatalogueScorer, Model, blocks
from fairrec.progress import Progress, checkpoint, no_progress
from fairrec.sparse import Rows, bucket

u64 = np.uint64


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
        start = pairs.by_user(training.n_users).start
        for users in blocks(training.n_users, training.n_items):
            checkpoint()
            run = slice(start[users.start], start[users.stop])
            block = self.block(training, users)
            scores[run] = block[pairs.user[run] - users.start, pairs.item[run]]
        return scores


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
def _add_row(members: Ints, start: Ints, columns: Ints, weights: Floats, line: Floats) -> None:
    for member in members:
        for at in range(u64(start[member]), u64(start[member + 1])):
            line[np.uint32(columns[at])] += weights[at]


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
