"""What is wrong with a table: the paper's first layer (section II.B)."""

from wardround.client.quality.outliers import outlier_rows
from wardround.client.quality.pairs import correlated_pairs

__all__ = ["correlated_pairs", "outlier_rows"]
