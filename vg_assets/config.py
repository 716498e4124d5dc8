"""Finds and reads `vg_assets.yaml`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from vg_assets.errors import VgAssetsError, nearest
from vg_assets.extract.compute import Compute
from vg_assets.recipes import find_recipe
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.recipes.fields import local_path
from vg_assets.sources.locations import is_remote

FILE_NAME = "vg_assets.yaml"
DEFAULT_OUTPUT = "features"
ENVIRONMENT = "VG_ASSETS_CONFIG"
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Config:
    path: Path
    output: Path
    compute: Compute
    datasets: dict[str, DatasetConfig]

    def select(self, name: str | None) -> dict[str, DatasetConfig]:
        if name is None:
            return self.datasets
        if name not in self.datasets:
            raise VgAssetsError(f"{self.path} has no dataset {name!r}. {nearest(name, self.datasets)}")
        return {name: self.datasets[name]}


def _local(text: str) -> str:
    if is_remote(text):
        raise ValueError("must be a local or shared folder, not a URL")
    return text


class _Top(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    output: Annotated[str, AfterValidator(_local), AfterValidator(local_path)] = Field(
        DEFAULT_OUTPUT, validate_default=True
    )
    compute: dict[str, Any] = {}
    datasets: dict[str, dict[str, Any]] = Field(min_length=1)


class _Loader(yaml.SafeLoader):
    """Keeps what YAML would change without a word: the first of two equal keys, and names such as 007, 1.10 or no."""

    def construct_document(self, node: yaml.Node) -> Any:
        self._keep_as_typed(node, (), set())
        return super().construct_document(node)

    def _keep_as_typed(self, node: yaml.Node, place: tuple[str, ...], seen: set[int]) -> None:
        """Settings that are numbers or truths read such text by themselves. A user's encoder may not."""
        if id(node) in seen or (place[2:3] == ("encoders",) and place[4:] not in ((), ("weights",))):
            return
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            names = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                    if key.value in names:
                        raise yaml.MarkedYAMLError(
                            problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                        )
                    names.add(key.value)
                    key.tag = self.DEFAULT_SCALAR_TAG
                self._keep_as_typed(value, (*place, str(key.value)), seen)
        elif isinstance(node, yaml.SequenceNode):
            for value in node.value:
                self._keep_as_typed(value, place, seen)
        elif node.tag.endswith(":timestamp") or (
            node.tag.endswith((":int", ":float", ":bool"))
            and str(self.yaml_constructors[node.tag](self, node)).lower() != node.value.lower()
        ):
            node.tag = self.DEFAULT_SCALAR_TAG


def read_document(content: bytes) -> Any:
    return yaml.load(content, _Loader)


def find_config(path: str | Path | None = None) -> Path:
    found = Path(path or os.environ.get(ENVIRONMENT) or FILE_NAME).expanduser().absolute()
    if found.is_dir():
        found /= FILE_NAME
    if not found.is_file():
        raise VgAssetsError(
            f"There is no {found}. Write one with `vg-assets init MEDIA CAPTIONS`, name one with --config or "
            f"{ENVIRONMENT}, or try `vg-assets demo`."
        )
    return found


def load_config(path: str | Path | None = None) -> Config:
    path = find_config(path)
    try:
        document = read_document(path.read_bytes())
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a credential
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise VgAssetsError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise VgAssetsError(f"{path} is not UTF-8 text: {error}") from None
    return parse_config(document, path)


def parse_config(document: Any, path: Path) -> Config:
    top = validate(_Top, document, path)
    datasets = {}
    for name, settings in top.datasets.items():
        if not re.fullmatch(r"[A-Za-z0-9_]+", name):
            raise VgAssetsError(f"{path}: {name!r} cannot name a dataset: use letters, digits and '_'.")
        try:
            recipe = find_recipe(str(settings.get("recipe", "")))
        except VgAssetsError as error:
            raise VgAssetsError(f"{path}: datasets.{name}: {error}") from None
        datasets[name] = validate(recipe, settings, path, ("datasets", name))
    return Config(path, Path(top.output), validate(Compute, top.compute, path, ("compute",)), datasets)


def validate(model: type[Model], value: Any, path: Path | str, place: tuple[str, ...] = ()) -> Model:
    """A mistake is named with the `path` that the value came from, and its `place` there."""
    try:
        return model.model_validate(value, context=Path(path).parent)
    except ValidationError as invalid:
        lines = []
        for error in invalid.errors():
            problem = error["msg"].removeprefix("Value error, ")
            if error["type"] == "model_type":
                problem = "expected `name: value` lines"
            elif error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
                name = str(error["loc"][0])
                misplaced = name in Compute.model_fields
                hint = "It belongs under `compute:`." if misplaced else nearest(name, model.model_fields)
                problem = f"unknown setting. {hint}"
            where = ".".join(map(str, (*place, *error["loc"])))
            lines.append(f"{path}: {where}: {problem}" if where else f"{path}: {problem}")
        raise VgAssetsError("\n".join(lines)) from None
