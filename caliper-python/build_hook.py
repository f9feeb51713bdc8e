"""Has make build the compiled parts of the wheel.

`make wheel` has built them already, and gives their folder and the platform that they are for.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import sys_tags


class BuildHook(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("pycaliper has compiled parts, so it cannot be installed as editable. Leave out -e.")
        if "PYCALIPER_PARTS" in os.environ:
            parts, platform = Path(os.environ["PYCALIPER_PARTS"]), os.environ["PYCALIPER_PLATFORM"]
            own = next(iter(sys_tags()))
            build_data.update(pure_python=False, tag=f"{own.interpreter}-{own.abi}-{platform}")
        else:
            self.parts = tempfile.TemporaryDirectory()
            parts = Path(self.parts.name)
            command = ["make", "wheel-parts", f"PYTHON={sys.executable}", f"PREFIX={parts}"]
            subprocess.run(command, cwd=self.root, check=True)
            build_data.update(pure_python=False, infer_tag=True)
        build_data["force_include"].update({str(path): f"pycaliper/{path.name}" for path in parts.glob("lib/*")})
        build_data["shared_scripts"].update({str(path): path.name for path in parts.glob("bin/*")})
