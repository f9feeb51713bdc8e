"""Regions, attributes and values, as in cali.h."""

from __future__ import annotations

from . import _native
from ._native import begin_comm_region, begin_phase, begin_region, end_byname, end_comm_region, end_phase, end_region
from .types import CALI_ATTR_GLOBAL, CALI_ATTR_SKIP_EVENTS, CALI_ATTR_UNALIGNED, AttrProperties, AttrType

__all__ = [
    "Attribute",
    "begin_byname",
    "begin_comm_region",
    "begin_phase",
    "begin_region",
    "end_byname",
    "end_comm_region",
    "end_phase",
    "end_region",
    "set_byname",
    "set_global_byname",
]


class Attribute:
    """The key of a value. If the name is taken, this is the attribute that has it."""

    def __init__(self, name: str, type: AttrType, opt: int = 0) -> None:
        created = _native.create_attribute(name, type, opt)
        if created is None:
            raise RuntimeError(f"The attribute {name} cannot be created with the type {type!r}")
        self._id = created

    @staticmethod
    def find_attribute(name: str) -> Attribute:
        """Raises RuntimeError if there is none of this name."""
        found = _native.find_attribute(name)
        if found is None:
            raise RuntimeError(f"There is no attribute {name}")
        return Attribute(name, AttrType(_native.describe_attribute(found)[1]))

    @property
    def name(self) -> str:
        return _native.describe_attribute(self._id)[0]

    @property
    def type(self) -> AttrType:
        return AttrType(_native.describe_attribute(self._id)[1])

    @property
    def properties(self) -> AttrProperties:
        return AttrProperties(_native.describe_attribute(self._id)[2])

    def begin(self, value: float | str | None = None) -> None:
        """Adds a value inside the present one. Without an argument, it is true."""
        _native.begin(self._id, value)

    def set(self, value: float | str) -> None:
        """Replaces the innermost value."""
        _native.set(self._id, value)

    def end(self) -> None:
        """Removes the innermost value."""
        _native.end(self._id)


def begin_byname(name: str, value: float | str | None = None) -> None:
    """Attribute.begin, for an attribute that is created with the value's type if it is new."""
    _native.begin(_native.attribute_for(name, value, 0), value)


def set_byname(name: str, value: float | str) -> None:
    """Attribute.set, for an attribute that is created with the value's type if it is new."""
    _native.set(_native.attribute_for(name, value, CALI_ATTR_UNALIGNED), value)


def set_global_byname(name: str, value: float | str) -> None:
    """Records a fact about the whole run, such as its problem size."""
    _native.set(_native.attribute_for(name, value, CALI_ATTR_GLOBAL | CALI_ATTR_SKIP_EVENTS), value)
