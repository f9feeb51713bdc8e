# make demo                  builds, and runs an example through the main job
# make install PREFIX=DIR    installs; NAMES=current makes the names of Caliper 2.10 and later the default
# make test                  installs what the tests need, and runs them all
# make lint                  checks formatting and warnings in every language
# make bench PEER=DIR        measures beside an installed LLNL Caliper; CASES="annotate query" chooses

PREFIX ?= /usr/local
NAMES ?= classic
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)/release
# The install that the demo, the tests and the benchmark use.
STAGE := $(TARGET)/prefix
VENV := $(TARGET)/venv
TOOLS := cali-query cali-stat
ROOT = $(DESTDIR)$(PREFIX)

.PHONY: all install stage demo dependencies test lint bench clean

all:
	$(if $(filter classic current,$(NAMES)),,$(error NAMES is classic or current, not $(NAMES)))
	CALIPER_DEFAULT_NAMES=$(NAMES) $(CARGO) build --release --locked -p caliper-c -p caliper-tools
	$(CC) -shared -o "$(BUILT)/libcaliper.so.2" -Wl,-soname,libcaliper.so.2 $(LDFLAGS) \
	    -Wl,--version-script,caliper-c/package/exports.map -Wl,--gc-sections,--strip-debug,-z,nodelete,-z,now,-z,defs \
	    -Wl,--whole-archive "$(BUILT)/libcaliper_c.a" -Wl,--no-whole-archive,--as-needed -lpthread -ldl -lm

install: all
	@install -d "$(ROOT)/bin" "$(ROOT)/include/caliper/common" "$(ROOT)/lib/pkgconfig" "$(ROOT)/share/cmake/caliper" \
	    "$(ROOT)/share/man/man1" "$(ROOT)/share/bash-completion/completions" "$(ROOT)/share/zsh/site-functions" \
	    "$(ROOT)/share/fish/vendor_completions.d"
	@install -m 644 caliper-c/include/caliper/*.h "$(ROOT)/include/caliper"
	@install -m 644 caliper-c/include/caliper/common/*.h "$(ROOT)/include/caliper/common"
	@install -m 755 "$(BUILT)/libcaliper.so.2" "$(ROOT)/lib"
	@ln -sf libcaliper.so.2 "$(ROOT)/lib/libcaliper.so"
	@install -m 644 "$(BUILT)/libcaliper_c.a" "$(ROOT)/lib/libcaliper.a"
	@install -m 644 caliper-c/package/caliper.pc "$(ROOT)/lib/pkgconfig"
	@install -m 644 caliper-c/package/*.cmake "$(ROOT)/share/cmake/caliper"
	@set -e; for tool in $(TOOLS); do \
	    install -m 755 "$(BUILT)/$$tool" "$(ROOT)/bin"; \
	    "$(BUILT)/$$tool" --man > "$(ROOT)/share/man/man1/$$tool.1"; \
	    "$(BUILT)/$$tool" --completions bash > "$(ROOT)/share/bash-completion/completions/$$tool"; \
	    "$(BUILT)/$$tool" --completions zsh > "$(ROOT)/share/zsh/site-functions/_$$tool"; \
	    "$(BUILT)/$$tool" --completions fish > "$(ROOT)/share/fish/vendor_completions.d/$$tool.fish"; \
	done
	@echo "Installed in $(ROOT): libcaliper for C and C++ with $(NAMES) names, and $(TOOLS). There are no Fortran or MPI parts."

stage:
	@$(MAKE) --no-print-directory install PREFIX="$(STAGE)" DESTDIR= NAMES=classic

demo: stage
	$(CC) -O2 -o "$(TARGET)/heat" examples/heat.c -I"$(STAGE)/include" -L"$(STAGE)/lib" -Wl,-rpath,"$(STAGE)/lib" -lcaliper
	@echo; echo "A profile:"
	CALI_CONFIG=runtime-report "$(TARGET)/heat"
	@echo; echo "The start of a trace:"
	CALI_CONFIG=event-trace,output=stdout "$(TARGET)/heat" | "$(STAGE)/bin/cali-query" -e | head -n 8

dependencies:
	@tests/install-dependencies "$(VENV)"

test: dependencies stage
	$(CARGO) test --workspace --locked
	RUSTFLAGS="--cfg caliper_loom" $(CARGO) test --locked --target-dir "$(TARGET)/loom" -p caliper-core --lib gate::
	CALIPER_PREFIX="$(STAGE)" "$(VENV)/bin/pytest" $(PYTEST_FLAGS)

lint: dependencies
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --workspace --no-deps --locked --lib
	$(CC) -fsyntax-only -Wall -Wextra -Werror -Icaliper-c/include $(wildcard examples/*.c bench/*.c tests/programs/*.c)
	$(CXX) -fsyntax-only -Wall -Wextra -Werror -Icaliper-c/include $(wildcard examples/*.cpp tests/programs/*.cpp)
	"$(VENV)/bin/ruff" check bench tests
	"$(VENV)/bin/ruff" format --check bench tests
	"$(VENV)/bin/mypy" bench

bench: stage
	$(if $(PEER),,$(error PEER is the prefix of an installed LLNL Caliper))
	python3 bench/compare.py "$(STAGE)" --peer "$(PEER)" $(CASES)

clean:
	$(CARGO) clean
