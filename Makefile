PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable
# Sooner than pip would: on all cores, and without the libraries' tests. pip also ignores files that don't compile.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests?/' $(VENV)/lib conf pipeline stages || true
# Without bytecode, every start of Python would compile the libraries again.
unexport PYTHONDONTWRITEBYTECODE

# Paths reach the commands through the environment, so that no character in them needs quoting.
export IMAGES := $(value DATA)
export VOCABULARY_IMAGES := $(value VOCABULARY)
unexport DATA VOCABULARY
RUN = $(BIN)/pictier run $(if $(value DATA),--images "$$IMAGES")
# Three workers fill two cores, as tests often wait for a browser, a server or the disk. The threads of BLAS and
# of OpenMP would spin while they wait for a core.
PYTEST = OPENBLAS_NUM_THREADS=1 OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 3 --dist worksteal
NEEDS_DATA = $(if $(value DATA),,$(error Give the images' folder: make $@ DATA=path))

.PHONY: install sweep hierarchy leaves smoke ui test quick lint docs links bench

install: $(VENV)/installed

sweep: install
	$(RUN) -m experiment=sweep $(ARGS)

hierarchy: install
	$(NEEDS_DATA)
	$(RUN) -m experiment=hierarchy dataset=fgcomp2013 $(ARGS)

leaves: install
	$(NEEDS_DATA)
	$(RUN) -m experiment=edge_vlad $(if $(value VOCABULARY),"vocabulary.root=$$VOCABULARY_IMAGES") $(ARGS)

smoke: install
	$(RUN) experiment=smoke $(ARGS)

ui: install
	$(BIN)/pictier ui $(ARGS)

test: lint $(VENV)/timm
	$(PYTEST) $(ARGS)
	$(MAKE) docs

quick: $(VENV)/installed-all
	$(PYTEST) -m "not slow" $(ARGS)

lint: $(VENV)/installed-all links
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONPATH=build/mypy $(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# It shows the tutorials' outputs from the last tests, and runs a tutorial only if it has none or was edited.
docs: $(VENV)/installed-docs links
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# mypy, import-linter and mkdocstrings can't follow setuptools' mapping of this folder to the package's name.
links:
	mkdir -p build/mypy/pictier
	for part in __init__.py py.typed conf pipeline stages; do ln -sfn ../../../$$part build/mypy/pictier/$$part; done

bench: $(VENV)/installed-bench $(VENV)/timm
	PYTHONPATH=$(VENV)/timm $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# In a folder of its own: the other tests must pass without it, and torchvision may not suit a CPU-only torch.
$(VENV)/timm: constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps --upgrade --target $@ timm torchvision
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(COMPILE)
	touch $@

$(VENV)/installed-docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[docs]"
	$(COMPILE)
	touch $@ $(VENV)/installed

$(VENV)/installed-bench: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[bench,deep]"
	$(COMPILE)
	touch $@

$(VENV)/installed-all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev,deep,cluster]"
	touch $@ $(VENV)/installed $(VENV)/installed-docs
