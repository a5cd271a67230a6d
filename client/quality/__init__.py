"""What is wrong with a table: the paper's first layer (section II.B)."""

from wardround.client.quality.joint import correlated_pairs, outlier_rows

__all__ = ["correlated_pairs", "outlier_rows"]
