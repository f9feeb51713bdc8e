# make demo                  makes a quick build, and runs an example through the main job
# make install PREFIX=DIR    installs; NAMES=current makes the names of Caliper 2.10 and later the default, and
#                            FC=COMPILER and MPICC="COMPILER ..." choose compilers, or with no value none,
#                            LIBDIR=lib64 chooses the libraries' folder, ADIAK_DIR=DIR the Adiak for CMake to pass on,
#                            and CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu builds for that CPU on another
# make dist                  packs an install for glibc 2.28 and later as target/dist/*.tar.gz
# make wheel                 builds pycaliper and the tools for the same as target/wheels/*.whl; PYTHON=python3.12 chooses
# make test                  installs what the tests need, and runs the quick ones, TEST_JOBS=3 at a time
# make timing-tests          runs the tests that measure time, one by one, on a machine that has nothing else to do
# make slurm-tests           runs jobs under Slurm on four hosts made of namespaces; it needs root
# make reliability-tests     runs the slow tests: real programs alone and with the library, random endings, lost runs,
#                            samples on shared CPUs, packaging, Python, and large inputs
# make mpi-tests             runs the core cases of MPI on Open MPI 5, MPICH 5, its standard ABI and Intel MPI
# make loom-tests            checks each order in which threads can pass the gate
# make sanitizer-tests       runs the tests of the core and the services under AddressSanitizer and ThreadSanitizer
# make cross-tests           builds with the oldest Rust that is supported, for aarch64 and POWER, and tests under QEMU
# make lint                  checks formatting and warnings in every language
# make bench PEER=DIR        measures beside an installed LLNL Caliper; CASES="annotate query" chooses

PREFIX ?= /usr/local
LIBDIR ?= lib
NAMES ?= classic
CARGO ?= cargo
PYTHON ?= python3
# For another CPU: how the names of its compilers start, and how cargo's variables spell it.
ifneq ($(filter-out $(if $(CARGO_BUILD_TARGET),$(shell "$(CARGO)" -vV | sed -n 's/^host: //p')),$(CARGO_BUILD_TARGET)),)
CROSS := $(subst -unknown-,-,$(CARGO_BUILD_TARGET))-
ifeq ($(origin CC),default)
CC := $(CROSS)gcc
endif
CROSS_NAME := $(subst -,_,$(CARGO_BUILD_TARGET))
export CC_$(CROSS_NAME) := $(CC)
export CARGO_TARGET_$(shell echo $(CROSS_NAME) | tr a-z A-Z)_LINKER ?= $(CC)
MPICC ?=
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
AR := $(shell $(CC) -print-prog-name=ar)
else
CROSS :=
endif
OBJCOPY ?= objcopy
ifeq ($(origin FC),default)
FC := $(shell command -v $(CROSS)gfortran)
endif
# Debian's /usr/bin/mpicc is one of its two MPIs, and both are served.
ifeq ($(origin MPICC),undefined)
MPICC := $(shell command -v mpicc)
MPICC := $(or $(if $(filter /usr/bin/mpicc /bin/mpicc,$(MPICC)),$(wildcard /usr/bin/mpicc.openmpi /usr/bin/mpicc.mpich)),$(MPICC))
endif
TARGET := $(shell realpath -m "$(or $(CARGO_TARGET_DIR),target)")
CARGO_PROFILE := release
BUILT := $(TARGET)/$(addsuffix /,$(CARGO_BUILD_TARGET))$(CARGO_PROFILE)
# The oldest glibc for the archive and the wheel. Only linking depends on it, so they set LINK_ROOT and share all that is compiled.
GLIBC := 2.28
DIST_SYSROOT ?= $$(caliper-c/package/find-sysroot $(GLIBC) "$(TARGET)/glibc-$(GLIBC)")
LINK_ROOT :=
LINKED := $(BUILT)$(if $(LINK_ROOT),/dist)
# Debian's compilers would look in their own system's folders before those of the root.
SYSROOT_FLAGS := --sysroot=% -B%/usr/lib64 -L%/usr/lib64 -L%/lib64 -Wl,--allow-shlib-undefined
sysroot_flags = $(if $(LINK_ROOT),$(foreach flag,$(SYSROOT_FLAGS),"$1$(subst %,$(LINK_ROOT),$(flag))"))
# The install that the tests and the benchmark use.
STAGE := $(TARGET)/prefix
DEMO := $(TARGET)/demo/prefix
VENV := $(TARGET)/venv
WHEEL_PARTS := $(TARGET)/wheel-parts
TOOLS := $(shell cat caliper-c/package/tools.txt)
FORTRAN_OBJECT = $(if $(FC),"$(BUILT)/fortran/caliper_mod.o")
# gold and mold cannot add to their own layout.
FUNCTION_ORDER = $(if $(shell $(CC) $(LDFLAGS) -Wl,--version 2> /dev/null | grep -e '^GNU ld' -e '^LLD'),-T caliper-c/package/function-order.ld)
DIST = caliper-$(shell sed -n 's/^\#define CALIPER_VERSION "\(.*\)"/\1/p' caliper-c/include/caliper/caliper-config.h)-$(shell uname -m)
ROOT = $(DESTDIR)$(PREFIX)
# LIBDIR from the prefix on, or nothing if it is outside. Such a one in the environment is meant for something else.
LIB := $(shell top=$$(realpath -ms "$(PREFIX)/") && lib="$(or $(strip $(LIBDIR)),lib)" && \
    { [ -z "$${lib%%/*}" ] || lib="$$top/$$lib"; } && realpath -ms --relative-base="$$top" "$$lib" | grep -v -e '^/' -e '^\.$$')
LIB := $(or $(LIB),$(if $(filter environment,$(origin LIBDIR)),lib))
# The longest come first, so that the workers end together.
RELIABILITY := $(addprefix tests/,test_packaging.py test_spack.py test_python.py test_wheel.py test_manual.py \
    test_rust_clients.py transparency.py \
    test_scopes_and_sizes.py test_tool_sizes.py test_symbols.py test_harm.py test_mpi_roll_call.py test_losses.py test_reader.py \
    test_libraries.py test_call_paths.py test_signals.py test_stress.py test_cmake_adiak.py test_pcp.py test_lammps.py \
    test_overview.py test_cuda.py test_rocm.py test_sampled_waits.py test_states.py test_heap_profile.py test_io_profile.py \
    test_ranks.py test_waits.py test_status_ranks.py test_status.py test_python_frames.py test_jit_names.py \
    test_python_tasks.py)
# Many tests wait, so it takes three to keep two cores busy.
TEST_JOBS ?= 3
QUICK := $(addprefix --ignore=,$(RELIABILITY) tests/test_slurm.py)
# Runs pytest with the arguments $1. Status 5 means that no test was chosen.
pytest = CALIPER_PREFIX="$(STAGE)" "$(VENV)/bin/pytest" $1 $(if $(PYTEST_FLAGS),$(PYTEST_FLAGS) || [ $$? = 5 ])
# A virtual machine can stall at any moment, so a case that fails gets a second run. The output has both.
timed = { $(call pytest,-m alone --cache-clear $1); } || $(call pytest,-m alone --last-failed --last-failed-no-failures none $1)
IN_PARALLEL = -m "not alone" -n $(TEST_JOBS) --dist loadgroup --no-loadscope-reorder
SANITIZED = $(CARGO) test --locked --target host-tuple -p caliper-core -p caliper-services --lib --tests
# These simulate large jobs on one thread, which would take minutes under a sanitizer.
SIMULATIONS := --skip the_root_needs_bounded_room --skip the_requests_of_a_rank_do_not_grow
CONFIGURED_CARGO = CALIPER_DEFAULT_NAMES=$(NAMES) MPICC="$(MPICC)" "$(CARGO)"
# It only links here. If cargo saw it, each new value would rebuild the tools.
unexport CC

.PHONY: all fortran check-libdir install wheel-parts wheel dist stage demo packages dependencies test-builds test reliability-tests \
    timing-tests slurm-tools slurm-tests mpi-tools mpi-tests rust-tests loom-tests sanitizer-tests cross-tools cross-builds \
    cross-tests lint bench clean

all: $(if $(FC),fortran)
	$(if $(filter classic current,$(NAMES)),,$(error NAMES is classic or current, not $(NAMES)))
	$(CONFIGURED_CARGO) build --profile $(CARGO_PROFILE) --locked -p caliper-c -p caliper-tools
ifneq ($(LINK_ROOT),)
	$(CONFIGURED_CARGO) rustc --profile $(CARGO_PROFILE) --locked -p caliper-tools --bin caliper-tools -- $(call sysroot_flags,-Clink-arg=)
	@install -Dt "$(LINKED)" "$(BUILT)/caliper-tools"
endif
	$(CC) -shared -o "$(LINKED)/libcaliper.so.2" -Wl,-soname,libcaliper.so.2 $(sysroot_flags) $(LDFLAGS) $(FORTRAN_OBJECT) $(FUNCTION_ORDER) \
	    -Wl,--version-script,caliper-c/package/exports.map -Wl,--gc-sections,--strip-debug,-z,nodelete,-z,now,-z,defs \
	    -Wl,--whole-archive "$(BUILT)/libcaliper_c.a" -Wl,--no-whole-archive,--as-needed -lpthread -ldl -lm
	$(CC) -O2 -shared -fPIC -fvisibility=hidden -o "$(LINKED)/libcaliper-preload.so" $(sysroot_flags) $(LDFLAGS) caliper-c/preload/*.c \
	    -Wl,-z,nodelete,-z,now,-z,defs,--as-needed -lpthread -ldl

# Compilers agree on no option for the module's folder, but all default to the working one.
fortran:
	@mkdir -p "$(BUILT)/fortran"
	cd "$(BUILT)/fortran" && $(FC) -O2 -fPIC -c "$(CURDIR)/caliper-fortran/caliper_mod.f90"

check-libdir:
	$(if $(LIB),,$(error LIBDIR is a folder in $(PREFIX), such as lib64, and not "$(LIBDIR)"))

# Files that have not changed keep their times, so that programs are not compiled again for nothing.
install: check-libdir all
	$(if $(ADIAK_DIR),@test -d "$(ADIAK_DIR)" || echo "warning: ADIAK_DIR is $(ADIAK_DIR) but that is no folder" >&2)
	@install -d "$(ROOT)/bin" "$(ROOT)/include/caliper/fortran" "$(ROOT)/$(LIB)" \
	    "$(ROOT)/share/cmake/caliper" "$(ROOT)/share/man/man1" "$(ROOT)/share/bash-completion/completions" \
	    "$(ROOT)/share/zsh/site-functions" "$(ROOT)/share/fish/vendor_completions.d"
	@set -e; for header in $$(cd caliper-c && find include -name '*.h' -o -name '*.hpp'); do \
	    install -DCm 644 "caliper-c/$$header" "$(ROOT)/$$header"; \
	done
	@install -Cm 644 caliper-fortran/* $(if $(FC),"$(BUILT)/fortran/caliper_mod.mod") "$(ROOT)/include/caliper/fortran"
	@install -Cm 755 "$(LINKED)/libcaliper.so.2" "$(LINKED)/libcaliper-preload.so" "$(ROOT)/$(LIB)"
	@ln -sf libcaliper.so.2 "$(ROOT)/$(LIB)/libcaliper.so"
	@# ar would try to read Rust's bitcode with whichever LLVM is installed.
	@# A program may be a tool of OpenMP or Kokkos itself.
	@$(OBJCOPY) -w -W ompt_start_tool -W 'kokkosp_*' --strip-debug -R .llvmbc -R .llvmcmd "$(BUILT)/libcaliper_c.a" "$(BUILT)/libcaliper.a"
	@$(if $(FC),$(AR) rs "$(BUILT)/libcaliper.a" $(FORTRAN_OBJECT))
	@install -Cm 644 "$(BUILT)/libcaliper.a" "$(ROOT)/$(LIB)"
	@install -DCm 644 services/src/mpi/shim.c "$(ROOT)/share/caliper/mpi_shim.c"
	@printf 'set(caliper_INSTALL_%s [==[%s]==])\n' LIBDIR "$(LIB)" ADIAK_DIR "$(if $(ADIAK_DIR),$$(realpath -ms "$(ADIAK_DIR)"))" \
	    > "$(BUILT)/caliper-install.cmake"
	@install -Cm 644 caliper-c/package/*.cmake "$(BUILT)/caliper-install.cmake" "$(ROOT)/share/cmake/caliper"
	@install -m 755 "$(LINKED)/caliper-tools" "$(ROOT)/bin/cali-query"
	@caliper-c/package/make-links "$(ROOT)" "$(LIB)" > /dev/null
	@set -e; for tool in $(if $(CROSS),,$(TOOLS)); do \
	    "$(ROOT)/bin/$$tool" --man > "$(ROOT)/share/man/man1/$$tool.1"; \
	    "$(ROOT)/bin/$$tool" --completions bash > "$(ROOT)/share/bash-completion/completions/$$tool"; \
	    "$(ROOT)/bin/$$tool" --completions zsh > "$(ROOT)/share/zsh/site-functions/_$$tool"; \
	    "$(ROOT)/bin/$$tool" --completions fish > "$(ROOT)/share/fish/vendor_completions.d/$$tool.fish"; \
	done
	@echo "Installed in $(ROOT): libcaliper with $(NAMES) names, and $(TOOLS)."
	$(if $(CROSS),@echo "Manual pages and completions: left out because the tools are for $(CARGO_BUILD_TARGET).")
	@echo "Fortran: $(if $(FC),caliper_mod for $(FC),left out$(if $(filter file,$(origin FC)), because $(CROSS)gfortran was not found))."
	@echo "MPI: $(if $(MPICC),shims built by $(MPICC),left out$(if $(filter file,$(origin MPICC)), because $(if $(CROSS),MPICC is not given,mpicc was not found)))."

# The compiled files of pycaliper, for caliper-python/build_hook.py. With links resolved, all virtual environments of one
# Python share the build, and since it is linked here, so do all roots.
wheel-parts: all
	PYO3_PYTHON="$$("$(PYTHON)" -c 'import os, sys; print(os.path.realpath(sys.executable))')" \
	    "$(CARGO)" rustc --profile $(CARGO_PROFILE) --locked -p caliper-python --crate-type staticlib
	@install -Dt "$(ROOT)/lib" "$(LINKED)/libcaliper.so.2" "$(LINKED)/libcaliper-preload.so"
	$(CC) -shared -s -o "$(ROOT)/lib/_native.so" $(sysroot_flags) $(LDFLAGS) -Wl,--version-script,caliper-python/exports.map \
	    -Wl,--gc-sections,-z,now,-u,PyInit__native,-rpath,'$$ORIGIN' "$(BUILT)/libpycaliper_native.a" "$(LINKED)/libcaliper.so.2" \
	    -Wl,--as-needed -lpthread -ldl -lm
	@install -D "$(LINKED)/caliper-tools" "$(ROOT)/bin/cali-query"
	@set -e; for tool in $(filter-out cali-query,$(TOOLS)); do \
	    $(CC) -O2 -s -DTOOL="\"$$tool\"" -o "$(ROOT)/bin/$$tool" $(sysroot_flags) $(LDFLAGS) caliper-python/tool.c; \
	done

wheel:
	$(if $(CROSS),$(error A wheel is built on its own kind of CPU))
	@rm -rf "$(WHEEL_PARTS)"
	@root="$(DIST_SYSROOT)" && $(MAKE) --no-print-directory wheel-parts PREFIX="$(WHEEL_PARTS)" DESTDIR= \
	    LINK_ROOT="$${root:+$$(realpath -m "$$root")}"
	$(if $(DIST_SYSROOT),caliper-c/package/check-glibc $(GLIBC) "$(WHEEL_PARTS)"/*/*)
	PYCALIPER_PARTS="$(WHEEL_PARTS)" PYCALIPER_PLATFORM=$(if $(DIST_SYSROOT),manylinux_$(subst .,_,$(GLIBC)),linux)_$$(uname -m) \
	    "$(PYTHON)" -m pip wheel -q --disable-pip-version-check --no-deps --wheel-dir "$(TARGET)/wheels" .
	@rm -rf "$(WHEEL_PARTS)"
	@ls "$(TARGET)"/wheels/*.whl

dist:
	$(if $(CROSS),$(error The archive is built on its own kind of CPU. For $(CARGO_BUILD_TARGET), use make install))
	@rm -rf "$(TARGET)/dist" "$(TARGET)/$(DIST)"
	@root="$(DIST_SYSROOT)" && $(MAKE) --no-print-directory install PREFIX="$(TARGET)/$(DIST)" DESTDIR= ADIAK_DIR= \
	    LIBDIR="$(or $(LIB),$(LIBDIR))" LINK_ROOT="$${root:+$$(realpath -m "$$root")}"
	$(if $(DIST_SYSROOT),caliper-c/package/check-glibc $(GLIBC) "$(TARGET)/$(DIST)"/bin/cali-query "$(TARGET)/$(DIST)/$(LIB)"/libcaliper*)
	@install -Dm 644 -t "$(TARGET)/$(DIST)/share/doc/caliper" README.md CONTRIBUTING.md LICENSE-*
	@cp -r docs examples "$(TARGET)/$(DIST)/share/doc/caliper"
	@mkdir "$(TARGET)/dist"
	tar -C "$(TARGET)" --owner=0 --group=0 --remove-files -czf "$(TARGET)/dist/$(DIST).tar.gz" "$(DIST)"

stage:
	@$(MAKE) --no-print-directory install PREFIX="$(STAGE)" DESTDIR= LIBDIR=lib ADIAK_DIR= NAMES=classic

demo:
	@$(MAKE) --no-print-directory install PREFIX="$(DEMO)" DESTDIR= LIBDIR=lib ADIAK_DIR= NAMES=classic CARGO_PROFILE=demo
	$(CC) -O2 -o "$(TARGET)/heat" examples/heat.c -I"$(DEMO)/include" -L"$(DEMO)/lib" -Wl,-rpath,"$(DEMO)/lib" -lcaliper
	@echo; echo "A profile:"
	CALI_CONFIG=runtime-report "$(TARGET)/heat"
	@echo; echo "The start of a trace:"
	CALI_CONFIG=event-trace,output=stdout "$(TARGET)/heat" | "$(DEMO)/bin/cali-query" -e | head -n 8
	@echo; echo "This was a quick build. To measure your own programs, use the optimised one of: make install PREFIX=DIR"

packages:
	@tests/install-packages

dependencies: packages
	@tests/install-dependencies "$(VENV)"

# Which MPIs there are is known only once they are installed. The optimised build often has work for only one core.
test-builds: packages
	@$(MAKE) --no-print-directory -j -O -o packages dependencies stage rust-tests

test: test-builds
	$(call pytest,$(IN_PARALLEL) $(QUICK))

reliability-tests: dependencies
	@$(MAKE) --no-print-directory stage
	$(call pytest,$(IN_PARALLEL) $(RELIABILITY))

timing-tests: dependencies
	@$(MAKE) --no-print-directory stage
	$(call timed,$(QUICK))
	$(call timed,$(RELIABILITY))

slurm-tools: packages
	@tests/install-slurm "$(TARGET)/slurm"

# Each worker has a cluster of its own.
slurm-tests: dependencies slurm-tools
	@$(MAKE) --no-print-directory stage
	UNPACKED_SLURM="$(TARGET)/slurm" $(call pytest,-n 2 tests/test_slurm.py)

MPIS := $(TARGET)/mpis
FURTHER_MPIS ?= openmpi5 mpich5 abi intel
mpi-tools:
	@tests/install-mpis "$(MPIS)"

# None of these cases depends on timing, and no Rust is built for them.
mpi-tests: dependencies stage mpi-tools
	@set -e; for mpi in $(FURTHER_MPIS); do \
	    "$(MPIS)/bin/mpicc.$$mpi" -shared -fPIC -O2 -Wall -Wextra -Werror "$(STAGE)/share/caliper/mpi_shim.c" -o "$(MPIS)/$$mpi.so"; \
	done
	PATH="$(MPIS)/bin:$$PATH" FURTHER_MPIS="$(FURTHER_MPIS)" CALIPER_PREFIX="$(STAGE)" "$(VENV)/bin/pytest" -m any_mpi -n 2 \
	    --dist loadgroup $(shell grep -l any_mpi tests/test_*.py) $(PYTEST_FLAGS)

rust-tests:
	$(CARGO) test --workspace --locked

loom-tests:
	RUSTFLAGS="--cfg caliper_loom" $(CARGO) test --locked --target-dir "$(TARGET)/loom" -p caliper-core --lib gate::

# Without a build of std of its own, ThreadSanitizer would not see what std's locks do. One folder serves both sanitizers,
# which then share build scripts and macros.
sanitizer-tests: export RUSTC_BOOTSTRAP = 1
sanitizer-tests: export PATHS_CASES = 100
# Shared state is never freed.
sanitizer-tests: export ASAN_OPTIONS = detect_leaks=0
sanitizer-tests:
	RUSTFLAGS=-Zsanitizer=address $(SANITIZED) --target-dir "$(TARGET)/sanitized" -- $(SIMULATIONS)
	source=$$(tests/find-rust-source "$(TARGET)/rust-src") && __CARGO_TESTS_ONLY_SRC_ROOT="$$source" \
	    RUSTFLAGS=-Zsanitizer=thread $(SANITIZED) --target-dir "$(TARGET)/sanitized" -Zbuild-std -- $(SIMULATIONS)

CROSS_TOOLS := $(TARGET)/cross
ARM := aarch64-unknown-linux-gnu
POWER := powerpc64le-unknown-linux-gnu
cross-tools:
	@tests/cross/install-tools "$(CROSS_TOOLS)" $(shell sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

# The native lint and the native tests of Rust do not see the code for these CPUs.
cross-builds: export PATH := $(CROSS_TOOLS)/rust/bin:$(PATH)
cross-builds: export CARGO_TARGET_DIR := $(CROSS_TOOLS)/target
cross-builds: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER := aarch64-linux-gnu-gcc
cross-builds: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER := qemu-aarch64-static -L $(CROSS_TOOLS)/root
cross-builds: cross-tools
	@$(MAKE) --no-print-directory install PREFIX="$(CROSS_TOOLS)/aarch64" DESTDIR= LIBDIR=lib ADIAK_DIR= NAMES=classic CARGO=cargo \
	    CARGO_PROFILE=emulated CARGO_BUILD_TARGET=$(ARM) MPICC="$(CROSS_TOOLS)/bin/mpicc.mpich"
	cargo test --locked --profile unoptimised --target $(ARM) -p caliper-core --lib cpu::
	cargo build --locked --profile unoptimised --target $(POWER) -p caliper-c
	cargo clippy --locked --profile unoptimised --target $(ARM) --target $(POWER) -p caliper-core --no-deps -- -D warnings

cross-tests: dependencies cross-builds
	@tests/cross/run-tests "$(CROSS_TOOLS)" "$(VENV)/bin/pytest" $(PYTEST_FLAGS)

lint: dependencies stage
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --all-features --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --workspace --no-deps --locked --lib
	$(CC) -fsyntax-only -Wall -Wextra -Werror -Icaliper-c/include -fopenmp -isystem "$$(echo "$(VENV)"/lib/*/site-packages/nvidia/cu13/include)" -DSDK_VERSION=500 -DTOOL='""' \
	    $(filter-out bench/mpi.c tests/stand_ins/check_%,$(wildcard caliper-c/preload/*.c caliper-python/*.c examples/*.c bench/*.c tests/programs/*.c tests/programs/names/*.c tests/stand_ins/*.c))
	for compiler in mpicc.openmpi mpicc.mpich; do \
	    $$compiler -fsyntax-only -Wall -Wextra -Werror -fopenmp -Icaliper-c/include services/src/mpi/shim.c bench/mpi.c bench/reduction/rank.c examples/mpi/*.c tests/programs/mpi/*.c || exit; \
	done
	mpicxx.mpich -fsyntax-only -Wall -Wextra -Werror -Icaliper-c/include tests/programs/mpi/*.cpp
	$(CXX) -fsyntax-only -Wall -Wextra -Werror -Icaliper-c/include -isystem /usr/include/trilinos \
	    $(wildcard examples/*.cpp bench/*.cpp tests/programs/*.cpp tests/programs/kokkos/*.cpp tests/programs/names/*.cpp)
	mkdir -p "$(TARGET)/lint"
	gfortran -fsyntax-only -std=f2008 -Wall -Wextra -Werror -J"$(TARGET)/lint" -I"$(TARGET)/lint" -I"$(STAGE)/include" -Icaliper-fortran \
	    caliper-fortran/caliper_mod.f90 $(wildcard examples/*.[fF]90 bench/*.f90 tests/programs/*.[fF]90)
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy" bench caliper-python examples

bench: stage
	$(if $(PEER),,$(error PEER is the prefix of an installed LLNL Caliper))
	"$(PYTHON)" -m pip install -q --disable-pip-version-check --upgrade --target "$(TARGET)/bench-packages" ".[pandas]" caliper-reader
	PYTHONPATH="$(TARGET)/bench-packages" "$(PYTHON)" bench/compare.py "$(STAGE)" --peer "$(PEER)" $(CASES)

clean:
	$(CARGO) clean
