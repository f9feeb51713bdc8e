"""cali::Annotation."""

from __future__ import annotations

from . import _native

__all__ = ["Annotation"]


class Annotation:
    """The values of one attribute, which is created with the type of the first, and with the properties `opt`.

    A value is an int, a float or a str, or an AttrType followed by the value's bytes.
    """

    def __init__(self, name: str, opt: int = 0) -> None:
        self._name, self._properties = name, opt
        self._id: int | None = None

    def _attribute_for(self, value: object) -> int:
        if self._id is None:
            self._id = _native.attribute_for(self._name, value, self._properties)
        return self._id

    def begin(self, value: float | str | None = None, data: str | bytes | None = None) -> Annotation:
        """Adds a value inside the present one. Without an argument, it is true."""
        given = value if data is None else (value, data)
        _native.begin(self._attribute_for(given), given)
        return self

    def set(self, value: float | str, data: str | bytes | None = None) -> Annotation:
        """Replaces the innermost value."""
        given = value if data is None else (value, data)
        _native.set(self._attribute_for(given), given)
        return self

    def end(self) -> None:
        """Removes the innermost value. Does nothing if the attribute has never had one."""
        found = _native.find_attribute(self._name) if self._id is None else self._id
        if found is not None:
            _native.end(found)
