"""Each way of getting the library into a build runs the main job outside the checkout."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import HERE, ROOT, environment, expanded, matching, need, read, row, shell

CLIENT = HERE / "programs" / "c_api.c"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def assert_traces(program, **variables):
    shell(program, env={"CALI_CONFIG": "event-trace,output=run.cali", **variables})
    assert read("run.cali")[1]["outdoors"] == "-11"


def build_with_cmake(finding, target, *options, languages="C", source=CLIENT):
    need("cmake")
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.17)\nproject(client {languages})\n{finding}\n"
        f'add_executable(client "{source}")\ntarget_link_libraries(client {target})\n'
    )
    # The compiled crates are shared with the other tests.
    variables = {**os.environ, "CARGO_TARGET_DIR": str(TARGET)}
    shell("cmake", "-S.", "-Bbuild", *options, env=variables)
    shell("cmake", "--build", "build", env=variables, timeout=900)


@pytest.mark.parametrize(
    ("package", "target"),
    [("caliper", "caliper"), ("caliper 2.10", "caliper::caliper"), ("Caliper", "caliper-mpi"), ("CALIPER", "caliper")],
)
def test_find_package(cali, package, target):
    build_with_cmake(f"find_package({package} REQUIRED)", target, f"-DCMAKE_PREFIX_PATH={cali.prefix}")
    assert_traces("build/client")


def test_find_package_for_fortran(cali):
    need("gfortran")
    source, path = HERE / "programs" / "regions.f90", f"-DCMAKE_PREFIX_PATH={cali.prefix}"
    build_with_cmake("find_package(caliper REQUIRED)", "caliper", path, languages="Fortran", source=source)
    assert row(shell("build/client", "runtime-report").stderr, "steps")


@pytest.mark.parametrize(
    "finding",
    [
        f'add_subdirectory("{ROOT}" caliper)',
        f'include(FetchContent)\nFetchContent_Declare(caliper SOURCE_DIR "{ROOT}")\n'
        "FetchContent_MakeAvailable(caliper)",
    ],
    ids=["add_subdirectory", "FetchContent"],
)
def test_as_part_of_a_cmake_build(finding):
    build_with_cmake(finding, "caliper::caliper")
    assert_traces("build/client")
    shell("cmake", "--install", "build", "--prefix", "installed")
    assert matching(expanded(shell("installed/bin/cali-query", "-e", "run.cali").stdout), "shelf")


def flags_of_pkg_config(prefix, *options):
    need("pkg-config")
    variables = {**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    return shell("pkg-config", "--cflags", "--libs", *options, "caliper", env=variables).stdout.split()


def test_the_archive_works_wherever_it_is_unpacked():
    shell("make", "-C", ROOT, "dist", timeout=900)
    (archive,) = (TARGET / "dist").glob("*.tar.gz")
    with tarfile.open(archive) as packed:
        (top,) = {name.split("/")[0] for name in packed.getnames()}
    shell("tar", "-xzf", archive)
    prefix = Path(top).rename("moved").resolve()
    shell("cc", CLIENT, "-o", "client", *flags_of_pkg_config(prefix))
    assert_traces("./client", LD_LIBRARY_PATH=f"{prefix}/lib")
    assert matching(expanded(shell(prefix / "bin/cali-query", "-e", "run.cali").stdout), "shelf")


@pytest.mark.parametrize("source", ["c_api.c", "regions.f90"])
def test_static_linking(cali, source):
    compiler = "cc" if source.endswith(".c") else "gfortran"
    need(compiler)
    flags = [flag.replace("-lcaliper", "-l:libcaliper.a") for flag in flags_of_pkg_config(cali.prefix, "--static")]
    shell(compiler, HERE / "programs" / source, "-o", "client", *flags)
    shell("./client", env={"CALI_CONFIG": "event-trace,output=run.cali"})
    assert "libcaliper" not in shell("readelf", "-d", "client").stdout and len(read("run.cali")[0]) > 10


def test_the_library_needs_no_other_language_runtime(cali):
    needed = re.findall(r"NEEDED.*\[(lib[a-z_+]+)", shell("readelf", "-d", cali.prefix / "lib/libcaliper.so").stdout)
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "libgcc_s"}


def test_a_tool_works_under_another_name(cali):
    Path("statistics").symlink_to(cali.tool("cali-stat"))
    shutil.copy(cali.tool("cali-diff"), "cali-diff-rs")
    shutil.copy(cali.tool("cali-query"), "cq")
    for file, tool in [("statistics", "cali-stat"), ("cali-diff-rs", "cali-diff"), ("cq", "cali-query")]:
        assert f".TH {tool} " in shell(f"./{file}", "--man").stdout


def test_as_a_git_dependency_of_a_rust_program():
    need("git")
    shutil.copytree(ROOT, "upstream", ignore=shutil.ignore_patterns("target", ".*"))
    shell("git", "init", "-q", "upstream")
    shell("git", "add", ".", cwd="upstream")
    shell("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "all", cwd="upstream")
    Path("src").mkdir()
    shutil.copy(ROOT / "examples/collatz.rs", "src/main.rs")
    shutil.copy(ROOT / "Cargo.lock", ".")
    Path("Cargo.toml").write_text(
        '[package]\nname = "client"\nedition = "2024"\n\n'
        f'[dependencies]\ncaliper = {{ git = "{Path("upstream").resolve().as_uri()}" }}\n'
    )
    shell("cargo", "build", "--target-dir", "built", timeout=900)
    assert "Time (E)" in shell("built/debug/client", env=environment({"CONFIG": "runtime-report"})).stderr


def test_all_parts_have_one_version(cali):
    version = shell(cali.tool("cali-query"), "--version").stdout.split()[-1]
    matched, own = version.split("-rs.")
    assert f'CALIPER_VERSION "{version}"' in (cali.prefix / "include/caliper/caliper-config.h").read_text()
    assert f"Version: {matched}\n" in (cali.prefix / "lib/pkgconfig/caliper.pc").read_text()
    assert f"VERSION {matched})" in (cali.prefix / "share/cmake/caliper/caliper-config-version.cmake").read_text()
    assert f'version = "{own}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("example", ["heat.c", "primes.cpp", "cooling.F90"])
def test_valgrind_finds_no_error_in_an_example(cali, example):
    need("valgrind")
    settings = environment({"CONFIG": "runtime-report,event-trace(output=run.cali),loop-report,spot(output=spot.cali)"})
    done = shell(shutil.which("valgrind"), "--error-exitcode=9", cali.build(ROOT / "examples" / example), env=settings)
    assert "0 errors" in done.stderr and read("run.cali")[0]


def test_the_reference_page_is_current(cali):
    assert (ROOT / "docs/reference.md").read_text() == cali.query("--help=reference")
