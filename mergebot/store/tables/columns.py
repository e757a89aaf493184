"""Kinds of column that are the same on SQLite and PostgreSQL."""

from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, BigInteger, Integer, String
from sqlmodel import Field


def serial() -> Any:
    return Field(None, primary_key=True, sa_type=BigInteger().with_variant(Integer, "sqlite"))


def big(**options: Any) -> Any:
    return Field(sa_type=BigInteger, **options)


def json_of(empty: type) -> Any:
    # For each new row pydantic reads the factory's signature, which for a built-in means parsing its docstring.
    return Field(default_factory=lambda: empty(), sa_type=JSON)


def word(default: StrEnum) -> Any:
    return Field(default, sa_type=String)  # not a database enum, so that a new word needs no migration
