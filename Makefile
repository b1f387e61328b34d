PYTHON ?= python3
VENV ?= .venv
RUN_GALLERY ?= True
CUDA_PYTHON ?= python3.12
CUDA_VENV ?= .venv-cuda
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo sporre dunmur simulation test test-slow lint docs figures notebooks benchmark gpu-compile gpu-check install

demo: $(READY)
	mkdir -p results
	$(BIN)/jaxrs sweep binary-perceptron alpha=0.1:4:300 temperature=0.25:1.5:200 \
		gamma=0.9,0.99,0.999 --out results/demo.nc --plot results/demo.png --force
	@echo "The figure is results/demo.png"

sporre: $(READY)
	$(BIN)/python -m experiments.papers.sporre

dunmur: $(READY)
	$(BIN)/python -m experiments.papers.dunmur

simulation: $(READY)
	$(BIN)/python -m experiments.papers.simulation

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going -D plot_gallery=$(RUN_GALLERY) \
		-d results/doctrees docs results/site
	@echo "The manual is results/site/index.html"

# With no cache, so that the gallery's times include the compiling.
figures: $(READY)
	rm -rf docs/drawn
	JAXRS_CACHE=off $(MAKE) docs
	$(BIN)/python docs/publish_gallery.py
	$(BIN)/pytest -q tests/test_docs.py -k test_examples_run --redraw

notebooks: $(READY)
	TQDM_DISABLE=1 PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --inplace notebooks/*.ipynb

benchmark: $(READY)
	$(BIN)/python -m experiments.benchmarks.first_answers
	$(BIN)/python -m experiments.benchmarks.sweeps
	$(BIN)/python -m experiments.benchmarks.linear
	$(BIN)/python -m experiments.benchmarks.modern
	$(BIN)/python -m experiments.benchmarks.glasses
	$(BIN)/python -m experiments.benchmarks.simulation
	$(BIN)/python -m experiments.benchmarks.phases

# No GPU is needed: the kernels are compiled for one, and never run.
gpu-compile: $(CUDA_VENV)/.installed
	$(CUDA_VENV)/bin/python -m experiments.benchmarks.gpu_compile

# This uses the Python that is at hand, since that is the one whose JAX sees the GPU.
gpu-check:
	$(PYTHON) -m experiments.benchmarks.gpu_check

install: $(READY)

$(CUDA_VENV)/.installed: pyproject.toml
	$(CUDA_PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/python -m pip install --quiet -e . nvidia-cuda-nvcc \
		jax==0.11.2 jax-cuda13-plugin==0.11.2 jax-cuda13-pjrt==0.11.2
	touch $@

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
