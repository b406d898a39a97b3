"""P3α and RP³β: three-step random walks over the relevant training ratings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, spread
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates
from fairrec.models.scorer import CatalogueScorer, Model, Progress, blocks, silent
from fairrec.sparse import Rows, bucket

u64 = np.uint64


@dataclass(frozen=True)
class Similarity(CatalogueScorer):
    """A sparse item × item matrix. A user's scores are the sum of her liked items' rows."""

    rows: Rows
    weights: Floats

    def block(self, training: Training, users: slice) -> Floats:
        return _product(training.liked, users, self.rows, self.weights, training.n_items)

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        scores = np.empty(len(pairs), np.float32)
        start = pairs.by_user(training.n_users).start
        for users in blocks(training.n_users, training.n_items):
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

    def fit(self, training: Training, progress: Progress = silent) -> Similarity:
        liked, n_items = training.liked, training.n_items
        user = np.repeat(np.arange(training.n_users, dtype=np.int32), liked.sizes)
        fans = bucket(liked.members, n_items, user)
        # The item → user step scales a whole row, which the normalisation below undoes.
        onward = np.maximum(liked.sizes, 1)[user] ** -self.alpha
        onward *= self._discount(np.maximum(fans.sizes, 1))[liked.members]
        weights = onward.astype(np.float32)

        def walk(items: slice) -> Floats:
            block = _product(fans, items, liked, weights, n_items)
            np.fill_diagonal(block[:, items], 0)
            progress(items.stop / n_items)
            return block

        source, target, weight = self._strongest(walk, training)
        weight /= np.bincount(source, weight, n_items)[source].astype(np.float32)

        columns = _matrix(target, source, weight, n_items)
        each = Rows(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32))
        target, source, weight = self._strongest(
            lambda items: _product(each, items, columns.rows, columns.weights, n_items), training
        )
        return _matrix(source, target, weight, n_items)

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        return 36 * training_rows + 48 * items * min(self.neighbours, items)

    def _discount(self, popularity: Ints) -> Floats:
        return np.ones(len(popularity))

    def _strongest(
        self, dense: Callable[[slice], Floats], training: Training
    ) -> tuple[Ints, Ints, Floats]:
        """The row, column and value of each row's largest positive entries."""
        n_items = training.n_items
        everything = np.arange(n_items, dtype=np.int32)[None]

        def cut(run: slice) -> tuple[Ints, Ints, Floats]:
            block = Candidates(everything, dense(run))
            best = block.best(min(self.neighbours, n_items), training.ties, above=0)
            kept = best.items >= 0
            rows = np.repeat(everything[0, run], kept.sum(axis=1))
            return rows, best.items[kept], best.scores[kept]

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


def _product(left: Rows, rows: slice, right: Rows, weights: Floats, width: int) -> Floats:
    """Some rows of a binary sparse matrix, times a weighted one, as a dense block."""
    out = np.zeros((rows.stop - rows.start, width), np.float32)
    _add_rows(left.start[rows.start : rows.stop + 1], left.members, *right, weights, out)
    return out


@kernel()
def _add_rows(
    start: Ints, members: Ints, right_start: Ints, columns: Ints, weights: Floats, out: Floats
) -> None:
    for row in range(len(out)):
        line = out[row]
        for member in members[start[row] : start[row + 1]]:
            for at in range(u64(right_start[member]), u64(right_start[member + 1])):
                line[np.uint32(columns[at])] += weights[at]
