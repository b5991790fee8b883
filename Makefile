# A front end for CMake. docs/installing.md describes the targets and variables.
PRESET ?= default
BUILD ?= $(patsubst build-default,build,build-$(PRESET))
INPUT ?= inputs/poisson2d.petsc
PREFIX ?= /usr/local
RANKS ?= 2
PEERS ?= ../shared/peers
BENCHMARKS ?= compare_spline compare_adaptive compare_solves compare_fem compare_pinn compare_ranks compare_hjb
JOBS ?= $(shell nproc)
# Debian's Python modules belong to its own interpreter, whichever comes first on PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
export PYTHON

LOCAL_MPI := env $(shell grep '^[A-Z]' scripts/local-mpi.env)
PROGRAM := $(abspath $(BUILD))/pdeml
MAKEFLAGS += --no-print-directory

.PHONY: all configure install package run test sanitize lint bench scaling acceptance tables clean
.NOTPARALLEL:

all: configure
	@cmake --build $(BUILD) --parallel $(JOBS)
ifeq ($(BUILD),build)
	@ln -sf build/pdeml pdeml
endif

configure: needs-build
	@cmake --preset $(PRESET) -B $(BUILD) --log-level=WARNING -DPDEML_PYTHON=$(PYTHON) $(CMAKE_OPTIONS) >/dev/null

needs-%:
	@scripts/setup $*

install: all
	@cmake --install $(BUILD) --prefix "$(PREFIX)" >/dev/null

package: needs-package
	@$(MAKE) PRESET=package BUILD=$(BUILD)-package
	@cd $(BUILD)-package && cpack

run: all
	@$(LOCAL_MPI) mpirun -n $(RANKS) $(PROGRAM) -opt $(INPUT)

test: needs-test all
	@cmake --build $(BUILD) --parallel $(JOBS) --target test_programs
	@cd $(BUILD) && ctest --output-on-failure --no-tests=error --parallel $(JOBS) $(if $(TESTS),-R '$(TESTS)')

sanitize:
	@scripts/sanitize

lint: needs-test needs-lint configure
	@scripts/lint $(BUILD)

# Every benchmark runs, and the target fails if any of them misses a target.
bench: needs-bench all
	@status=0; for name in $(BENCHMARKS); do \
	  $(LOCAL_MPI) PDEML_PROGRAM=$(PROGRAM) $(PYTHON) tests/bench/$$name.py --peers $(PEERS) || status=1; \
	done; exit $$status

scaling: needs-python all
	@$(LOCAL_MPI) PDEML_PROGRAM=$(PROGRAM) $(PYTHON) tests/bench/model_scaling.py

acceptance: needs-acceptance all
	@$(LOCAL_MPI) PDEML_PROGRAM=$(PROGRAM) PDEML_MANUFACTURED=120 $(PYTHON) -m pytest -q -s tests/cases -k manufactured_problems
	@$(PYTHON) -m pytest -q tests/library/accept_package.py

tables: needs-python all
	@$(LOCAL_MPI) PDEML_PROGRAM=$(PROGRAM) $(PYTHON) postproc/li_tables.py

clean:
	rm -rf $(BUILD) $(BUILD)-package pdeml
