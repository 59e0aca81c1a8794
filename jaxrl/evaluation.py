"""Greedy episodes on the true task: pure, for one run."""

from jaxrl.training.evaluation import Score, grade, score

__all__ = ["Score", "grade", "score"]
