PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint types demo-model bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the three folders under their import name.
types: install
	mkdir -p build/types/impactd
	for part in daemon drivers models; do ln -sfn ../../../$$part build/types/impactd/$$part; done
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p impactd

demo-model: install
	rm -rf build/demo-calibration
	$(BIN)/impactd simulate --out build/demo-calibration --grid 5 --heavy 8
	$(BIN)/impactd train daemon/demo/rig.toml build/demo-calibration --out daemon/demo/model.onnx

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python benchmarks/speed.py
