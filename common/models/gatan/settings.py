from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from wardround.common.errors import Refusal
from wardround.common.models.family import ModelSettings

Units = Annotated[int, Field(ge=1, le=1024)]


class GatanSettings(ModelSettings):
    """docs/learners.md explains each key, and how those left unset follow the study's size."""

    kind: Literal["gatan"] = "gatan"
    losses: ClassVar = "logistic", "softmax", "squared", "poisson"
    hidden: list[Units] = Field([80, 40], min_length=1, max_length=4)
    omega: float = Field(1, ge=0, le=100)  # With 0, the network is the paper's MLP-4.
    link: bool = True
    optimizer: Literal["adam", "gd"] = "adam"
    laps: int = Field(4, ge=1, le=100)
    epochs: int | None = Field(None, ge=1, le=10_000)
    learning_rate: float | None = Field(None, gt=0)
    weight_decay: float | None = Field(None, ge=0, le=100)
    input_noise: float | None = Field(None, ge=0, le=10)

    def check_installed(self) -> None:
        if find_spec("torch") is None:
            raise Refusal(
                'The model kind gatan needs torch. Run `pip install ".[torch]"` in your clone of wardround, '
                "or choose another `model.kind`."
            )
