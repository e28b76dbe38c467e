BIN := .venv/bin
READY := .venv/ready

.PHONY: install demo test lint format docs pin

install: $(READY)

$(READY): requirements.txt pyproject.toml .python-version
	@PYTHON="$(PYTHON)" sh tools/make-venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: $(READY)
	$(BIN)/luciola run config/config.yaml --directory campaigns/demo

# Many tests wait for Snakemake or Slurm, so a third worker keeps two cores busy.
test: $(READY)
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow/Snakefile workflow/rules
	$(BIN)/snakemake --lint --configfile config/config.yaml

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/snakefmt Snakefile workflow/Snakefile workflow/rules

docs: $(READY)
	$(BIN)/python -c 'from luciola.settings.manual import *; print(reference_page(), end="")' > docs/settings.md

# Torch names its own CUDA libraries, which exist only for Linux.
pin: $(READY)
	echo '# Exact versions for `make demo`, `make test` and CI. Renew with `make pin`.' > requirements.txt
	$(BIN)/pip freeze --exclude-editable | sed -E -e '/^(nvidia-|cuda-|triton=)/d' -e 's/\+cpu$$//' \
		-e '/^xgboost-cpu/s/$$/; sys_platform != "darwin"/' >> requirements.txt
