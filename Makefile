PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
BENCHMARK := $(BIN)/python tools/benchmark.py bcdm_r101_gta5-to-cityscapes

.PHONY: install demo quick test pytest lint docs accuracy gpu oldest newest

install: .venv/installed

demo: install
	$(BIN)/mmuda demo

quick: install
	$(BIN)/ruff check .
	$(PYTEST) -m quick

docs: install
	$(BIN)/mkdocs build

accuracy: install
	$(PYTEST) -m accuracy

# The checks run beside the tests, whose workers often wait for a process.
test: install
	$(MAKE) --no-print-directory -j2 pytest lint docs

pytest: install
	$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu: install
	$(BIN)/python tools/check_device.py --device $(DEVICE)
ifeq ($(DEVICE),cuda)
	$(BIN)/pytest -q -m gpu
	$(BENCHMARK) --amp --json work_dirs/gpu.json
endif

# The tests at both ends of the range that setup.py declares, each in an environment of its own.
oldest: VERSIONS := torch==2.6.0 torchvision==0.21.0
oldest: INTERPRETER ?= python3.11
newest: INTERPRETER ?= python3.14
oldest newest:
	$(INTERPRETER) -m venv --clear .venv-$@
	.venv-$@/bin/pip install $(VERSIONS) -e ".[dev]"
	OMP_NUM_THREADS=1 .venv-$@/bin/pytest -q -n auto --maxprocesses 4 --dist worksteal

# The stamp is written last, so an interrupted install is taken up again.
.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
