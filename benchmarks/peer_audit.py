"""An audit of MovieLens 1M by the peers alone, as one whole process: `peer_audit.py FOLDER OUT`.

It does what `fairrec audit` does for two models and five folds, less the intervals, checks and
report. No peer has an independence term, so the second model only gives each group of films
parameters of its own. The settings are the quickest with which Cornac reaches an AUC of 0.816.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cornac.data import Dataset
from cornac.models import MF
from implicit.cpu.topk import topk
from rectools import metrics
from scipy.sparse import csr_matrix
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

FOLDS, SIZE = 5, 10
SETTINGS = {"k": 10, "max_iter": 9, "learning_rate": 0.03, "lambda_reg": 0.03, "num_threads": 2}
METRICS = {
    "ndcg": metrics.NDCG(SIZE, divide_by_achievable=True),
    "precision": metrics.Precision(SIZE),
    "recall": metrics.Recall(SIZE),
    "coverage": metrics.CatalogCoverage(SIZE, normalize=True),
    "novelty": metrics.MeanInvUserFreq(SIZE),
    "popularity": metrics.AvgRecPopularity(SIZE, normalize=True),
}


def read(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The ratings in random order, and whether each film is from after 1990."""
    # Splitting at each colon keeps pandas' C parser, which "::" would not.
    names = ["user_id", "item_id", "stars"]
    ratings = pd.read_csv(folder / "ratings.dat", sep=":", usecols=[0, 2, 4], names=names)
    ratings["user_id"] = pd.factorize(ratings["user_id"])[0]
    ratings["item_id"], films = pd.factorize(ratings["item_id"])
    how = {"sep": "::", "engine": "python", "header": None, "encoding": "latin-1", "index_col": 0}
    year = pd.read_csv(folder / "movies.dat", **how)[1].str[-5:-1].astype(int)
    return ratings.sample(frac=1, random_state=0), (year[films] > 1990).to_numpy()


def fit(rows: pd.DataFrame, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Vectors of users and of items, with the biases folded in."""
    ids = [{n: n for n in range(size)} for size in shape]
    columns = rows["user_id"].to_numpy(), rows["item_id"].to_numpy(), rows["stars"].to_numpy(float)
    mf = MF(**SETTINGS).fit(Dataset(*shape, *ids, columns))
    users = np.c_[mf.u_factors, mf.u_biases + mf.global_mean, np.ones(shape[0])]
    return users.astype("f4"), np.c_[mf.i_factors, np.ones(shape[1]), mf.i_biases].astype("f4")


def fit_by_group(rows: pd.DataFrame, shape: tuple[int, int], new: np.ndarray) -> tuple:
    fits = [(fit(rows[own[rows["item_id"]]], shape), own) for own in (new, ~new)]
    users = np.hstack([users for (users, _), _ in fits])
    return users, np.hstack([items * own[:, None] for (_, items), own in fits])


def audit(ratings: pd.DataFrame, new: np.ndarray) -> pd.DataFrame:
    shape, fold = (ratings["user_id"].max() + 1, len(new)), np.arange(len(ratings)) % FOLDS
    user, place = np.indices((shape[0], SIZE)).reshape(2, -1)
    weight, found = 1 / np.log2(place + 2), []
    for number in range(FOLDS):
        train, held = ratings[fold != number], ratings[fold == number]
        seen = csr_matrix((np.ones(len(train)), (train["user_id"], train["item_id"])), shape)
        liked, is_new = held["stars"] >= 4, new[held["item_id"]]
        models = {"standard": fit(train, shape), "by group": fit_by_group(train, shape, new)}
        for name, (users, items) in models.items():
            listed = topk(items, users, SIZE, filter_query_items=seen, num_threads=2)[0].ravel()
            lists = pd.DataFrame({"user_id": user, "item_id": listed, "rank": place + 1})
            score = np.einsum("ij,ij->i", users[held["user_id"]], items[held["item_id"]])
            found.append(
                metrics.calc_metrics(METRICS, lists, held[liked], train, np.arange(shape[1]))
                | {
                    "system": name,
                    "auc": roc_auc_score(liked, score),
                    "ks": ks_2samp(score[is_new], score[~is_new], method="asymp").statistic,
                    "exposure": np.average(new[listed], weights=weight),
                }
            )
    return pd.DataFrame(found).groupby("system").mean()


if __name__ == "__main__":
    audit(*read(Path(sys.argv[1]))).to_csv(Path(sys.argv[2]) / "peer.csv")
