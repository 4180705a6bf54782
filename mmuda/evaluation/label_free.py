"""Scores of a model that need no target label. Higher is better.

`probabilities` is always N×K, on the same target samples for every model that is compared.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, normalize


def entropy(probabilities: np.ndarray) -> float:
    return -float(entr(probabilities).sum(1).mean())


def information(probabilities: np.ndarray) -> float:
    """Confident predictions, spread over all classes."""
    return float(entr(probabilities.mean(0)).sum()) + entropy(probabilities)


def bnm(probabilities: np.ndarray) -> float:
    return float(np.linalg.norm(probabilities, "nuc")) / len(probabilities)


def snd(probabilities: np.ndarray, temperature: float = 0.05) -> float:
    """Soft neighbourhood density (Saito et al. 2021)."""
    rows = normalize(probabilities)
    similarities = rows @ rows.T / temperature
    np.fill_diagonal(similarities, -np.inf)
    return -entropy(softmax(similarities, 1))


def dev(losses: np.ndarray, weights: np.ndarray) -> float:
    """Deep embedded validation (You et al. 2019), from held-out source losses and their weights."""
    weighted = weights * losses
    eta = -np.cov(weighted, weights, ddof=0)[0, 1] / weights.var() if np.ptp(weights) else 0
    return -float(weighted.mean() + eta * (weights.mean() - 1))


def importance_weights(source: np.ndarray, target: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """How much likelier each held-out feature vector is in the target than in the source."""
    log_odds = domain_classifier(source, target).decision_function(held_out)
    return len(source) / len(target) * np.exp(log_odds.astype(float).clip(max=50))


def domain_classifier(source: np.ndarray, target: np.ndarray) -> Pipeline:
    """Predicts 1 for the target's features."""
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    return classifier.fit(
        np.vstack([source, target]), np.repeat([0, 1], [len(source), len(target)])
    )


def class_ami(probabilities: np.ndarray, features: np.ndarray) -> float:
    """How far the predictions follow the features' own clusters (Musgrave et al. 2022)."""
    clusters = KMeans(min(probabilities.shape), n_init=3, random_state=0).fit_predict(features)
    return float(adjusted_mutual_info_score(probabilities.argmax(1), clusters))


def mixval(first: np.ndarray, second: np.ndarray, mixed: np.ndarray) -> float:
    """From the classes predicted for two inputs and for their 55:45 mix (Hu et al. 2023)."""
    groups = (first == second, first != second)
    return float(np.mean([(mixed == first)[group].mean() for group in groups if group.any()]))


def ensv(candidates: Sequence[np.ndarray]) -> list[float]:
    """Each candidate's agreement with the mean of all (Hu et al. 2024)."""
    labels = np.mean(candidates, 0).argmax(1)
    return [float((probabilities.argmax(1) == labels).mean()) for probabilities in candidates]
