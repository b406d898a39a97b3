import numpy as np
import pyarrow as pa
import pytest

from fairrec.data import ids


@pytest.mark.parametrize(("letters", "longest"), [("019", 18), ("019", 19), ("019a-", 4)])
def test_ids_are_sorted_by_length_first_only_if_all_are_digits(letters, longest):
    rng = np.random.default_rng(0)
    drawn = ["".join(rng.choice(list(letters), n)) for n in rng.integers(1, longest + 1, 500)]
    drawn.append("9" * longest)
    expected = sorted(set(drawn), key=lambda text: (len(text) * letters.isdigit(), text))
    assert ids.union([pa.array(drawn[:300]), pa.array(drawn[200:])]).to_pylist() == expected
