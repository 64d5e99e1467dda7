"""Specs: `name` or `name:key=value,key=value`, the same in flags, experiment files and Python."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from itertools import pairwise
from numbers import Integral
from os.path import isfile  # Path.is_file raises on text too long to be a name
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from optmdp.errors import InputError, reraise_interrupt, unknown

# Marks an option whose text may be a path, as in `policies: Annotated[int | str, NAMES_A_FILE]`.
# An experiment then finds the file and keys its contents. An option of type Path needs no mark.
NAMES_A_FILE = "names a file"

# What `optmdp tune` may try for each option: a pair of ends, or any other number of choices. The
# ends of an option that follows a rule may be multiples of the rule's value, ("0.1x", "10x").
Ranges: TypeAlias = Mapping[str, Sequence[Any]]

_MARKS = re.compile(r'"[^"]*"|[,()\[\]]')


def parse_spec(spec: str, folder: Path = Path()) -> tuple[str, dict[str, str]]:
    """Split a spec into its name and options. Both may hold colons, as paths and plug-ins do.

    A value keeps the commas within its brackets or double quotes. A name that looks like options,
    such as sweep:lr=0.1/table.csv, is told by the file being there, in `folder`.
    """
    found = re.fullmatch(r"(.*?):([^:/\\=]*=.*)", spec, re.DOTALL)
    if not found:
        return spec.strip(), {}
    name, listing = found.groups()
    for end in range(len(spec), len(name), -1):
        if spec[end : end + 1] in ("", ":") and isfile(folder / spec[:end].strip()):  # noqa: PTH113
            name, listing = spec[:end], spec[end + 1 :]
            break
    options: dict[str, str] = {}
    for item in _items(listing) if listing else []:
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise InputError(f"{spec}: cannot read {item!r}: write options as key=value")
        if key in options:
            raise InputError(f"{spec}: {key} is set twice: keep one")
        options[key] = value[1:-1] if re.fullmatch(r'"[^"]*"', value) else value
    return name.strip(), options


def _items(listing: str) -> list[str]:
    """Split at the commas that are outside brackets and double quotes."""
    cuts, depth = [-1], 0
    for mark in _MARKS.finditer(listing):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if mark[0] == "," and depth <= 0:
            cuts.append(mark.start())
    return [listing[before + 1 : after] for before, after in pairwise([*cuts, len(listing)])]


def write_spec(name: str, options: Mapping[str, Any]) -> str:
    """The inverse of `parse_spec`."""
    items = []
    for key, value in options.items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        whole = _items(f"{text},") == [text, ""]
        items.append(f"{key}={text}" if whole else f'{key}="{text}"')
    return f"{name}:{','.join(items)}" if items else name


class Options(BaseModel):
    """Something that a spec names. Its fields are the keys, and `str` gives the spec back."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str] = ""

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise _explain(type(self), error) from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _counts_as_floats(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        """A whole number may be written as 1e5."""
        try:
            return validate(given)
        except ValidationError as error:
            scientific = re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d+", str(given))
            if not (scientific and error.errors()[0]["type"] == "int_parsing"):
                raise
        return validate(float(given))

    def __str__(self) -> str:
        try:
            options = self.model_dump(exclude_defaults=True)
        except ValueError as error:
            reraise_interrupt(error)
            raise
        return write_spec(self.name or type(self).__name__, options)


def _explain(owner: type[Options], error: ValidationError) -> InputError:
    fault = error.errors()[0]
    name, key = owner.name or owner.__name__, str(fault["loc"][0]) if fault["loc"] else ""
    if fault["type"] == "extra_forbidden":
        return unknown(f"{name} option", key, owner.model_fields)
    if fault["type"] == "missing":
        return InputError(f"{name} needs the option {key}: write it as NAME:{key}=...")
    reason = fault["msg"].removeprefix("Value error, ")
    given = fault["input"]
    place = f"{key}={given if isinstance(given, str | int | float) else '...'}: " if key else ""
    return InputError(f"{name}: {place}{reason[0].lower()}{reason[1:]}")


def load_object(path: str) -> Any:
    """Import `package.module:attribute`."""
    module, _, attribute = path.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        remedy = "give package.module:Class on Python's path, or options as key=value"
        raise InputError(f"cannot load {path!r} ({error}): {remedy}") from None


def build(kind: str, spec: str, built_in: Mapping[str, str]) -> Any:
    """The object that `spec` names: a key of `built_in`, or a plug-in, `package.module:Class`.

    `built_in` maps names to import paths, so that a run imports only what it uses.
    """
    name, options = parse_spec(spec)
    if name not in built_in and ":" not in name:
        raise unknown(kind, name, built_in)
    found = load_object(built_in.get(name, name))
    if not callable(found) and not options:
        return found
    if inspect.isabstract(found):
        raise InputError(f"{name} is unfinished: define {', '.join(found.__abstractmethods__)}")
    if not (isinstance(found, type) and issubclass(found, Options)):
        try:
            inspect.signature(found).bind(**options)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"cannot call {name} ({error}): give its options as key=value"
            ) from None
    return found(**options)


def multiple(given: object) -> float | None:
    """3 for the text "3x", which stands for three times an option's usual value."""
    found = isinstance(given, str) and re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?x", given)
    return (float(found[0][:-1]) or None) if found else None


def whole_number(name: str, given: float | str, least: int, most: int) -> int:
    """A count, which may be written as 1e6."""
    try:
        number = int(given) if isinstance(given, Integral) else float(given)
    except (TypeError, ValueError):
        number = float("nan")
    if not (least <= number <= most and number == int(number)):
        raise InputError(f"{name} is {given}: give a whole number from {least} to {most:,}")
    return int(number)
