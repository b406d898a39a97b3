"""P3α and RP³β: three-step random walks over the relevant training ratings."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, spread
from fairrec.data.training import Pairs, Training
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.keys import EMPTY, key_of, prune, replace_worst, score_of
from fairrec.models.lanes import LANES, everywhere, load, prefetch, reaching, store
from fairrec.models.scorer import BLOCK_CELLS, CELLS_PER_SLOT, CatalogueScorer, Model, blocks
from fairrec.progress import Progress, no_progress
from fairrec.sparse import Rows, bucket

u64 = np.uint64
USERS_AT_ONCE = 4096
ROWS_AHEAD = 2
_LEAST = np.finfo(np.float32).smallest_subnormal


@dataclass(frozen=True)
class Similarity(CatalogueScorer):
    """A sparse matrix, usually items × items. A user's scores add up her liked items' rows."""

    rows: Rows
    weights: Floats
    divisor: Floats | None = None
    """If set, each item's score is divided by its entry."""

    def divided(self, divisor: Floats) -> "Similarity | None":
        return replace(self, divisor=divisor) if self.divisor is None else None

    def block(self, training: Training, users: slice) -> Floats:
        out = np.zeros((users.stop - users.start, training.n_items), np.float32)
        _add_rows(training.liked.run(users), self.rows, self.weights, out)
        return out if self.divisor is None else out / self.divisor

    def transposed(self) -> "Similarity":
        """Return the transpose. The matrix must be square."""
        size = len(self.rows.sizes)
        start, order = bucket(self.rows.members, size)
        return Similarity(Rows(start, self.rows.owners[order]), self.weights[order])

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        scores = np.empty(len(pairs), np.float32)
        asked = pairs.by_user(training.n_users)

        def score(users: slice) -> None:
            liked, wanted = (rows.run(users) for rows in (training.liked, asked))
            _score_pairs(liked, self.rows, self.weights, training.n_items, wanted, scores)

        runs = blocks(training.n_users, BLOCK_CELLS // USERS_AT_ONCE)
        spread(score, list(runs), training.threads)
        return scores if self.divisor is None else scores / self.divisor[pairs.item]

    def cells_per_user(self, training: Training, keep: Keep) -> int:
        return CELLS_PER_SLOT * keep.size * keep.runs(training)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        if keep is None:
            return super().candidates(training, users, keep)
        runs, run_of, ties = keep.runs(training), keep.run_of_items(training), training.ties
        rated = ties.order[: training.n_items - len(training.unrated_items)]
        liked, seen = (rows.run(users) for rows in (training.liked, training.seen))
        heaps = np.full(((users.stop - users.start) * runs, keep.size), EMPTY)
        spares = bucket(run_of[rated], runs, rated)
        divisor = np.ones(training.n_items, np.float32) if self.divisor is None else self.divisor
        _search(liked, seen, self.rows, self.weights, divisor, ties.rank, run_of, spares, heaps)
        found = Candidates.of_keys(heaps, keep.size, ties)
        return Candidates(*(t.reshape(-1, runs * keep.size) for t in (found.items, found.scores)))


class P3alpha(Model):
    """Walk item → user → item, with both transition probabilities raised to α."""

    title: ClassVar[str] = "P3α"

    model: Literal["p3alpha"] = "p3alpha"
    alpha: float = Field(1, ge=0, le=4, description="α, the power on each transition")
    neighbours: int = Field(200, ge=1, le=5000, description="Similar items kept for each item")

    def fit(self, training: Training, progress: Progress = no_progress) -> Similarity:
        liked, n_items = training.liked, training.n_items
        fans = bucket(liked.members, n_items, liked.owners)
        # The item → user step scales a whole row, which the normalisation below undoes.
        onward = np.repeat(np.maximum(liked.sizes, 1) ** -self.alpha, liked.sizes)
        onward *= self._discount(np.maximum(fans.sizes, 1))[liked.members]
        walk = Similarity(liked, onward.astype(np.float32))
        del onward
        walk = self._strongest(fans, walk, training, progress)
        totals = np.bincount(walk.rows.owners, walk.weights, n_items).astype(np.float32)
        walk = Similarity(walk.rows, walk.weights / totals.repeat(walk.rows.sizes)).transposed()
        each = Rows(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32))
        return self._strongest(each, walk, training, no_progress).transposed()

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        return 20 * training_rows + 12 * items * min(self.neighbours, items)

    def nanoseconds(self, training_rows: int, users: int, items: int) -> float:
        kept = min(self.neighbours, items)
        return training_rows * (training_rows / max(users, 1) + kept) / 2 + 50 * items * kept

    def nanoseconds_per_list(self, items: int) -> float:
        return 5 * self.neighbours

    def _discount(self, popularity: Ints) -> Floats:
        return np.ones(len(popularity))

    def _strongest(
        self, left: Rows, right: Similarity, training: Training, progress: Progress
    ) -> Similarity:
        """Multiply a binary matrix by `right`, and keep each row's largest off-diagonal entries."""
        ties, count = training.ties, min(self.neighbours, training.n_items)
        # In tie order the popular items lie together, where the processor's cache keeps them.
        ranked = Rows(right.rows.start, ties.rank[right.rows.members])

        def cut(rows: slice) -> tuple[Ints, Ints, Floats]:
            keys = np.full((rows.stop - rows.start, 2 * count), EMPTY)
            own = left.run(rows)
            _largest(own, ranked, right.weights, ties.rank[rows], training.n_items, keys)
            best = Candidates.of_keys(keys, count, ties)
            progress(rows.stop / training.n_items)
            kept = best.items >= 0
            return kept.sum(axis=1), best.items[kept], best.scores[kept]

        parts = spread(cut, list(blocks(training.n_items, 4 * count)), training.threads)
        sizes, columns, weights = map(np.concatenate, zip(*parts, strict=True))
        return Similarity(Rows(np.append(0, sizes.cumsum()), columns), weights)


class RP3beta(P3alpha):
    """P3α with each destination divided by its popularity to the power β."""

    title: ClassVar[str] = "RP³β"

    model: Literal["rp3beta"] = "rp3beta"  # type: ignore[assignment]
    beta: float = Field(0.3, ge=0, le=3, description="β, the power on popularity")

    def _discount(self, popularity: Ints) -> Floats:
        return popularity**-self.beta


@kernel()
def _add_row(members: Ints, matrix: Rows, weights: Floats, line: Floats) -> int:
    """Add some rows of a matrix to `line`. Returns the number of terms."""
    (start, columns), terms = matrix, 0
    for n, member in enumerate(members):
        ahead = start[members[min(n + ROWS_AHEAD, len(members) - 1)]]
        for at in range(ahead, ahead + 4 * LANES, LANES):
            prefetch(columns, at)
            prefetch(weights, at)
        terms += start[member + 1] - start[member]
        for at in range(u64(start[member]), u64(start[member + 1])):
            line[np.uint32(columns[at])] += weights[at]
    return terms


@kernel()
def _add_rows(left: Rows, matrix: Rows, weights: Floats, out: Floats) -> None:
    for n in range(len(out)):
        _add_row(left.members[left.start[n] : left.start[n + 1]], matrix, weights, out[n])


@kernel(forceinline=True)
def _take(line: Floats, column: int, worst: int, keys: Ints, size: int) -> int:
    """Move an entry from the line to `keys[size]`, and count it if it is good enough."""
    key = keys[u64(size)] = key_of(line[u64(column)], column)
    line[u64(column)] = 0
    return size + (key <= worst)


@kernel()
def _largest(
    left: Rows, matrix: Rows, weights: Floats, diagonal: Ints, width: int, out: Ints
) -> None:
    """Fill each row of `out` with keys of `left` × `matrix`, unordered.

    They include the row's best `out.shape[1] // 2` entries.
    """
    (start, columns), count, room = matrix, out.shape[1] // 2, out.shape[1]
    table = np.zeros((width // LANES + 1, LANES), np.float32)
    line, keys = table.ravel(), np.empty(width + LANES + 1, np.int64)
    for row in range(len(out)):
        own = left.members[left.start[row] : left.start[row + 1]]
        terms = _add_row(own, matrix, weights, line)
        line[diagonal[row]], size, worst = 0, 0, key_of(_LEAST, width)
        is_dense = 4 * terms > width
        for part in range(len(table) if is_dense else len(own)):
            if not is_dense:
                for at in range(u64(start[own[part]]), u64(start[own[part] + 1])):
                    size = _take(line, np.uint32(columns[at]), worst, keys, size)
            elif reaching(load(table, part), score_of(worst)):
                for column in range(part * LANES, (part + 1) * LANES):
                    size = _take(line, column, worst, keys, size)
            else:
                store(table, part, everywhere(0))
            if size > 2 * room:
                size, worst = prune(keys, size, count, room)
        for n in range(prune(keys, size, count, room)[0]):
            out[row, n] = keys[n]


@kernel()
def _score_pairs(
    liked: Rows, similar: Rows, weights: Floats, width: int, asked: Rows, scores: Floats
) -> None:
    """Score the pairs in `asked`, by summing each user's rows in one reused line of scores."""
    line = np.zeros(width, np.float32)
    start, columns = similar
    for user in range(len(asked.start) - 1):
        if asked.start[user] == asked.start[user + 1]:
            continue
        own = liked.members[liked.start[user] : liked.start[user + 1]]
        terms = _add_row(own, similar, weights, line)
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
    divisor: Floats,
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
        is_dense = _add_row(own, similar, weights, line) > len(line)
        for at in range(seen.start[user], seen.start[user + 1]):
            line[seen.members[at]], settled_for[seen.members[at]] = 0, user
        floor = _LEAST
        for member in own[: 1 if is_dense else len(own)]:  # if dense, one pass over all items
            first, last = (0, len(line)) if is_dense else (start[member], start[member + 1])
            for at in range(u64(first), u64(last)):
                item = np.uint32(at) if is_dense else np.uint32(columns[at])
                score, line[item] = line[item], 0
                if score >= floor and score / divisor[item] >= floor:
                    score /= divisor[item]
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
