"""Multinomial naive Bayes on binned numbers, from one sum of counts."""

from wardround.common.models.family import Family
from wardround.common.models.naive_bayes.plan import NaiveBayesSettings, plan, rounds
from wardround.common.models.naive_bayes.steps import ClassCounts, Evidence, EvidenceCalibration

FAMILY = Family(NaiveBayesSettings, Evidence, (ClassCounts, EvidenceCalibration), plan, rounds, effort=0.1)
