"""Has make build the compiled parts of the wheel."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildHook(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("pycaliper has compiled parts, so it cannot be installed as editable. Leave out -e.")
        self.parts = tempfile.TemporaryDirectory()
        parts = Path(self.parts.name)
        subprocess.run(
            ["make", "wheel-parts", f"PYTHON={sys.executable}", f"PREFIX={parts}"], cwd=self.root, check=True
        )
        build_data.update(pure_python=False, infer_tag=True)
        build_data["force_include"].update({str(path): f"pycaliper/{path.name}" for path in parts.glob("lib/*")})
        build_data["shared_scripts"].update({str(path): path.name for path in parts.glob("bin/*")})
