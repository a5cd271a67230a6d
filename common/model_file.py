"""model.json: a trained model with all that is needed to read a new table for it."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError

from wardround.common.errors import InputError
from wardround.common.files import write_text
from wardround.common.models.predictor import Predictor
from wardround.common.records import PLAIN, Record
from wardround.common.variables import Outcome, Variable


class Model(Record):
    format: Literal[1]
    name: str
    outcome: Outcome
    variables: dict[str, Variable]
    optional: list[str]  # Variables that some site lacked, so that a table to score may lack them too.
    typical: dict[str, tuple[float, float, float]]  # Numbers' 1st, 50th and 99th percentiles of group means.
    matching: Literal["exact", "stringent", "flexible"]
    predictor: Predictor

    def __repr__(self) -> str:
        return f"<wardround model: {self.predictor.kind} for {self.outcome.name}, {len(self.variables)} variables>"

    __str__ = __repr__

    def to_json(self) -> str:
        return self.model_dump_json(context=PLAIN) + "\n"

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        write_text(Path(path), self.to_json(), overwrite=overwrite)

    @classmethod
    def load(cls, path: Path | str) -> "Model":
        """Read a model file, or the one in a run folder."""
        path = Path(path) / "model.json" if Path(path).is_dir() else Path(path)
        try:
            model = cls.model_validate_json(path.read_bytes())
            model.predictor.contributions(
                np.full((1, len(model.variables)), np.nan)
            )  # Its arrays fit together.
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Give the model.json of a run.") from None
        except (ValueError, IndexError) as error:
            faults = error.errors() if isinstance(error, ValidationError) else []
            if any(fault["loc"] == ("format",) and fault["type"] == "literal_error" for fault in faults):
                raise InputError(
                    f"{path} has a newer format than this wardround reads. Upgrade it."
                ) from None
            raise InputError(
                f"{path} is no wardround model, or is damaged. Give the model.json of a run."
            ) from None
        return model
