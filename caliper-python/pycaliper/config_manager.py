"""Recipes under the program's control."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

from . import _native

__all__ = ["ConfigManager"]


def _as_json(spec: str | Mapping[str, object]) -> str:
    return spec if isinstance(spec, str) else json.dumps(spec, ensure_ascii=False)


class ConfigManager:
    """Runs the recipes that config strings name, as CALI_CONFIG does.

    A call that fails raises nothing: error() tells of it. A manager that was started and never flushed writes when it
    is collected, or when the program ends.
    """

    def __init__(self, config: str = "") -> None:
        self._manager = _native.Manager()
        self.add(config)

    def add(self, config: str) -> bool:
        """Adds the recipes of a string such as "runtime-report,output=stdout". Returns whether all is well."""
        self._manager.add(config)
        return not self.error()

    def check(self, config: str) -> None:
        """Raises RuntimeError if something is wrong with a config string."""
        error = self._manager.check(config)
        if error is not None:
            raise RuntimeError(error)

    def add_config_spec(self, spec: str | Mapping[str, object]) -> None:
        """Defines a recipe."""
        self._manager.add_config_spec(_as_json(spec))

    def add_option_spec(self, spec: str | Mapping[str, object]) -> None:
        """Defines an option."""
        self._manager.add_option_spec(_as_json(spec))

    def load(self, file: str | os.PathLike[str]) -> None:
        """Defines the recipes and options of a JSON file."""
        self._manager.load(os.fspath(file))

    def set_default_parameter(self, option: str, value: str) -> None:
        """Gives an option a value for the recipes that are added from now on."""
        self._manager.set_default(option, value)

    def set_default_parameter_for_config(self, recipe: str, option: str, value: str) -> None:
        """The same for the recipes of one name."""
        self._manager.set_recipe_default(recipe, option, value)

    def error(self) -> bool:
        """Whether any call has failed."""
        return self._manager.error() is not None

    def error_msg(self) -> str:
        """The message of the latest call that failed."""
        return self._manager.error() or ""

    def __repr__(self) -> str:
        return self.error_msg()

    def start(self) -> None:
        self._manager.start()

    def stop(self) -> None:
        """Stops measuring. The data stays."""
        self._manager.stop()

    def flush(self) -> None:
        """Writes the output, and goes on measuring."""
        self._manager.flush()

    def available_config_specs(self) -> list[str]:
        """The names of the recipes."""
        return self._manager.recipes()

    def get_documentation_for_spec(self, recipe: str) -> str:
        """A recipe's description and options."""
        return self._manager.documentation(recipe)

    @staticmethod
    def get_config_docstrings() -> list[str]:
        """The same for each built-in recipe."""
        manager = ConfigManager()
        return [manager.get_documentation_for_spec(recipe) for recipe in manager.available_config_specs()]
