"""The commands of the README and the tutorial work as they are printed, and the manual's links lead somewhere."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from harness import ROOT, RUNS_MAKE, need, shell
from mpis import LOCAL

BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
# As root, on few cores, and on this host only.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_btl": "self,vader",
}


def commands(language, text):
    if language == "python":
        return f"{shlex.quote(sys.executable)} -c {shlex.quote(text)}"
    assert language in ("sh", "console"), f"a block of {language} cannot be run"
    lines = text.splitlines() if language == "sh" else re.findall(r"(?m)^\$ (.*)", text)
    # .ci/run has these targets, and one of them runs this test.
    return "\n".join(line for line in lines if not re.match(r"make (demo|test)\b", line))


def headings(text):
    """The lines of several words that do not depend on a run's times."""
    lines = [line.split() for line in text.splitlines() if re.match(r"\w", line) and not re.search(r"\d\.\d", line)]
    return [words for words in lines if len(words) > 1]


@RUNS_MAKE
@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_the_commands_work_in_their_order(name):
    for program in ("lmp", "mpirun", "pkg-config"):
        need(program)
    shutil.copy(ROOT / "README.md", ".")
    slab = shutil.copytree(ROOT / "examples", Path("examples")) / "slab.lmp"
    slab.write_text("variable steps index 50\n" + slab.read_text())
    blocks = BLOCK.findall((ROOT / name).read_text().replace("$HOME", str(Path.cwd())))
    script = [f'make() {{ command make -C {shlex.quote(str(ROOT))} "$@"; }}']
    script += [f"{{\n{commands(*block)}\n}} > {number}.out 2>&1" for number, block in enumerate(blocks)]
    variables = {key: value for key, value in os.environ.items() if not key.startswith("CALI_")}
    try:
        shell("bash", "-exc", "\n".join(script), env={**variables, **LOCAL, **OPEN_MPI}, timeout=900)
    finally:
        print(*(file.read_text()[-2000:] for file in sorted(Path().glob("*.out"))))
    for number, (language, text) in enumerate(blocks):
        printed = Path(f"{number}.out").read_text()
        assert not re.search(r"== CALIPER: (?!.*measuring cost)|cali-\w+: warning", printed)
        if language == "console":
            assert headings(text) and all(words in headings(printed) for words in headings(text))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_each_link_has_a_target_and_each_page_a_link():
    pages, linked = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], set()
    for page in pages:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
            target = (page.parent / file).resolve() if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"
            linked.add(target)
    assert set(pages) - linked <= {ROOT / "README.md"}
