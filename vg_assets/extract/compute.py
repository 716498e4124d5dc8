"""The `compute:` section of the config."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from vg_assets.encoders.spec import ComputePath, Precision


class Compute(BaseModel):
    """Where and how encoders run. Only `precision` is part of a feature's version."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    precision: Precision = "default"
    devices: list[Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]] | None = Field(
        default=None, min_length=1
    )
    paths: list[ComputePath] | None = Field(default=None, min_length=1)
    """The paths to choose from. By default all of them on a GPU, and float32 on a CPU."""
    workers: PositiveInt | None = None
    ray: str | None = None
    batch_size: PositiveInt | None = None
    decode_workers: PositiveInt | None = None
    decode_timeout_seconds: PositiveFloat = 120.0
