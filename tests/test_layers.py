"""Modules do not use each other in circles. Only paths are read, so a method counts as part of its type's file."""

import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A module is a file's path without `.rs`, or the folder of a `lib.rs` or `mod.rs`.
OWN_FILES = ("lib.rs", "mod.rs")


@cache
def code(module):
    """A module's source without strings, comments and unit tests. It is empty if there is no such module."""
    files = [module.with_suffix(".rs"), *(module / name for name in OWN_FILES)]
    text = "".join(file.read_text() for file in files if file.is_file())
    text = re.sub(r"""(?s)//[^\n]*|'\\?"'|r#".*?"#|"(?:\\.|[^"\\])*\"""", "", text)
    return re.sub(r"(?ms)^#\[cfg\([^\n]*\btest\b[^\n]*\nmod \w+ \{.*?^\}", "", text)


def imports(module):
    """Each name that a module's `use` lines bring in, with its path."""
    for tree in re.findall(r"\buse ([^;]+);", code(module)):
        while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
            items = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
            tree = tree.replace(group[0], ",".join(items), 1)
        for item in tree.split(","):
            path, _, alias = item.partition(" as ")
            path = path.removesuffix("::self").split("::")
            yield alias or path[-1], path


def definer(module, path):
    """The module that defines what a path names, following re-exports. None for an item of another crate."""
    if path[0] not in ("crate", "super", "self") and not code(module / path[0]):
        return None
    for name in path:
        if name == "crate":
            module = next(folder for folder in [module, *module.parents] if (folder / "lib.rs").is_file())
        elif name == "super":
            module = module.parent
        elif code(module / name):
            module /= name
        elif name != "self":
            if module.is_dir() and (exported := dict(imports(module)).get(name)):
                return definer(module, exported)
            macros = (
                inner for inner in modules(module) if re.search(rf"macro_rules! {re.escape(name)}\b", code(inner))
            )
            return next(macros, module)
    return module


def modules(folder):
    return [file.parent if file.name in OWN_FILES else file.with_suffix("") for file in sorted(folder.rglob("*.rs"))]


def graph(folder):
    """What each module directly in a folder uses. The folder's own file, `.`, uses all that it declares."""

    def part(module):
        return (*module.relative_to(folder).parts, ".")[0]

    uses = {part(module): set() for module in modules(folder)}
    for module in modules(folder):
        rest = re.sub(r"\buse [^;]+;", "", code(module))
        inline = [path.split("::") for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", rest)]
        used = [definer(module, path) for path in inline + [path for _, path in imports(module)]]
        uses[part(module)] |= {part(other) for other in used if other and other.is_relative_to(folder)}
    uses["."] = set(uses)
    return {name: used - {name} for name, used in uses.items()}


@pytest.mark.parametrize("folder", ["caliper-core/src", "caliper/src", "caliper/src/config", "caliper/src/lifecycle"])
def test_no_circle(folder):
    uses = graph(ROOT / folder)
    assert any(used for name, used in uses.items() if name != ".")
    TopologicalSorter(uses).prepare()


def test_a_circle_through_a_re_export_is_found(tmp_path):
    (tmp_path / "lib.rs").write_text("mod a;\nmod b;\npub use a::{A, other as renamed};\n")
    (tmp_path / "a.rs").write_text("pub fn other() { crate::b::call() }\n")
    (tmp_path / "b.rs").write_text("use crate::{renamed};\n")
    uses = graph(tmp_path)
    assert uses == {".": {"a", "b"}, "a": {"b"}, "b": {"a"}}
    with pytest.raises(CycleError):
        TopologicalSorter(uses).prepare()


def test_only_one_folder_depends_on_the_cpu():
    sources = [file for crate in ROOT.glob("*/Cargo.toml") for file in (crate.parent / "src").rglob("*.rs")]
    knowing = [file for file in sources if re.search(r"target_arch|(std|core)::arch|asm!|X86_64", file.read_text())]
    assert knowing and all(file.is_relative_to(ROOT / "caliper-core/src/cpu") for file in knowing)
