"""Each way of getting the library into a build runs the main job outside the checkout."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import HERE, ROOT, RUNS_MAKE, environment, expanded, matching, need, read, row, shell
from test_cmake_adiak import FIND, adiak_of_client, install_adiak

pytestmark = RUNS_MAKE

CLIENT = HERE / "programs" / "c_api.c"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")

TOOLS = (
    "cali-query cali-run cali-report cali-export cali-diff cali2traceevent cali-stat cali-status mpi-caliquery".split()
)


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
    ("finding", "libdir"),
    [
        (f'add_subdirectory("{ROOT}" caliper)', "lib"),
        (
            f'include(FetchContent)\nFetchContent_Declare(caliper SOURCE_DIR "{ROOT}")\n'
            "FetchContent_MakeAvailable(caliper)",
            "lib64",
        ),
    ],
    ids=["add_subdirectory", "FetchContent"],
)
def test_as_part_of_a_cmake_build(finding, libdir):
    build_with_cmake(finding, "caliper::caliper", f"-DCMAKE_INSTALL_LIBDIR={libdir}")
    assert_traces("build/client")
    shell("cmake", "--install", "build", "--prefix", "installed")
    assert matching(expanded(shell("installed/bin/cali-query", "-e", "run.cali").stdout), "shelf")
    assert_is_whole(Path("installed").absolute(), libdir)
    assert "/bin/cali-run\n" in Path("build/install_manifest.txt").read_text()


def flags_of_pkg_config(prefix, *options, folder="lib"):
    need("pkg-config")
    variables = {**os.environ, "PKG_CONFIG_PATH": f"{prefix}/{folder}/pkgconfig"}
    return shell("pkg-config", "--cflags", "--libs", *options, "caliper", env=variables).stdout.split()


def install(prefix, *variables, status=0):
    return shell("make", "-C", ROOT, "install", f"PREFIX={prefix}", *variables, status=status, timeout=900)


def assert_is_whole(prefix, libdir):
    """The libraries are in `libdir`, each usual folder leads to them, and the tools are one file."""
    assert len({(prefix / "bin" / tool).stat().st_ino for tool in TOOLS}) == 1
    assert not (prefix / libdir / "libcaliper.so.2").is_symlink()
    for folder in {"lib", "lib64", libdir}:
        for name in ("libcaliper.so", "libcaliper.so.2", "libcaliper.a", "libcaliper-preload.so", "caliper"):
            assert (prefix / folder / name).samefile(prefix / libdir / name)
        flags = flags_of_pkg_config(prefix, folder=folder)
        assert Path(flags[0][2:]).samefile(prefix / "include") and Path(flags[-2][2:]).samefile(prefix / libdir)
    shell(prefix / "bin/cali-run", "--config", "spot,output=true.cali", "--", "true", env=environment({}))
    assert read("true.cali")[1]["cali.channel"] == "spot"


def test_each_libdir_installs_over_the_last_and_can_be_moved():
    prefix = Path("0").absolute()
    (prefix / "lib64/pkgconfig").mkdir(parents=True)
    (prefix / "lib64/libother.so").write_text("of another package")
    for number, (given, libdir) in enumerate(
        [("lib", "lib"), ("{}/lib64/", "lib64"), ("lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"), ("", "lib")], 1
    ):
        install(prefix, f"LIBDIR={given.format(prefix)}")
        prefix = prefix.rename(prefix.with_name(str(number)))
        assert_is_whole(prefix, libdir)
        if "/" in libdir:
            build_with_cmake(FIND, "caliper", f"-DCMAKE_PREFIX_PATH={prefix}")
            assert_traces("build/client")
    assert (prefix / "lib64/libother.so").read_text() == "of another package"


def test_a_lib64_that_is_a_link_to_lib_stays_one_and_the_installs_adiak_is_passed_on():
    prefix = Path("prefix").absolute()
    prefix.mkdir()
    (prefix / "lib64").symlink_to("lib")
    install(prefix, f"ADIAK_DIR={install_adiak('known')}")
    assert_is_whole(prefix, "lib")
    assert (prefix / "lib64").is_symlink() and adiak_of_client(prefix, FIND) == "known"


@pytest.mark.parametrize("libdir", ["../lib", "{}/elsewhere"])
def test_a_libdir_outside_the_prefix_is_refused(libdir):
    done = install(Path("prefix").absolute(), f"LIBDIR={libdir.format(Path.cwd())}", status=2)
    assert "LIBDIR is a folder in" in done.stderr and not os.listdir()


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    need("micromamba")
    shell("make", "-C", ROOT, "dist", timeout=900)
    (archive,) = (TARGET / "dist").glob("*.tar.gz")
    with tarfile.open(archive) as packed:
        (top,) = {name.split("/")[0] for name in packed.getnames()}
    folder = tmp_path_factory.mktemp("archive")
    shell("tar", "-xzf", archive, cwd=folder)
    return (folder / top).rename(folder / "moved")


def test_the_archive_works_wherever_it_is_unpacked(unpacked):
    assert_is_whole(unpacked, "lib")
    shell("cc", CLIENT, "-o", "client", *flags_of_pkg_config(unpacked))
    assert_traces("./client", LD_LIBRARY_PATH=f"{unpacked}/lib")
    assert matching(expanded(shell(unpacked / "bin/cali-query", "-e", "run.cali").stdout), "shelf")


def test_the_archive_runs_on_glibc_2_28(unpacked):
    (root,) = TARGET.glob("glibc-2.28/*/sysroot")
    loader, path = root / "lib64/ld-2.28.so", f"{root}/lib64:{TARGET}/glibc-2.28/lib:{unpacked}/lib64"
    old = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"]
    old += [f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath={path},-rpath-link={path}"]
    old += [f"-I{unpacked}/include", f"-L{TARGET}/glibc-2.28/lib"]
    tool = [loader, "--library-path", path]
    for library in (["-lcaliper"], ["-l:libcaliper.a", "-lpthread", "-ldl", "-lm"]):
        shell("cc", *old, ROOT / "examples/heat.c", "-o", "heat", f"-L{unpacked}/lib64", *library)
        shell("./heat", env=environment({"CONFIG": "spot,output=run.cali"}))
        assert row(shell(*tool, unpacked / "bin/cali-query", "-T", "run.cali").stdout, "diffuse")

    Path("plain.c").write_text(
        "#include <gnu/libc-version.h>\n#include <stdio.h>\n#include <time.h>\nvolatile int step;\n"
        "int main(void) { while (clock() < CLOCKS_PER_SEC / 5) for (step = 0; step < 1000000; step++) {}\n"
        "puts(gnu_get_libc_version()); }\n"
    )
    shell("cc", *old, "plain.c", "-o", "plain")
    done = shell(unpacked / "bin/cali-run", "--", "./plain", env=environment({}))
    assert done.stdout == "2.28\n" and "main" in done.stderr
    for name in TOOLS:
        assert f".TH {name} " in shell(*tool, unpacked / "bin" / name, "--man").stdout


def test_a_file_that_needs_a_newer_glibc_is_caught(cali):
    done = shell(ROOT / "caliper-c/package/check-glibc", "2.10", cali.prefix / "lib/libcaliper.so", status=1)
    assert "would not run on glibc 2.10" in done.stderr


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
