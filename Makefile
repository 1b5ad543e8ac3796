PYTHON ?= python$(shell cat .python-version)
EXTRAS ?= dev
BIN := .venv/bin
COMMA := ,
INSTALLED := .venv/installed-$(subst $(COMMA),-,$(EXTRAS))
PRINT_IDENTITY := -c 'import os, sys; print(os.path.realpath(sys.base_prefix), sys.version)' 2> /dev/null
INTERPRETER := $(shell $(PYTHON) $(PRINT_IDENTITY))

.PHONY: install demo test lint accelerator-check

# A .venv of another interpreter is out of date, whatever its timestamps say.
ifneq ($(or $(INTERPRETER),missing),$(shell $(BIN)/python $(PRINT_IDENTITY)))
.PHONY: .venv/pyvenv.cfg
endif

install: $(INSTALLED)

.venv/pyvenv.cfg:
	$(if $(INTERPRETER),,$(error $(PYTHON) was not found; install it, or pass its path as PYTHON=PATH))
	$(PYTHON) -m venv --clear .venv

$(INSTALLED): setup.cfg .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

demo: install
	$(BIN)/python train.py --config=demo --workdir=runs/demo
	$(BIN)/python eval.py --workdir=runs/demo

test: install
	$(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy pfg_jax benchmarks train.py eval.py predict.py

# SYSTEM_PYTHON names an interpreter that already has the dependencies, as on a GPU image.
accelerator-check: $(if $(SYSTEM_PYTHON),,install)
	$(or $(SYSTEM_PYTHON),$(BIN)/python) -m benchmarks.accelerator_check $(ARGS)
