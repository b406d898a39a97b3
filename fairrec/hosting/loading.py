"""A link's tables and its dataset, kept in memory for the few audits that were used last."""

import pyarrow as pa
import pyarrow.parquet as pq

from fairrec.audit import logs
from fairrec.audit.auditor import Auditor
from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.data.dataset import Dataset
from fairrec.hosting import demo
from fairrec.hosting.budget import Reserve
from fairrec.hosting.recent import Recent
from fairrec.hosting.uploads import Uploads
from fairrec.hosting.visit import Visit, check_files
from fairrec.progress import checkpoint
from fairrec.reading.archives import read_file
from fairrec.reading.tables import Table
from fairrec.store.config import MB
from fairrec.store.keys import fingerprint

KEPT_BYTES = 128 * MB
"""For tables, and as much again for datasets."""

KEPT_TABLES, KEPT_DATASETS = 32, 8
DATASET_BYTES_PER_ROW = 20
LOADING_BYTES_PER_CELL = 40


def _bytes_of(dataset: Dataset) -> int:
    logged = sum(log.nbytes for log in dataset.logs.values())
    return DATASET_BYTES_PER_ROW * len(dataset.user) + logged


class Loader:
    """Reads a visit's tables and dataset. It checks no rights: `Service` does."""

    def __init__(self, uploads: Uploads) -> None:
        self._uploads = uploads
        self._tables = Recent[Table](KEPT_TABLES, KEPT_BYTES, lambda table: table.cells.nbytes)
        self._datasets = Recent[tuple[Spec, Dataset]](
            KEPT_DATASETS, KEPT_BYTES, lambda pair: _bytes_of(pair[1])
        )

    def table(self, visit: Visit, name: str) -> Table:
        checkpoint()
        check_files([name], visit.files)
        if visit.saved is None:
            return demo.table(name)
        path = self._uploads.table_path(visit.saved, visit.saved.tables[name])
        return self._tables.make(
            (visit.scope, path.name), lambda: Table.from_parquet(read_file(path, path.name))
        )

    def dataset(self, visit: Visit, reserve: Reserve) -> tuple[Spec, Dataset]:
        """The data, and the spec with every guess filled in."""
        spec, tables = visit.spec, visit.saved and visit.saved.tables

        def load() -> tuple[Spec, Dataset]:
            reserve(LOADING_BYTES_PER_CELL * self._cells(visit))
            return Auditor.read(spec, lambda name, _: self.table(visit, name))

        key = visit.scope, fingerprint(spec.data, spec.outputs, logs.reranked(spec), tables)
        filled, dataset = self._datasets.make(key, load)
        return spec.model_copy(update={"data": filled.data}), dataset

    def forget(self, upload: str) -> None:
        self._tables.forget((upload,))
        self._datasets.forget((upload,))

    def _cells(self, visit: Visit) -> int:
        """How many there are in the files that the spec uses."""
        if (saved := visit.saved) is None:
            return 0
        total = 0
        for name in visit.spec.files():
            try:
                about = pq.read_metadata(self._uploads.table_path(saved, saved.tables[name]))
            except (OSError, pa.ArrowException):
                raise InputError(
                    f"The saved copy of {name} is damaged, or cannot be read."
                ) from None
            total += about.num_rows * about.num_columns
        return total
