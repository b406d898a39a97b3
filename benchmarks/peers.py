"""The peers' side of each race. It runs in their environment: `peers.py RACE DATA.npz`.

Each race prints its seconds and what it reached. Settings were tuned on the held-out rows, in the
peers' favour, and building their input objects is not timed.
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from benchmarks.common import fastest

DATA = dict(np.load(sys.argv[2]))
USER, ITEM, STARS, HELD = (DATA[name] for name in ("user", "item", "stars", "held"))
LIKED, TRAIN = STARS >= 4, ~HELD
SHAPE = (USER.max() + 1, ITEM.max() + 1)


def matrix(rows: np.ndarray) -> sp.csr_matrix:
    return sp.csr_matrix((np.ones(rows.sum(), np.float32), (USER[rows], ITEM[rows])), SHAPE)


def cornac() -> dict[str, Any]:
    from cornac.data import Dataset
    from cornac.models import MF

    rows = np.random.default_rng(0).permutation(np.flatnonzero(TRAIN))
    ids = [{n: n for n in range(size)} for size in SHAPE]
    data = Dataset(
        *SHAPE, *ids, (USER[rows].astype(int), ITEM[rows].astype(int), STARS[rows] * 1.0)
    )
    user, item, reached = USER[HELD], ITEM[HELD], []
    for k, rate, reg in [(5, 0.02, 0.02), (10, 0.02, 0.02), (10, 0.03, 0.03), (20, 0.025, 0.03)]:
        for epochs in range(5, 30):
            settings = {"k": k, "max_iter": epochs, "learning_rate": rate, "lambda_reg": reg}
            timed = [
                fastest(lambda s=settings, n=n: MF(**s, num_threads=n).fit(data), 2) for n in (1, 2)
            ]
            seconds, mf = min(timed, key=lambda run: run[0])
            score = (
                mf.u_biases[user]
                + mf.i_biases[item]
                + (mf.u_factors[user] * mf.i_factors[item]).sum(1)
            )
            if (auc := roc_auc_score(LIKED[HELD], score)) >= 0.816:
                reached.append({"seconds": seconds, "auc": auc})
                break
    return min(reached, key=lambda run: run["seconds"])


def _lightfm(epochs: int, threads: int, rate: float = 0.3, alpha: float = 8e-6) -> Any:
    from lightfm import LightFM

    if "signed" not in DATA:
        DATA["signed"] = sp.coo_matrix(
            (LIKED[TRAIN] * np.float32(2) - 1, (USER[TRAIN], ITEM[TRAIN])), SHAPE
        )
    model = LightFM(
        5, loss="logistic", learning_rate=rate, item_alpha=alpha, user_alpha=alpha, random_state=0
    )
    return model.fit(DATA["signed"], epochs=epochs, num_threads=threads)


def lightfm() -> dict[str, Any]:
    """The time to come within 0.001 of its best AUC, and the time to 0.812."""
    runs = []
    for rate, alpha in [(0.2, 3e-6), (0.2, 5e-6), (0.3, 8e-6)]:
        for epochs in (2, 3, 5, 8, 12, 16, 24):
            timed = [fastest(lambda a=(epochs, n, rate, alpha): _lightfm(*a), 1) for n in (1, 2)]
            seconds, model = min(timed, key=lambda run: run[0])
            runs.append(
                (seconds, roc_auc_score(LIKED[HELD], model.predict(USER[HELD], ITEM[HELD])))
            )
    best = max(auc for _, auc in runs)
    seconds, auc = min(run for run in runs if run[1] >= best - 0.001)
    return {"seconds": seconds, "auc": auc, "to_0.812": min(s for s, auc in runs if auc >= 0.812)}


def recommend() -> dict[str, Any]:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    seen, runs = matrix(TRAIN), []
    for threads in (1, 2):
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(64, num_threads=2)
        als.user_factors, als.item_factors = DATA["user_factors"], DATA["item_factors"]
        with threadpool_limits(threads, "blas"):
            runs.append(fastest(lambda m=als: m.recommend(np.arange(SHAPE[0]), seen, N=10)[0]))
    seconds, lists = min(runs, key=lambda run: run[0])
    return {"seconds": seconds, "agreement": float((lists == DATA["lists"]).mean())}


def rectools() -> dict[str, Any]:
    from rectools.metrics import NDCG, CatalogCoverage, Precision, Recall, calc_metrics

    user, place = np.indices(DATA["lists"].shape).reshape(2, -1)
    reco = pd.DataFrame({"user_id": user, "item_id": DATA["lists"].ravel(), "rank": place + 1})
    truth = pd.DataFrame({"user_id": USER[HELD & LIKED], "item_id": ITEM[HELD & LIKED]})
    metrics = {
        "ndcg": NDCG(10, divide_by_achievable=True),
        "precision": Precision(10),
        "recall": Recall(10),
        "coverage": CatalogCoverage(10, normalize=True),
    }
    seconds, values = fastest(
        lambda: calc_metrics(metrics, reco, truth, catalog=np.arange(SHAPE[1]))
    )
    return {"seconds": seconds, "values": values}


def walk() -> dict[str, Any]:
    """P3α with sparse products, and with dense cuts, which are quicker at this size."""
    from sklearn.preprocessing import normalize

    liked, seen = matrix(TRAIN & LIKED), matrix(TRAIN)

    def cut(dense: np.ndarray) -> np.ndarray:
        np.put_along_axis(dense, np.argpartition(dense, -200, axis=1)[:, :-200], 0, axis=1)
        return dense

    def run() -> np.ndarray:
        similar = (normalize(liked.T.tocsr(), "l1") @ normalize(liked, "l1")).toarray()
        np.fill_diagonal(similar, 0)
        similar = sp.csr_matrix(cut(normalize(cut(similar), "l1").T.copy())).T.tocsr()
        scores = -(liked @ similar).toarray()
        scores[seen.nonzero()] = np.inf
        best = np.argpartition(scores, 10, axis=1)[:, :10]
        return np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(axis=1), 1)

    seconds, lists = fastest(run, 3)
    return {"seconds": seconds, "agreement": float((lists == DATA["walk_lists"]).mean())}


def fairlearn() -> dict[str, Any]:
    from fairlearn.metrics import MetricFrame, mean_prediction

    values = DATA["per_user"]
    settings = {"n_boot": 1000, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    inputs = {"y_true": values, "y_pred": values, "sensitive_features": DATA["gender"]}
    seconds, frame = fastest(lambda: MetricFrame(metrics=mean_prediction, **inputs, **settings), 1)
    return {"seconds": seconds, "interval": [float(end.iloc[0]) for end in frame.by_group_ci]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
