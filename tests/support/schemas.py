"""Holds records to the JSON Schemas that the project publishes."""

import functools
import json
from typing import Any, TypeVar

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from . import PROJECT

T = TypeVar("T")


@functools.cache
def registry() -> Registry[Any]:
    files = (PROJECT / "schemas").glob("*.json")
    named = [(file.name, Resource.from_contents(json.loads(file.read_text()))) for file in files]
    return Registry().with_resources(named).crawl()


@functools.cache
def validator(name: str) -> Draft202012Validator:
    return Draft202012Validator({"$ref": f"{name}.json"}, registry=registry())


def conforming(name: str, record: T) -> T:
    """`record` itself, once it has passed schemas/NAME.json."""
    value: Any = record
    validator(name).validate(value)
    return record
