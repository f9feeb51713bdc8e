"""Results in a notebook: files as a DataFrame, and the profile of a block.

Each function imports what it needs, so that a program that only marks regions pays for none of it.
"""

from __future__ import annotations

import errno
import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Union

from .config_manager import ConfigManager

if TYPE_CHECKING:
    import pandas

_Path = Union[str, bytes, "os.PathLike[str]"]


def _expand(path: _Path) -> list[bytes]:
    import glob

    name = os.path.expanduser(os.fsencode(path))
    found = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    if not found:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fsdecode(path))
    return found


def read(paths: _Path | Iterable[_Path], query: str | None = None) -> pandas.DataFrame:
    """Reads .cali files, folders of them and patterns such as "runs/*.cali". It needs pandas.

    Each record is a row, with its run's metadata and the file's name, "cali.file", as further columns. A query in
    CalQL applies to all files together, and can name those too. A row that joins runs has the metadata that they share.
    """
    from . import _data_frame, _tools

    given = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else paths
    names = b"".join(name + b"\0" for path in given for name in _expand(path))
    if not names:
        raise ValueError("there is no file to read: the list of paths is empty")
    data, messages, is_whole = _tools.run("cali-query", "--data-frame", f"--query={query or ''}", stdin=names)
    frame = _data_frame.decode(data) if data else None
    if frame is None or (frame.empty and not is_whole):
        raise ValueError("\n".join(messages))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return frame


def _only_recipe(config: str) -> str:
    """The name of the config's one recipe. Raises ValueError if the config is not fit for a block."""
    import re

    from . import _tools

    options = re.sub(r'(?i)metadata\s*\(("[^"]*"|[^)])*\)', "", config)
    if found := re.search(r"(?i)[,(]\s*(output[.\w]*|outdir)\s*=", f",{options}"):
        raise ValueError(f"profile() keeps the output itself: leave out {found[1]}, and call save() on the result")
    explained = _tools.run("cali-query", f"--explain={config}")[0].decode(errors="replace") if config.strip() else ""
    recipes = [channel.split("\n")[0] for channel in explained.split("\n\n") if "\n  writes " in channel]
    if len(recipes) != 1:
        raise ValueError(
            f'profile() takes one recipe with an output, such as overview, and "{config}" has {len(recipes)}'
        )
    return recipes[0]


class Profile:
    """What profile() has measured in a `with` block. Jupyter shows it as the HTML page, and print() as the report."""

    def __init__(self, config: str) -> None:
        self._config, self._recipe = config, _only_recipe(config)
        self._output: bytes | None = None
        self._running: tuple[ConfigManager, str, int] | None = None

    def __enter__(self) -> Profile:
        import tempfile

        if self._running:
            raise RuntimeError("this profile is already measuring a block")
        manager = ConfigManager()
        has_formats = "output.format" in manager.get_documentation_for_spec(self._recipe)
        # A child of fork would write into a folder that is gone by then.
        settings = {"CALI_CHANNEL_WHOLE_PROCESS": "false", "CALI_CHANNEL_FLUSH_ON_EXIT": "false"}
        option = {"name": "block", "type": "bool", "category": "output", "config": settings}
        # A recipe that would print a tree keeps its rows instead, if it has a choice of formats.
        manager.add_option_spec({**option, "query": {"end": "format cali"} if has_formats else {}})
        folder = tempfile.mkdtemp(prefix="pycaliper-")
        defaults = {
            "block": "true",
            "outside_regions": "true",
            "print.report": "false",
            "output": f"{folder}/block.cali",
        }
        for name, value in defaults.items():
            manager.set_default_parameter(name, value)
        if not manager.add(self._config):
            os.rmdir(folder)
            raise ValueError(manager.error_msg())
        self._output, self._running = None, (manager, folder, os.getpid())
        manager.start()
        return self

    def __exit__(self, *_: object) -> None:
        import shutil

        running, self._running = self._running, None
        if not running or running[2] != os.getpid():
            return
        manager, folder = running[:2]
        try:
            manager.stop()
            manager.flush()
            # Under MPI only rank 0 has a file.
            self._output = b""
            for file in os.listdir(folder):
                with open(os.path.join(folder, file), "rb") as written:
                    self._output += written.read()
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _is_text(self) -> bool:
        return not (self._output or b"").startswith(b"__rec=")

    def _records(self) -> bytes:
        if not self._output:
            raise RuntimeError(str(self))
        if self._is_text():
            raise ValueError(f"{self._recipe} gives only text. overview, runtime-report and spot also give their data")
        return self._output

    def _report(self, format: str) -> str:
        from . import _tools

        text, messages, _ = _tools.run("cali-report", "--format", format, stdin=self._records())
        return text.decode(errors="replace") or "\n".join(messages)

    def __repr__(self) -> str:
        if self._output is None:
            return "The profile is ready when its `with` block has ended."
        if not self._output:
            return "This process has written no profile. Under MPI, rank 0 has that of all ranks."
        return self._output.decode(errors="replace") if self._is_text() else self._report("text")

    def _repr_html_(self) -> str | None:
        """The sandbox keeps the page's scripts and styles apart from the notebook's."""
        import html

        page = "" if self._is_text() else self._report("html")
        if not page.startswith("<"):
            return None
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe title="Profile" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'

    def read(self, query: str | None = None) -> pandas.DataFrame:
        """Its records as a DataFrame, as pycaliper.read gives those of a file."""
        import tempfile

        with tempfile.NamedTemporaryFile(suffix=".cali") as file:
            file.write(self._records())
            file.flush()
            return read(file.name, query).drop(columns="cali.file")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page if the name ends in .html or .htm, the report for .txt, and else the data as .cali."""
        name = os.fspath(path).lower()
        if name.endswith((".html", ".htm")):
            contents = self._report("html").encode()
        else:
            contents = str(self).encode() if name.endswith(".txt") and self._output else self._records()
        with open(os.path.expanduser(path), "wb") as file:
            file.write(contents)


def profile(config: str = "overview") -> Profile:
    """Measures the block of a `with` statement by one recipe of CALI_CONFIG, with its options.

    It gives a Profile, as in `with pycaliper.profile("overview,memory") as result:`.
    """
    return Profile(config)
