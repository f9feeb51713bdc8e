"""Stands in for Spack's own `caliper`, under its name and with its versions and variants."""

import os
from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    Executable,
    LibraryList,
    Prefix,
    Spec,
    conflicts,
    depends_on,
    extends,
    find_libraries,
    install_tree,
    license,
    variant,
    version,
    working_dir,
)
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.generic import Package
from spack_repo.builtin.build_systems.python import PythonPipBuilder
from spack_repo.builtin.build_systems.rocm import ROCmPackage


class Caliper(Package, CudaPackage, ROCmPackage):
    """Caliper in Rust: annotation and measurement of HPC programs, with the interface of LLNL Caliper."""

    license("MIT OR Apache-2.0")

    # Nothing is fetched. The source is the checkout that has this file.
    has_code = False

    # Dependents pin these. All are the same code, with the default attribute names of that release.
    version("master")
    version("2.14.0", preferred=True)
    for release in ("2.13.1", "2.13.0", "2.12.1", "2.11.0", "2.10.0", "2.9.1", "2.9.0"):
        version(release)

    variant("shared", default=True, description="Programs link libcaliper.so, and else libcaliper.a")
    variant("adiak", default=True, description="The CMake target passes Spack's Adiak on")
    variant("mpi", default=True, description="Carry a shim for Spack's MPI")
    variant("fortran", default=False, description="Build the module caliper_mod")
    variant("python", default=False, description="Build pycaliper")
    variant("tools", default=True, description="Install cali-query, cali-run and the other tools")
    variant("tests", default=False, description="Run the Rust tests before installing")

    # Each is loaded at run time. As a link dependency, its folder gets into the library's RPATH.
    for feature, provider, is_default in (
        ("papi", "papi", True),
        ("libpfm", "libpfm4", False),
        ("variorum", "variorum", False),
        ("vtune", "intel-oneapi-vtune", False),
    ):
        variant(feature, default=is_default, description=f"Install {provider}, for the service that loads it")
        depends_on(provider, when=f"+{feature}")

    for feature in ("gotcha", "kokkos", "libdw", "libunwind", "sampler"):
        variant(feature, default=True, description="What this turns on in LLNL Caliper is always built in")

    depends_on("c", type="build")
    # Nothing here is C++, but specs choose a compiler for it.
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("gmake", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("py-caliper-reader", type="build")
    depends_on("adiak@0.4:", when="+adiak")
    depends_on("mpi", when="+mpi")
    depends_on("rocprofiler-sdk", when="+rocm")

    extends("python", when="+python")
    depends_on("python@3.9:", type=("build", "link", "run"), when="+python")
    depends_on("py-hatchling", type="build", when="+python")
    depends_on("py-pip", type="build", when="+python")

    for platform in ("darwin", "freebsd", "windows"):
        conflicts(f"platform={platform}", msg="Caliper in Rust runs only on Linux")

    @property
    def libs(self) -> LibraryList:
        # A search of the whole prefix would find it again in lib64.
        return find_libraries("libcaliper", self.prefix.lib, shared=self.spec.satisfies("+shared"))

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        """The variables of the Makefile, which pip runs too."""
        spec = self.spec
        env.set("CARGO_TARGET_DIR", os.path.join(self.stage.source_path, "target"))
        env.set("NAMES", "current" if spec.satisfies("@2.10:") else "classic")
        env.set("MPICC", spec["mpi"].mpicc if spec.satisfies("+mpi") else "")
        env.set("ADIAK_DIR", spec["adiak"].prefix if spec.satisfies("+adiak") else "")
        if spec.satisfies("~fortran"):
            env.set("FC", "")

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        # CUPTI may be in a folder of its own, which is not in the RPATH.
        if self.spec.satisfies("+cuda"):
            env.set("CUDA_HOME", self.spec["cuda"].prefix)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        make = Executable("make")
        checkout = Path(self.package_dir).resolve().parents[4]
        with working_dir(str(checkout)):
            if spec.satisfies("+tests"):
                make("rust-tests")
            # First, since the wheel has tools too, which those of the install replace.
            if spec.satisfies("+python"):
                spec["python"].command("-m", "pip", *PythonPipBuilder.std_args(self), f"--prefix={prefix}", ".")
            make("install", f"PREFIX={prefix}", "DESTDIR=", "LIBDIR=lib")

        reader = next(Path(spec["py-caliper-reader"].prefix).rglob("caliperreader.py")).parent
        install_tree(str(reader), prefix.lib.caliper.caliperreader)

        unwanted = []
        # libcaliper.so.2 stays, for cali-run.
        if spec.satisfies("~shared"):
            unwanted += ["lib/libcaliper.so", "lib64/libcaliper.so"]
        if spec.satisfies("~tools"):
            unwanted += ["bin/*", "share/man/man1/*", "share/*/*completions*/*", "share/zsh/site-functions/*"]
        for pattern in unwanted:
            for path in Path(prefix).glob(pattern):
                path.unlink()
