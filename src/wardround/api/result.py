"""What `run`, `compare` and `validate` return."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from wardround.common.models.model_file import Model
from wardround.server.results.file import Json

if TYPE_CHECKING:
    from wardround.client.reading import Source


@dataclass(frozen=True, repr=False)
class Result:
    """A trained model and its validation. In a notebook, it shows the first screen of the report.

    Attributes
    ----------
    model : Model
        The saved model. In a comparison, it is the model of the first arm.
    results : dict
        The content of `results.json`.
    folder : Path or None
        The run folder, if `out` was given.
    """

    model: Model
    results: Json
    folder: Path | None

    @property
    def metrics(self) -> pd.DataFrame:
        """A DataFrame of the pooled metrics: `value`, and the 95% interval from `low` to `high`."""
        return pd.DataFrame.from_dict(self.results["metrics"], "index", float, ["value", "low", "high"])

    @property
    def sites(self) -> pd.DataFrame:
        """A DataFrame with each site's role, patients, events and own metrics. Hidden values are missing."""
        rows = [
            {key: site[key] for key in ("name", "role", "patients", "events")}
            | {name: metric["value"] for name, metric in site["metrics"].items()}
            for site in self.results["sites"]
        ]
        return pd.DataFrame(rows).set_index("name")

    @property
    def importance(self) -> "pd.Series[float]":
        """A Series with each variable's mean absolute contribution to the score."""
        return pd.Series({entry["variable"]: entry["importance"] for entry in self.results["importance"]})

    @property
    def coefficients(self) -> pd.DataFrame:
        """A DataFrame of `glm`'s estimates, standard errors and intervals, on the scale of the link. Else empty."""
        return pd.DataFrame(self.results["coefficients"])

    @property
    def differences(self) -> pd.DataFrame:
        """A DataFrame with each arm minus the first arm, by metric. It is empty unless `compare` was run."""
        arms = (self.results["comparison"] or {}).get("arms", [])
        rows = [{"arm": a["name"], "metric": name, **d} for a in arms for name, d in a["differences"].items()]
        columns = ["arm", "metric", "value", "low", "high", "detectable", "verdict"]
        return pd.DataFrame(rows, columns=columns).set_index(["arm", "metric"])

    def predict(self, table: "Source", **options: Any) -> pd.DataFrame:
        """Score a table with this model.

        Parameters
        ----------
        table : path or DataFrame
            The patients to score.
        **options
            Further arguments of `wardround.predict`, such as `explain=True`.

        Returns
        -------
        DataFrame
            The same as `wardround.predict` returns.
        """
        from wardround.api.predict import predict

        return predict(self.model, table, **options)

    def _repr_html_(self) -> str:
        """The report's first screen, for a notebook."""
        from wardround.server.report import render_summary

        return render_summary(self.results)

    def __repr__(self) -> str:
        return f"{self.results['study']['name']}: {self.results['rounds']} rounds\n{self.metrics.round(3)}"
