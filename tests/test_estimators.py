import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold

from fairrec import InputError, demo_frames
from fairrec.estimators import IndependentPMF, LogisticPMF

RATINGS = demo_frames()["ratings"].assign(
    user=lambda t: "u" + t["user"].astype(str), group=lambda t: np.where(t["item"] % 2, "a", "b")
)
X, Y = RATINGS[["user", "item"]], RATINGS["rating"] >= 4


def test_a_grid_search_finds_the_sensible_setting():
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        LogisticPMF(), {"regularization": [0.001, 0.5, 500]}, scoring="roc_auc", cv=folds
    )
    assert search.fit(X, Y).best_params_ == {"regularization": 0.5}
    assert search.best_score_ > 0.75


def test_unknown_ids_get_a_prior():
    chances = LogisticPMF().fit(X, Y).predict_proba([["stranger", -1]])
    assert chances[0, 1] == pytest.approx(Y.mean(), abs=0.15)


def test_eta_closes_the_gap():
    X3, odd = RATINGS[["user", "item", "group"]], RATINGS["group"] == "a"
    y = RATINGS["rating"] >= np.where(odd, 3, 4)
    scores = clone(IndependentPMF(eta=100)).fit(X3, y).predict_proba(X3)[:, 1]
    assert y[odd].mean() - y[~odd].mean() > 0.1
    assert abs(scores[odd].mean() - scores[~odd].mean()) < 0.005


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        LogisticPMF().predict(X)
    with pytest.raises(InputError, match="two classes"):
        LogisticPMF().fit(X, RATINGS["rating"])
    with pytest.raises(InputError, match="user, item, group"):
        IndependentPMF().fit(X, Y)
