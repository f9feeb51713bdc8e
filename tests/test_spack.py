"""The Spack package, under a stand-in for Spack that records its directives and runs its install."""

import contextlib
import os
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import caliperreader
import pytest
from harness import HERE, ROOT, RUNS_MAKE, read, shell

pytestmark = RUNS_MAKE

RECIPE = ROOT / "spack/spack_repo/caliper_rs/packages/caliper/package.py"


class Prefix(str):
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return Prefix(os.path.join(self, name))


@pytest.fixture
def spack():
    api, systems = mock.Mock(), mock.Mock()
    api.working_dir, api.install_tree = contextlib.chdir, shutil.copytree
    api.Executable = lambda program: lambda *arguments: shell(program, *arguments, timeout=900)
    for base in ("Package", "CudaPackage", "ROCmPackage"):
        setattr(systems, base, type(base, (), {}))
    modules = {f"spack_repo.builtin.build_systems.{name}": systems for name in ("cuda", "generic", "python", "rocm")}
    with mock.patch.dict(sys.modules, {"spack.package": api, **modules}):
        api.recipe = runpy.run_path(str(RECIPE))["Caliper"]
    return api


def test_the_variants_and_versions_are_those_that_dependents_ask_for(spack, cali):
    defaults = {call.args[0]: call.kwargs["default"] for call in spack.variant.call_args_list}
    assert defaults == {
        **dict.fromkeys("adiak gotcha kokkos libdw libunwind mpi papi sampler shared tools".split(), True),
        **dict.fromkeys("fortran libpfm python tests variorum vtune".split(), False),
    }
    (preferred,) = [call.args[0] for call in spack.version.call_args_list if call.kwargs.get("preferred")]
    assert f" {preferred}-rs." in cali.query("--version")


def test_a_static_install_without_tools(spack, monkeypatch):
    # With the names and the MPIs of the other tests, so that nothing is compiled again.
    chosen = {"@2.9.1", "+mpi", "+adiak", "+fortran", "~shared", "~tools"}
    mpicc = shell("make", "-sC", ROOT, "--eval", "mpicc: ; @echo $(MPICC)", "mpicc").stdout.strip()
    dependencies = {
        "mpi": SimpleNamespace(mpicc=mpicc),
        "adiak": SimpleNamespace(prefix=str(HERE)),
        "py-caliper-reader": SimpleNamespace(prefix=Path(caliperreader.__file__).parent),
    }
    spec = mock.MagicMock(satisfies=chosen.__contains__)
    spec.__getitem__.side_effect = dependencies.__getitem__
    package, prefix = spack.recipe(), Path("prefix").absolute()
    package.spec, package.package_dir, package.stage = spec, RECIPE.parent, SimpleNamespace(source_path=ROOT)
    package.setup_build_environment(SimpleNamespace(set=monkeypatch.setenv))
    package.install(spec, Prefix(prefix))

    assert not list(prefix.glob("bin/*")) and (prefix / "lib64/caliper/caliperreader/__init__.py").exists()
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.17)\nproject(client C)\nfind_package(caliper REQUIRED)\n"
        f'add_executable(client "{ROOT}/examples/heat.c")\ntarget_link_libraries(client caliper)\n'
    )
    shell("cmake", "-S.", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", "build")
    shell("build/client", env={"CALI_CONFIG": "event-trace,output=run.cali"})
    assert "libcaliper" not in shell("readelf", "-d", "build/client").stdout and len(read("run.cali")[0]) > 10
