PYTHON ?= python3
VENV ?= .venv
SLOW ?= slow
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo sporre dunmur simulation test test-slow lint docs notebooks benchmark install

demo: $(READY)
	mkdir -p results
	$(BIN)/jaxrs sweep binary-perceptron alpha=0.1:4:300 temperature=0.25:1.5:200 \
		gamma=0.9,0.99,0.999 --out results/demo.nc --plot results/demo.png --force
	@echo "The figure is results/demo.png"

sporre: $(READY)
	$(BIN)/python experiments/sporre.py

dunmur: $(READY)
	$(BIN)/python experiments/dunmur.py

simulation: $(READY)
	$(BIN)/python experiments/simulation.py

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m "$(SLOW)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going -d results/doctrees docs results/site
	@echo "The manual is results/site/index.html"

notebooks: $(READY)
	TQDM_DISABLE=1 PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --inplace notebooks/*.ipynb

benchmark: $(READY)
	$(BIN)/python experiments/benchmark.py
	$(BIN)/python experiments/benchmark_linear.py
	$(BIN)/python experiments/benchmark_simulation.py

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
