"""The names of functions. The programs in programs/names take snapshots of known places, each with a label."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import EMULATED, HERE, IS_ARM, environment, matching, need, read, shell, totals
from pytest import approx

SOURCES = HERE / "programs/names"
SETTINGS = {"SERVICES_ENABLE": "callpath,symbollookup,trace,recorder", "RECORDER_FILENAME": "stdout"}
FUNCTION = "source.function#pc"
LINKER = "/lib/ld-linux-aarch64.so.1" if IS_ARM else "/lib64/ld-linux-x86-64.so.2"


def runtime(cali):
    lib = cali.prefix / "lib"
    return [cali.build("names/note.c", "-c", "-fPIC", linked=False), f"-L{lib}", f"-Wl,-rpath,{lib}", "-lcaliper"]


def build(cali, command, *sources, output="app"):
    need(command.split()[0])
    shell(*command.split(), *(SOURCES / source for source in sources), "-x", "none", "-o", output, *runtime(cali))
    return f"./{output}"


def snapshots(*command, warning=None, env=(), **options):
    """The record of each label. The output is left in run.cali."""
    done = shell(*command, env={**environment(SETTINGS), **dict(env)}, **options)
    assert warning in done.stderr if warning else not done.stderr
    Path("run.cali").write_text(done.stdout)
    return {record["label"]: record for record in matching(read("run.cali")[0], "label")}


def names(*command, **options):
    return {label: record[FUNCTION] for label, record in snapshots(*command, **options).items()}


def symbols(file):
    """Each function's address, by nm."""
    return {name: int(at, 16) for at, name in re.findall(r"(?m)^(\w+) [tTW] (.*)$", shell("nm", "-C", file).stdout)}


def build_id(file):
    return re.search(r"Build ID: (\w+)", shell("readelf", "-n", file).stdout)[1]


# Inlined functions

SPELLED = {
    "const method": "physics::(anonymous namespace)::Cell::step(int) const",
    "overload": "physics::(anonymous namespace)::Cell::step(double)",
    "constructor": "physics::(anonymous namespace)::Cell::Cell()",
    "public template": "physics::Grid<float, 3>::sweep(char const*, float const*)",
    "inlined": "physics::twice(char const*)",
    "not inlined": "physics::twice(char const*)",
    "clone": "physics::cloned(int, int)",
    "cold part": "physics::cloned(int, int)",
}


@pytest.fixture(scope="session")
def not_inlined():
    """For each compiler, the names in a build that has only symbols."""
    return {}


@pytest.mark.parametrize(
    "command",
    [
        "g++ -g",
        "g++ -gdwarf-4 -gz -fdebug-types-section",
        "g++ -g -flto",
        "g++ -g -gsplit-dwarf",
        "g++ -gdwarf-4 -gsplit-dwarf",
        "clang++ -g",
        "clang++ -g -gsplit-dwarf -fdebug-types-section",
    ],
)
def test_a_function_has_one_name_whether_or_not_it_is_inlined(cali, not_inlined, command):
    compiler = command.split()[0]
    if compiler not in not_inlined:
        not_inlined[compiler] = names(build(cali, f"{compiler} -O0", "scopes.cpp"))
    found = names(build(cali, f"{command} -O2", "scopes.cpp"))
    assert not any("forall" in symbol or "Cell::" in symbol for symbol in symbols("app"))
    assert found == not_inlined[compiler] and found.items() >= SPELLED.items()
    assert len(set(found.values())) == len(found) - 2
    assert all("physics::kernels()::" in found[f"{which} lambda"] for which in ("first", "inner", "generic"))


@pytest.mark.parametrize("command", ["g++ -g1", "clang++ -gline-tables-only"])
def test_without_types_functions_are_told_apart_by_their_place(cali, command):
    found = names(build(cali, f"{command} -O2", "scopes.cpp"))
    lines = (SOURCES / "scopes.cpp").read_text().split("\n")
    for label in ("first lambda", "second lambda", "inner lambda"):
        line = next(number for number, text in enumerate(lines, 1) if f'"{label}"' in text)
        assert found[label] == f"operator() [scopes.cpp:{line} in physics::kernels()]"
    assert found["const method"] != found["overload"]
    # Clang ties no copy to the other.
    assert found["inlined"].startswith("twice [scopes.cpp:" if "clang" in command else SPELLED["inlined"])


@pytest.mark.alone
def test_the_samples_of_two_kernels_stay_apart(cali):
    cali.run("names/lambdas.cpp", flags=["-O2"], CONFIG="sample-profile,sample.clock=cpu,output=run.cali")
    counts = totals(read("run.cali")[0], "source.function#cali.sampler.pc", "count")
    pressure = sum(count for name, count in counts.items() if "pressure()::{lambda()#1}" in (name or ""))
    assert pressure / sum(counts.values()) == approx(0.75, abs=0.15)


@pytest.mark.parametrize(
    "command",
    ["gcc -g", "gcc -g -flto", "gcc -g -gsplit-dwarf", "clang -gline-tables-only", "g++ -g", "clang++ -g -xc++"],
)
def test_static_functions_of_one_name_have_their_files(cali, command):
    found, tail = names(build(cali, f"{command} -O2", "left.c", "right.c")), "()" * ("++" in command)
    for side in ("left", "right"):
        for function in ("helper", "folded"):
            assert found[f"{side} {function}"] == f"{function}{tail} [{side}.c]"
    assert found["only here"] == f"only_here{tail}"
    if "line-tables" not in command:
        assert found["left header"] == found["right header"] == "in_header" + "(char const*)" * ("++" in command)


def test_the_symbol_table_alone_tells_static_functions_apart(cali):
    found = names(build(cali, "gcc -O2", "left.c", "right.c"))
    assert [found[label] for label in ("left helper", "right helper", "only here")] == [
        "helper [left.c]",
        "helper [right.c]",
        "only_here",
    ]


def test_the_parts_that_lto_makes_of_a_static_function_stay_together(cali):
    found = names(build(cali, "g++ -O2 -flto -flto-partition=max", "scopes.cpp"))
    assert found["clone"] == found["cold part"] == SPELLED["clone"]
    found = names(build(cali, "gcc -O2 -flto -flto-partition=max", "left.c", "right.c"))
    assert {found["left helper"], found["right helper"]} == {"helper [#0]", "helper [#1]"}


def test_source_files_of_one_name_are_told_apart_by_their_folders(cali):
    shutil.copy(SOURCES / "note.h", "note.h")
    for side in ("left", "right"):
        Path(side).mkdir()
        shutil.copy(SOURCES / f"{side}.c", f"{side}/util.c")
        shell("gcc", "-g", "-O2", "-I..", f"-fdebug-prefix-map={Path.cwd()}=.", "-c", "util.c", cwd=side)
    found = names(build(cali, "gcc left/util.o right/util.o"))
    assert (found["left folded"], found["right helper"]) == ("folded [left/util.c]", "helper [right/util.c]")
    assert found["left header"] == found["right header"] == "in_header"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_fortran_procedures_have_their_modules_and_hosts(cali, level):
    assert names(build(cali, f"gfortran -g {level}", "procedures.f90")) == {
        "private": "__fluid_MOD_update",
        "in step": "__fluid_MOD_step::inner",
        "in program": "MAIN__::inner",
    }


def test_parallel_regions_stay_apart(cali):
    found = names(build(cali, "gcc -g -O2 -fopenmp", "regions.c"))
    assert found == {"first": "main._omp_fn.0", "second": "main._omp_fn.1"}
    found = names(build(cali, "clang -g -O2 -fopenmp", "regions.c"))
    assert found["first"] != found["second"] and re.search(r"^main|\[regions\.c:6\]", found["first"])


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_closures_have_their_numbers(cali, level):
    need("rustc")
    linking = [f"-Clink-arg={flag}" for flag in runtime(cali)]
    shell("rustc", "--edition=2024", "-g", f"-Copt-level={level}", *linking, SOURCES / "closures.rs")
    assert names("./closures") == {
        "first": "closures::main::{closure#0}",
        "second": "closures::main::{closure#1}",
        "inner": "closures::main::{closure#1}::{closure#0}",
    }


# Split DWARF


@pytest.mark.parametrize(("command", "packer"), [("gcc -gdwarf-4", "dwp"), ("clang -gdwarf-5", "llvm-dwp")])
def test_a_package_of_split_dwarf(cali, command, packer):
    need(packer)
    program = build(cali, f"{command} -gsplit-dwarf -O2", "left.c", "right.c")
    parts = list(Path().glob("*.dwo"))
    shell(packer, "-o", "app.dwp", *parts)
    for part in parts:
        part.unlink()
    found = names(program)
    assert (found["left folded"], found["right folded"]) == ("folded [left.c]", "folded [right.c]")


def test_the_dwo_file_of_another_build_is_not_used(cali):
    os.rename(build(cali, "gcc -g -gsplit-dwarf -O2", "left.c", "right.c"), "old")
    build(cali, "gcc -g -gsplit-dwarf -O2 -Dfolded=renamed", "left.c", "right.c")
    assert names("./old", warning="a .dwo file has gone or changed")["left folded"] == "main"


# Stripped code


def host(cali, *flags):
    """A copy of host.c as ./app."""
    shutil.copy(cali.build("names/host.c", "-rdynamic", runtime(cali)[0], *flags), "app")
    return "./app"


def library(cali, path, *flags):
    shutil.copy(cali.build("names/library.c", "-shared", "-fPIC", "-fno-toplevel-reorder", *flags, linked=False), path)
    return os.path.abspath(path)


@pytest.mark.parametrize("flags", [[], ["-no-pie"]], ids=["PIE", "fixed"])
def test_a_stripped_function_is_named_by_its_address_in_the_file(cali, flags):
    shell("strip", "-o", "stripped", host(cali, *flags))
    found = names("./stripped")
    assert found["work"] == found["work again"] == f"stripped+{symbols('app')['work']:#x}"
    assert shell("addr2line", "-f", "-e", "app", found["work"].split("+")[1]).stdout.split()[0] == "work"
    assert read("run.cali")[1]["cali.build_ids"].split(",").count(f"{build_id('app')}:{Path.cwd()}/stripped") == 1


@pytest.mark.parametrize("is_right", [True, False])
def test_without_a_build_id_a_debug_file_is_known_by_its_checksum(cali, is_right):
    shell("objcopy", "--only-keep-debug", host(cali, NO_BUILD_ID), "app.debug")
    shell("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app", "stripped")
    by_offset = f"stripped+{symbols('app')['work']:#x}"
    if not is_right:
        shell("objcopy", "--only-keep-debug", host(cali, "-Dwork=other_work", NO_BUILD_ID), "app.debug")
    assert names("./stripped")["work"] == ("work" if is_right else by_offset)


def test_a_static_function_does_not_get_the_name_of_the_exported_one_before_it(cali):
    shell("strip", "-o", "stripped.so", library(cali, "whole.so"))
    found, at = names(host(cali), "load", "./stripped.so", "last", "unload"), symbols("whole.so")
    assert at["exported"] < at["behind"] and found["exported"] == found["exported again"] == "exported"
    assert found["behind"] == found["behind again"] == f"stripped.so+{at['behind']:#x}"
    assert found["last"] == f"stripped.so+{at['original']:#x}"


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now" if IS_ARM else "-Wl,-z,ibtplt"]], ids=["plain", "guarded"])
def test_code_that_is_no_ordinary_function(cali, flags):
    shell("strip", "-o", "stripped", host(cali, *flags))
    found = names("./stripped", "odd")
    assert found["stub"] == "getppid@plt"
    # QEMU 7 has no vDSO.
    assert EMULATED or found["vdso"] == ("__kernel_clock_getres" if IS_ARM else "getcpu")
    assert found["generated"] == "[JIT or other code in no module]"
    start, end = (int(bound, 16) for bound in found["no FDE"].removeprefix("stripped+").split(".."))
    at = symbols("app")
    assert start <= at["bare"] < end and not start <= at["work"] < end


# Finding the files

NO_BUILD_ID = "-Wl,--build-id=none"
BUILD_IDS = pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build id", "none"])
REBUILD = "rm app; mv other app"
STARTS = {
    "linker": [LINKER, "./app"],
    "linker and chdir": [LINKER, "./app", "cd", "/"],
    "chdir": ["./app", "cd", "/"],
    "link": ["./link"],
    "PATH": ["env", "PATH=.", "app", "cd", "/"],
    "argv[0]": ["bash", "-c", "exec -a ./other ./app"],
    "interpreter": ["./script"],
    "deleted": ["./app", "sh", "rm app"],
    "rebuilt": ["./app", "sh", REBUILD],
    "linker and rebuilt": [LINKER, "./app", "odd", "sh", REBUILD],
    "memfd": ["./other", "memfd", "app"],
}


@BUILD_IDS
@pytest.mark.parametrize("start", STARTS)
def test_the_program_is_found_however_it_was_started(cali, monkeypatch, start, flags):
    Path("my work").mkdir()
    monkeypatch.chdir("my work")
    os.rename(host(cali, "-Dwork=other_work", *flags), "other")
    Path("link").symlink_to(host(cali, *flags))
    Path("script").write_text("#!./app\n")
    Path("script").chmod(0o755)
    record = snapshots(*STARTS[start])["work"]
    path = "/memfd:copy" if start == "memfd" else os.path.abspath("app")
    assert (record[FUNCTION], record["module#pc"]) == ("work", path)
    assert read("run.cali")[1]["executable"] == Path(path).name


@pytest.mark.parametrize("kind", ["-static", "-static-pie"])
def test_a_static_program(cali, kind):
    libraries = [runtime(cali)[0], cali.prefix / "lib/libcaliper.a", "-lm"]
    flags = ["-DSTATIC", "-O2", "-Wl,--gc-sections", f"-I{cali.prefix}/include"]
    shell("cc", kind, *flags, SOURCES / "host.c", *libraries, "-o", "app")
    path = snapshots("./app", "cd", "/")["work"]["source.function#callpath.address"]
    assert path[path.index("main") :][:3] == ["main", "work", "note"]
    shell("strip", "-o", "stripped", "app")
    assert names("./stripped")["work"] == f"stripped+{symbols('app')['work']:#x}"


@BUILD_IDS
@pytest.mark.parametrize("change", [["cd", "/"], ["sh", "rm old.so"], ["sh", "mv new.so old.so"]], ids=" ".join)
def test_a_loaded_library_keeps_its_names(cali, change, flags):
    path, _ = library(cali, "old.so", *flags), library(cali, "new.so", "-DNAME=replaced", *flags)
    record = snapshots(host(cali), "load", "./old.so", "old", *change)["old"]
    assert (record[FUNCTION], record["module#pc"]) == ("original", path)


@BUILD_IDS
@pytest.mark.parametrize("command", ["mv", "cp"])
def test_a_library_that_was_loaded_anew_never_lends_its_names_to_the_old_one(cali, command, flags):
    path, _ = library(cali, "old.so", *flags), library(cali, "new.so", "-DNAME=replaced", *flags)
    by_offset, is_kept = f"old.so+{symbols(path)['original']:#x}", command == "mv"
    steps = ["load", path, "old", "unload", "sh", f"{command} new.so old.so", "load", path, "new"]
    found = names(host(cali), *steps, warning=None if is_kept else "the file has gone or changed")
    assert (found["old"], found["new"]) == ("original" if is_kept else by_offset, "replaced")


def test_a_file_that_is_emptied_between_two_flushes_is_not_read_again(cali):
    path = library(cali, "old.so")
    by_offset, steps = f"old.so+{symbols(path)['exported']:#x}", ["load", path, "old", "flush", "unload"]
    found = names(host(cali), *steps, "sh", ": > old.so", warning="the file has gone or changed")
    assert (found["old"], found["entry"]) == ("original", by_offset)


@BUILD_IDS
def test_a_library_that_was_replaced_before_measuring_began(cali, flags):
    path, _ = library(cali, "old.so", *flags), library(cali, "new.so", "-DNAME=replaced", *flags)
    by_offset = f"old.so+{symbols(path)['original']:#x}"
    program = host(cali)
    steps = ["sh", "mv new.so old.so", "load", path, "old"]
    assert names(LINKER, "--preload", path, program, *steps, warning="has gone or changed")["old"] == by_offset


def test_a_program_finds_the_base_of_a_library_in_its_maps(cali):
    paths = [library(cali, f"{number}.so") for number in range(4)]
    cali.launch("--config", "sample-profile", "--", cali.build("bases.c", linked=False), *paths)
