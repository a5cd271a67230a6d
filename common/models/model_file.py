"""model.json: a trained model with all that is needed to read a new table for it."""

import hashlib
import json
from pathlib import Path
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError, model_validator

from wardround.common.errors import InputError
from wardround.common.io.files import write_text
from wardround.common.models.predictor import Predictor
from wardround.common.protocol.records import PLAIN, Record, added
from wardround.common.statistics.groups import Groups
from wardround.common.study.comparators import Comparator
from wardround.common.study.recipe import Recipe
from wardround.common.study.variables import About, Cohort, Outcome, Target, Variable

# A model stores a number's 1st, 50th and 99th percentiles. The others are filled in on the normal scale.
STORED_SCORES = [-2.33, 0, 2.33]
NORMAL_SCORES = [NormalDist().inv_cdf(i / 100) for i in range(1, 100)]


class Model(Record):
    """A trained model, as data only. `predict` applies it.

    Attributes
    ----------
    name, outcome, variables, sources, cohort, id, comparators, subgroups, about, trust_scale
        As in the study.
    development
        The patients that it was trained on, as the report describes them. `validate` sets new ones beside them.
    optional, typical, matching, inputs
        How a new table is read for it: which variables may be absent, the numbers' usual values, which suggested
        matches apply, and the variables' order.
    predictor
        Its kind, threshold and fitted arrays.
    format
        The file's format.
    """

    format: Literal[1, 2]
    name: str
    outcome: Outcome
    variables: dict[str, Variable]
    optional: list[str]  # Variables that some site lacked, so that a table to score may lack them too.
    typical: dict[str, tuple[float, float, float]]  # Numbers' 1st, 50th and 99th percentiles of group means.
    matching: Literal["exact", "stringent", "flexible"]
    predictor: Predictor
    inputs: list[str] = []  # The variables in the predictor's order, since the order of JSON keys may change.
    sources: dict[str, Variable] = added({})
    cohort: Cohort = added(Cohort())
    id: str | None = added(None)
    comparators: dict[str, Comparator] = added({})
    subgroups: dict[str, list[float]] = added({})
    about: About = added(About())
    trust_scale: list[str] = added([])
    development: dict[str, Any] | None = added(None)

    @model_validator(mode="before")
    @classmethod
    def _in_order_of_inputs(cls, content: Any) -> Any:
        if not isinstance(content, dict) or not isinstance(variables := content.get("variables"), dict):
            return content
        inputs = content.get("inputs") or list(variables)
        if not isinstance(inputs, list) or sorted(map(str, inputs)) != sorted(variables):
            raise ValueError("`inputs` and `variables` differ")
        return content | {"inputs": inputs, "variables": {name: variables[str(name)] for name in inputs}}

    @property
    def recipe(self) -> Recipe:
        columns: dict[str, Variable | Target] = {**self.variables, **self.sources}
        for name, target in self.outcome.outcome_type.columns(self.outcome.name, self.outcome).items():
            columns.setdefault(name, target)
        return Recipe(
            columns, self.inputs, self.matching, self.id if self.cohort.one_row else None, self.cohort
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.predictor.model_dump_json().encode()).hexdigest()

    @property
    def usual(self) -> dict[str, Groups]:
        """The rough distribution of each number whose scale tells its unit."""
        return {
            name: Groups(means=np.interp(NORMAL_SCORES, STORED_SCORES, percentiles), rows=np.full(99, 100))
            for name, percentiles in self.typical.items()
        }

    def __repr__(self) -> str:
        return f"<wardround model: {self.predictor.kind} for {self.outcome.name}, {len(self.variables)} variables>"

    __str__ = __repr__

    def to_json(self) -> str:
        """Give the content of its model.json.

        Returns
        -------
        str
        """
        return self.model_dump_json(context=PLAIN) + "\n"

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Write it as a model file.

        Parameters
        ----------
        path : str or Path
            The file to write.
        overwrite : bool
            Whether to replace a file that exists.
        """
        write_text(Path(path), self.to_json(), overwrite=overwrite)

    @classmethod
    def load(cls, path: Path | str) -> "Model":
        """Read a model.

        Parameters
        ----------
        path : str or Path
            A model file, or a run folder.

        Returns
        -------
        Model
        """
        path = Path(path) / "model.json" if Path(path).is_dir() else Path(path)
        try:
            content = json.loads(path.read_bytes())
            model = cls.model_validate(content)
            model.recipe.check()
            # This fails unless its arrays fit together.
            model.predictor.contributions(np.full((1, len(model.variables)), np.nan))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Give the model.json of a run.") from None
        except (ValueError, IndexError, RecursionError) as error:
            faults = error.errors() if isinstance(error, ValidationError) else []
            if any(fault["loc"] == ("format",) and fault["type"] == "literal_error" for fault in faults):
                raise InputError(
                    f"{path} has a newer format than this wardround reads. Upgrade it."
                ) from None
            raise InputError(
                f"{path} is not a wardround model, or is damaged. Give the model.json of a run."
            ) from None
        if "inputs" not in content and _was_reordered(content):
            raise InputError(
                f"{path} was saved again by a program that changed the order of its keys. In a model of wardround "
                "0.1.0, that order tells which variable is which. Use the model.json of the run itself."
            )
        return model


def _was_reordered(content: dict[str, Any]) -> bool:
    """Whether the keys of a file without `inputs` stand in another order than they were written in."""
    variables, typical = list(content["variables"]), list(content["typical"])
    as_written = [key for key in Model.model_fields if key in content] == list(content)
    return len(variables) > 1 and not (
        as_written and [name for name in variables if name in typical] == typical
    )
