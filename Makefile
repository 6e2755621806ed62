PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO_LOG := logs/sse_lines.jsonl

# Installing without compiling is twice as quick; Python then compiles only what gets used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint bench bench-tracers bench-proxy soak spark real-model frameworks agents peers otel fuzz clean

demo: $(VENV)/.demo
	@rm -f $(DEMO_LOG)
	@$(BIN)/python samples/agent.py $(DEMO_LOG)
	@printf '\nRecorded in %s. Try next:\n\n' $(DEMO_LOG)
	@printf '  %s\n' \
		"$(BIN)/sselog tail --log $(DEMO_LOG) -n 200" \
		"$(BIN)/sselog show --log $(DEMO_LOG) fix-tests" \
		"$(BIN)/sselog tail --log $(DEMO_LOG) --all --json | jq -c .data"
	@printf '\n$$ %s\n' "$(BIN)/sselog turns --log $(DEMO_LOG)"
	@$(BIN)/sselog turns --log $(DEMO_LOG)
	@printf '\n$$ %s\n' "$(BIN)/sselog why --log $(DEMO_LOG)"
	@$(BIN)/sselog why --log $(DEMO_LOG)

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist worksteal -m "not slow" $(PYTEST_ARGS)

test-slow: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist worksteal -m slow $(PYTEST_ARGS)

lint: $(VENV)/.dev $(VENV)/.lint node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/eslint

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/paced.py
	$(BIN)/python benchmarks/write.py
	$(BIN)/python benchmarks/host.py
	$(BIN)/python benchmarks/read.py
	@mkdir -p build/year
	$(BIN)/python benchmarks/year.py --folder build/year
	$(BIN)/python benchmarks/ui.py build/year
	$(BIN)/python benchmarks/growing.py
	$(BIN)/python benchmarks/tables.py
	$(BIN)/python benchmarks/report.py
	$(MAKE) bench-tracers bench-proxy

# In an environment of their own, because they pin many packages and add plugins to pytest.
bench-tracers:
	$(MAKE) VENV=$(VENV)-tracers $(VENV)-tracers/.tracers
	$(VENV)-tracers/bin/python benchmarks/tracers.py

# Each peer pins its own versions. nginx comes from the system.
bench-proxy: $(VENV)/.bench
	$(PYTHON) -m venv $(VENV)-mitmproxy $(VENV)-litellm
	$(VENV)-mitmproxy/bin/python -m pip install --quiet --disable-pip-version-check mitmproxy
	$(VENV)-litellm/bin/python -m pip install --quiet --disable-pip-version-check 'litellm[proxy]'
	$(BIN)/python benchmarks/proxy.py --peers $(VENV)-mitmproxy/bin $(VENV)-litellm/bin

soak: $(VENV)/.demo
	$(BIN)/python benchmarks/soak.py

spark: $(VENV)/.spark
	$(BIN)/python samples/spark_check.py

real-model:
	checks/real_model/run.sh

frameworks:
	checks/frameworks/run.sh

agents:
	checks/agents/run.sh

peers:
	checks/peers/run.sh

otel:
	checks/otel/run.sh

fuzz:
	checks/fuzz/run.sh

clean:
	rm -rf $(VENV) $(VENV)-tracers $(VENV)-mitmproxy $(VENV)-litellm build logs node_modules

node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund --silent
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sselog needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)

# One marker file for each extra that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable '.[$*]'
	@touch $@
