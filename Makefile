UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test lint constraints

demo: .venv/installed
	$(BIN)/bayesfda demo --out demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: $(UV)
	$(UV) pip compile -q pyproject.toml --group dev --group benchmarks --universal \
		--no-header --no-annotate -o constraints.txt

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install -q uv

.venv/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv -q --allow-existing .venv
	$(UV) pip install -q --compile-bytecode --python $(BIN)/python -c constraints.txt -e . --group dev
	touch $@
