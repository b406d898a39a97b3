"""Fixtures for the tests of reading and of the data model."""

import io
import zipfile
from pathlib import Path

import pytest

from fairrec.data.spec import DataSpec, OutputSpec
from fairrec.reading.load import load
from fairrec.reading.tables import read_table


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "data"


@pytest.fixture
def read():
    """Load files from their contents. `how` is the reading of the ratings file."""

    def read(ratings=None, how=None, **settings):
        kinds = ("users", "items", "heldout", "lists", "scores")
        files = {"ratings": ratings} | {kind: settings.pop(kind, None) for kind in kinds}
        files = {name: content for name, content in files.items() if content is not None}
        outputs = [OutputSpec(name, name) for name in ("lists", "scores") if name in files]
        named = {name: name for name in files if name not in ("lists", "scores")}
        settings.setdefault("reading", {"ratings": how} if how else {})

        def opener(name, reading):
            content = files[name]
            content = content.encode() if isinstance(content, str) else content
            return read_table(content, name, reading)

        dataset, filled = load(DataSpec(**named, **settings), opener, outputs)
        again, refilled = load(filled, opener, outputs)
        assert (pairs_of(again), refilled) == (pairs_of(dataset), filled)
        return dataset

    return read


def pairs_of(dataset):
    ids = zip(dataset.user_ids[dataset.user], dataset.item_ids[dataset.item], strict=True)
    return dict(zip(ids, dataset.relevant.tolist(), strict=True))


@pytest.fixture
def pairs():
    """A dataset as {(user id, item id): relevant}."""
    return pairs_of


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()
