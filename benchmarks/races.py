"""fairrec against its peers on MovieLens 1M, with the same rows and the same two cores."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import fairrec
from benchmarks.common import FAIRREC, ROOT, fastest, process, ratio, table
from fairrec.audit.auditor import Auditor
from fairrec.audit.explore import ETAS
from fairrec.audit.spec import Spec
from fairrec.compute import serial_blas
from fairrec.data.groups import make_groups
from fairrec.data.spec import AttributeSpec
from fairrec.metrics.accuracy import list_accuracy
from fairrec.models import ALS, IndependentPMF, LogisticPMF, P3alpha
from fairrec.models.candidates import Keep
from fairrec.reading.load import Paths
from fairrec.reading.tables import read_table
from fairrec.stats.intervals import Resampler

SPEC = """
attribute = [{{ column = "year", cuts = [1990] }}]
[data]
ratings = "{0}/ratings.dat"
users = "{0}/users.dat"
items = "{0}/movies.dat"
[systems]
standard = {{ model = "logistic_pmf", regularization = 0.1 }}
enhanced = {{ model = "independent_pmf", regularization = 0.1, eta = 10 }}
"""


def run(data: Path, peers: Path) -> None:
    header = ("Work", "Peer", "Peer (s)", "fairrec (s)", "Ratio", "Goal", "Checked")
    with tempfile.TemporaryDirectory() as scratch, serial_blas:
        races = Races(data / "ml-1m", peers, Path(scratch))
        table("Against peers", header, map(Row.cells, races.rows()))
        command = (FAIRREC, "audit", Path(scratch) / "spec.toml", "--out", scratch)
        runs = [process(*command, NUMBA_CACHE_DIR=f"{scratch}/numba")[0] for _ in range(2)]
        table("Compiling kernels", ("The first audit (s)", "Each later one (s)"), [runs])


class Row(NamedTuple):
    work: str
    peer: str
    theirs: float
    ours: float
    goal: int | None
    """How many times faster ours should be."""
    checked: str = ""

    def cells(self) -> tuple[object, ...]:
        faster = ratio(self.theirs / self.ours, self.goal or 0)
        goal = f"{self.goal}×" if self.goal else ""
        return self.work, self.peer, self.theirs, self.ours, faster, goal, self.checked


class Races:
    def __init__(self, folder: Path, peers: Path, scratch: Path) -> None:
        self.folder, self.peers, self.scratch = folder, peers, scratch
        (scratch / "spec.toml").write_text(SPEC.format(folder))
        auditor = Auditor(*Auditor.read(Spec.from_toml(SPEC.format(folder)), Paths(folder)))
        study = auditor.study
        training, heldout = study.with_groups(0, study.fold(0, threads=2))
        self.training, self.heldout = training, heldout
        self.data = data = study.dataset

        text = pd.read_csv(folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 4])
        user, item = (
            data.user_ids.get_indexer(text[0].astype(str)),
            data.item_ids.get_indexer(text[2].astype(str)),
        )
        self.factors = ALS(regularization=30).fit(training)
        self.lists = self.factors.lists(training, 10)
        truth = heldout.take(heldout.relevant).by_user(data.n_users)
        self.ndcg = np.nan_to_num(list_accuracy(self.lists, truth)["ndcg"])
        self.gender = make_groups(data, [AttributeSpec(column="gender")]).codes
        np.savez(
            scratch / "data.npz",
            user=data.user,
            item=data.item,
            stars=text[4].to_numpy()[np.lexsort((item, user))],
            held=study.is_heldout(0),
            user_factors=self.factors.users,
            item_factors=self.factors.items,
            lists=self.lists,
            walk_lists=P3alpha().fit(training).lists(training, 10),
            per_user=self.ndcg,
            gender=self.gender,
        )

    def peer(self, race: str) -> dict[str, Any]:
        command = [self.peers, "-m", "benchmarks.peers", race, self.scratch / "data.npz"]
        output = subprocess.check_output(
            command, cwd=ROOT, env=os.environ | {"PYTHONWARNINGS": "ignore"}
        )
        return json.loads(output.splitlines()[-1])

    def fit_to(self, goal: float) -> tuple[float, float]:
        """The seconds and AUC of the fewest sweeps that reach the goal."""
        for sweeps in range(2, 40):
            model = LogisticPMF(regularization=0.3, sweeps=sweeps)
            seconds, scorer = fastest(lambda m=model: m.fit(self.training))
            auc = roc_auc_score(self.heldout.relevant, scorer.pairs(self.training, self.heldout))
            if auc >= goal:
                return seconds, auc
        raise AssertionError(f"AUC {goal} was not reached")

    def rows(self) -> Iterator[Row]:
        training = self.training
        for goal, race, name, times in [
            (0.816, "cornac", "Cornac MF", 2),
            (0.812, "lightfm", "LightFM, to its best", 10),
        ]:
            theirs, (seconds, auc) = self.peer(race), self.fit_to(goal)
            checked = f"AUC {auc:.4f}; peer {theirs['auc']:.4f}"
            yield Row(f"One fit to AUC ≥ {goal}", name, theirs["seconds"], seconds, times, checked)
        yield Row("The same", "LightFM, to 0.812", theirs["to_0.812"], seconds, None)

        yield self.whole_process()

        theirs = self.peer("recommend")
        seconds = fastest(lambda: self.factors.top(training, Keep(10)))[0]
        yield Row(
            "Top 10 from 64 factors",
            "implicit",
            theirs["seconds"],
            seconds,
            3,
            f"{theirs['agreement']:.2%} of slots equal",
        )
        yield self.list_metrics()

        theirs = self.peer("walk")
        seconds = fastest(lambda: P3alpha().fit(training).top(training, Keep(10)))[0]
        yield Row(
            "P3α fit and lists",
            "SciPy",
            theirs["seconds"],
            seconds,
            2,
            f"{theirs['agreement']:.2%} of slots equal",
        )

        models = [IndependentPMF(regularization=0.1, eta=eta) for eta in ETAS]
        cold = fastest(lambda: [model.fit(training) for model in models], 3)[0]
        seconds = fastest(lambda: list(models[0].fit_path(training, ETAS)), 3)[0]
        yield Row("Nine η", "Nine fits of our own", cold, seconds, 2)

        path = self.folder / "ratings.dat"
        pandas = fastest(lambda: pd.read_csv(path, sep="::", engine="python", header=None), 2)[0]
        yield Row(
            "Parse `ratings.dat`",
            "pandas",
            pandas,
            fastest(lambda: read_table(path, path.name))[0],
            10,
        )
        yield self.resampling()

    def whole_process(self) -> Row:
        ours = (FAIRREC, "audit", self.scratch / "spec.toml", "--out", self.scratch)
        theirs = (self.peers, "-m", "benchmarks.peer_audit", self.folder, self.scratch)
        # In turns, since times vary from minute to minute. The peer gets one and two BLAS threads.
        turns = [
            (process(*theirs, OPENBLAS_NUM_THREADS=threads)[0], process(*ours)[0])
            for threads in "1121"
        ]
        values = pd.read_csv(self.scratch / "metrics.csv").query("metric == 'auc'")["value"]
        peer = pd.read_csv(self.scratch / "peer.csv", index_col="system")["auc"]
        checked = f"AUC {values.iloc[0]:.4f}; peer {peer['standard']:.4f}"
        peers = "pandas, Cornac, implicit and RecTools"
        return Row("Files to report, whole process", peers, *np.min(turns, axis=0), 4, checked)

    def list_metrics(self) -> Row:
        theirs, held = self.peer("rectools"), self.heldout.take(self.heldout.relevant)
        user, place = np.indices(self.lists.shape).reshape(2, -1)
        lists = pd.DataFrame({"user": user, "item": self.lists.ravel(), "rank": place + 1})
        truth = pd.DataFrame({"user": held.user, "item": held.item})
        seconds, ours = fastest(
            lambda: fairrec.list_metrics(lists, truth, np.arange(self.data.n_items))
        )
        gap = max(abs(ours[name] - value) for name, value in theirs["values"].items())
        assert gap < 1e-9, (ours, theirs)
        return Row(
            "NDCG, precision, recall, coverage",
            "RecTools",
            theirs["seconds"],
            seconds,
            2,
            "All four within 1e-9",
        )

    def resampling(self) -> Row:
        def by_gender() -> list[Any]:
            resampler = Resampler(len(self.ndcg), 1000)
            return [resampler.mean(self.ndcg[None], (self.gender == g)[None]) for g in (0, 1)]

        theirs, (seconds, (women, _)) = self.peer("fairlearn"), fastest(by_gender)
        checked = "{:.3f}–{:.3f}; peer {:.3f}–{:.3f}".format(
            women.low, women.high, *theirs["interval"]
        )
        return Row(
            "1,000 resamples of a mean by group",
            "Fairlearn",
            theirs["seconds"],
            seconds,
            50,
            checked,
        )
