# Each target installs what it needs into a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS ?= .venv-floors
BENCH_BIN := .venv-bench/bin
# Each is a sample's table and its spec.
PICTURES := gavin:gavin sinc:trig sinc:trig_subspace sinc:kernel sinc:kernel_ridge \
  calibration:calibration turbine:turbine spikes:spikes

.PHONY: demo test test-floors lint pictures bench sweep accuracy coverage false-alarms installed clean

demo: $(VENV)/has-clsqfit
	$(BIN)/clsqfit fit sample_data/gavin.csv -s sample_data/gavin.yaml -o out/gavin
	$(BIN)/clsqfit fit sample_data/sinc.csv -s sample_data/kernel_grid.yaml -o out/kernel_grid
	$(BIN)/clsqfit fit sample_data/cooling.csv -f "Tinf + A*exp(-x/tau)" -c "y(0) = 84" -o out/cooling
	@echo "Open report.md in out/gavin, out/kernel_grid and out/cooling."

test: $(VENV)/has-test
	$(BIN)/python -m compileall -q clsqfit  # the tests start the command hundreds of times
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

# The tests again, with each dependency at the oldest version that pyproject.toml allows.
test-floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	sed -n 's/.*"\([a-z][a-z-]*\)>=\([0-9.]*\)".*/\1==\2/p' pyproject.toml > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --quiet --constraint $(FLOORS)/floors.txt --editable ".[test]"
	$(FLOORS)/bin/pytest --quiet --numprocesses auto --maxprocesses 4

lint: $(VENV)/has-lint
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy --strict clsqfit

pictures: $(VENV)/has-clsqfit
	for pair in $(PICTURES); do \
	  $(BIN)/clsqfit fit sample_data/$${pair%:*}.csv -s sample_data/$${pair#*:}.yaml \
	    --plot docs/pictures/$${pair#*:}.png > /dev/null || exit; \
	done
	$(BIN)/clsqfit fit sample_data/sinc.csv -s sample_data/kernel_grid.yaml -o out/kernel_grid
	cp out/kernel_grid/cv.png docs/pictures/kernel_grid.png
	$(BIN)/clsqfit fit sample_data/cooling.csv -f "Tinf + A*exp(-x/tau)" -c "y(0) = 84" \
	  --plot docs/pictures/cooling.png > /dev/null
	$(BIN)/clsqfit fit sample_data/spectrum.csv -f "peaks(1..4) + poly(1)" \
	  --plot docs/pictures/spectrum.png > /dev/null

# For a part of it: make bench ONLY="headline shape"
bench: installed
	$(BENCH_BIN)/python benchmarks/run.py $(ONLY)

sweep: installed
	$(BENCH_BIN)/python benchmarks/sweep.py

# make accuracy NIST=folder NIST_NONLINEAR=folder. Without a folder, its sets are left out.
accuracy: installed
	$(if $(NIST),$(BENCH_BIN)/python benchmarks/accuracy.py $(NIST))
	$(BENCH_BIN)/python benchmarks/no_start.py $(if $(NIST_NONLINEAR),--nist $(NIST_NONLINEAR))

coverage: installed
	$(BENCH_BIN)/python benchmarks/coverage.py

false-alarms: installed
	$(BENCH_BIN)/python benchmarks/false_alarms.py

# What users run is a copy with compiled bytecode, so that is what is measured.
installed:
	$(PYTHON) -m venv .venv-bench
	$(BENCH_BIN)/pip install --quiet --compile ".[bench]"

clean:
	rm -rf $(VENV) $(FLOORS) .venv-bench build out

$(VENV)/has-clsqfit: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-clsqfit
	$(BIN)/pip install --quiet --editable ".[$*,cluster]"
	touch $@
