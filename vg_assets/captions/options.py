"""The settings that say how to read a caption file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Role = Literal["id", "file", "caption", "split", "start", "end"]
MAX_CAPTION_CHARACTERS = 32_000


class CaptionOptions(BaseModel):
    """The defaults read every layout in docs/captions.md."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: dict[Role, str | None] = Field(default_factory=dict)
    """The column that has each role, where its name does not tell. None leaves the role empty."""

    delimiter: str | None = Field(default=None, min_length=1)

    fields: tuple[str, ...] | None = Field(default=None, min_length=2)
    """The names of the columns of a file that has no header."""

    path_prefix: str = ""
    """The folder that file names count from: one under the media folder, or an absolute path or URL."""

    prompt_prefix: str = ""

    default_caption: str | None = Field(default=None, pattern=r"\S", max_length=MAX_CAPTION_CHARACTERS)
    """The caption of a clip that has none."""

    use_num: int | None = Field(default=None, gt=0)
    """Keep only this many rows of each split, from the top."""

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter and set(delimiter) & set('"\r\n'):
            raise ValueError("a delimiter cannot contain a quote mark or a line break")
        return "\t" if delimiter == r"\t" else delimiter  # YAML keeps the backslash outside double quotes
