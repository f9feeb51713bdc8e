"""The CMake target passes Adiak on. A stand-in has the shape of Adiak's install: a header and an imported target."""

import os
from pathlib import Path

import pytest
from harness import need, shell

FIND = "find_package(caliper REQUIRED)"
BUILDS_ITS_OWN = """
add_library(adiak INTERFACE)
target_include_directories(adiak INTERFACE a)
add_library(adiak::adiak ALIAS adiak)"""
KEEPS_PREFIX_DIR = "\nif(NOT PACKAGE_PREFIX_DIR STREQUAL outer)\nmessage(FATAL_ERROR)\nendif()"


def install_adiak(name):
    prefix = Path(name).absolute()
    (prefix / "lib/cmake/adiak").mkdir(parents=True)
    (prefix / "adiak.h").write_text(f'#define ADIAK "{name}"\n')
    (prefix / "lib/cmake/adiak/adiak-config.cmake").write_text(
        f'set(PACKAGE_PREFIX_DIR "{prefix}")\nadd_library(adiak::adiak INTERFACE IMPORTED)\n'
        f'set_target_properties(adiak::adiak PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "{prefix}")\n'
    )
    return prefix


def adiak_of_client(prefix, finding, *options):
    """Which Adiak a C program gets that links only `caliper`."""
    need("cmake")
    Path("client.c").write_text(
        "#include <caliper/caliper-config.h>\n#include <stdio.h>\n"
        '#ifdef CALIPER_HAVE_ADIAK\n#include <adiak.h>\n#else\n#define ADIAK "none"\n#endif\n'
        "int main(void) { fputs(ADIAK, stdout); }\n"
    )
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.10)\nproject(client C)\nset(PACKAGE_PREFIX_DIR outer)\n{finding}\n"
        "add_executable(client client.c)\ntarget_link_libraries(client caliper)\n"
    )
    found = f"-Dcaliper_DIR={prefix}/share/cmake/caliper"
    done = shell("cmake", "-S.", "-Bbuild", "-DCMAKE_C_COMPILER_WORKS=1", found, *options, env={"PATH": os.defpath})
    assert "Warning" not in done.stderr
    shell("cmake", "--build", "build")
    return shell("build/client").stdout


@pytest.mark.parametrize(
    ("finding", "options", "wanted"),
    [
        (FIND, "", "none"),
        (FIND + KEEPS_PREFIX_DIR, "CMAKE_PREFIX_PATH=@/a", "a"),
        (FIND, "CMAKE_PREFIX_PATH=@/b adiak_DIR=@/a", "a"),
        (FIND, "adiak_DIR=@/a/lib/cmake/adiak", "a"),
        (FIND, "ADIAK_DIR=@/a", "a"),
        (FIND, "CMAKE_PREFIX_PATH=@/a CALIPER_WITH_ADIAK=OFF", "none"),
        (f"find_package(adiak PATHS a NO_DEFAULT_PATH)\n{FIND}\n{FIND}", "CMAKE_PREFIX_PATH=@/b", "a"),
        (f"{FIND}\nfind_package(adiak PATHS a)", "", "a"),
        (FIND + BUILDS_ITS_OWN, "CMAKE_PREFIX_PATH=@/b", "a"),
    ],
    ids=["none", "prefix path", "prefix", "folder", "capitals", "turned off", "before", "after", "built after"],
)
def test_the_target_passes_on_the_adiak_that_the_project_chooses(cali, finding, options, wanted):
    install_adiak("a"), install_adiak("b")
    finding = finding.replace("PATHS a", f'PATHS "{Path.cwd()}/a"')
    options = [f"-D{option}".replace("@", str(Path.cwd())) for option in options.split()]
    assert adiak_of_client(cali.prefix, finding, *options) == wanted
