PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The benchmarks' peers get an environment of their own.
PEERS ?= benchmarks/.venv
MODELS := $(addprefix sample_data/,minilm.h5 distilbert.h5 distilgpt2.h5)

.PHONY: demo test torch bench bench-targets bench-data bench-gate reproduce reproduce-models clean
.DELETE_ON_ERROR:

demo: $(VENV)/.installed  ## compare three small real models
	mkdir -p demo
	$(BIN)/topocli compare $(MODELS) -o demo/models.json --plot demo/models.png --format table
	$(BIN)/topocli heatmap demo/models.json -o demo/models.html
	@echo "Open demo/models.html"

test: $(VENV)/.developed  ## lint, types and tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

torch: $(VENV)/.torch  ## add PyTorch, so that `make test` no longer skips its tests

reproduce: $(VENV)/.installed  ## the papers' findings and the simulations, in docs/reproduction.md
	$(BIN)/python benchmarks/reproduce_scores.py
	$(BIN)/python benchmarks/reproduce_pldiv.py
	$(BIN)/python benchmarks/reproduce_dsk.py

reproduce-models: torch  ## the jobs on pretrained models, in docs/models.md
	$(BIN)/python benchmarks/reproduce_models.py

bench-gate: torch  ## the CI recipe on good and broken copies of two models
	$(BIN)/python benchmarks/gate.py

bench: bench-data  ## every score beside its fastest peer; ROWS='pattern' picks some
	$(BIN)/python benchmarks/against_peers.py --peers $(PEERS)/bin/python $(if $(ROWS),--rows '$(ROWS)')

bench-targets: bench-data  ## floors, scaling, memory and start-up; ONLY='sweep ties' picks some
	$(BIN)/python benchmarks/targets.py --peers $(PEERS)/bin/python $(ONLY)

bench-data: $(PEERS)/.installed $(addprefix benchmarks/data/,minilm.h5 10000/distilgpt2.h5 sentences.npy)

ACTIVATIONS = $(BIN)/python sample_data/make_activations.py --float32 --folder $(@D)

benchmarks/data/minilm.h5: | $(VENV)/.torch
	$(ACTIVATIONS) --rows 5000

benchmarks/data/10000/distilgpt2.h5: | $(VENV)/.torch
	$(ACTIVATIONS) --rows 10000 --models distilbert distilgpt2

benchmarks/data/sentences.npy: | benchmarks/data/minilm.h5
	$(BIN)/python benchmarks/make_embeddings.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.developed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.torch: $(VENV)/.developed
	$(BIN)/python -m pip install -q torch==2.13.0 -e '.[torch]'
	touch $@

$(PEERS)/.installed: benchmarks/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q -r $<
	touch $@

clean:
	rm -rf $(VENV) $(PEERS) demo benchmarks/data
