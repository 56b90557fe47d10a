PYTHON ?= python3
# Add ",services" for the tests that need Spark, PostgreSQL or an S3 server.
EXTRAS ?= dev
BIN := .venv/bin
KERNEL := $(wildcard $(addprefix engine/fourfold/engines/kernel/*.,pyx pxd pxi h))

.PHONY: demo test lint format bench fuzz generated clean

demo: .venv/installed-report
	@$(BIN)/fourfold demo
	@printf '\nWriting a report.\n'
	@$(BIN)/fourfold report fourfold-demo --by day,model_version,country,device \
		--on model_version --baseline v1 --output fourfold-demo.html >/dev/null
	@printf '%s\n' '' \
		'Open this file in a browser:' \
		"  $$PWD/fourfold-demo.html" \
		'' \
		'Then find the fault in v2 yourself:' \
		'  source $(BIN)/activate' \
		'  fourfold find fourfold-demo --on model_version --baseline v1 \' \
		'      --by country,device --metric recall' \
		'' \
		'To evaluate a log of your own, see docs/your-own-log.md.'

test: .venv/installed-$(EXTRAS)
	$(BIN)/pytest -q -rs -n auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/installed-$(EXTRAS)
	$(BIN)/python -m benchmarks $(ARGS)

# The kernel is built apart, with sanitizers. Python has none, so their run time is loaded ahead of it. This takes GCC.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
fuzz: .venv/installed-$(EXTRAS)
	FOURFOLD_REQUIRE_KERNEL=1 CC=gcc CFLAGS="$(SANITIZE)" \
		$(BIN)/python setup.py --quiet build --debug --parallel 2 --build-base build/fuzz --build-lib build/fuzz/lib
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=1024 \
		PYTHONPATH=build/fuzz/lib $(BIN)/python -m tests.fuzz $(ARGS)

generated: .venv/installed-$(EXTRAS)
	$(BIN)/python -m tests.generated
	$(BIN)/python -m tests.interface

clean:
	rm -rf .venv build dist fourfold-demo fourfold-demo.html benchmarks/logs
	rm -rf engine/*.egg-info engine/fourfold/engines/kernel/*.so

# Installing compiles the kernel, in place. pip is silent for most of that, so a row of dots shows that it is at work.
# The dots stop when the recipe's shell ends, even by Ctrl-C.
.venv/installed-%: pyproject.toml setup.py $(KERNEL)
	@echo "Installing Fourfold[$*] in .venv and compiling its kernel. The first time takes a few minutes."
	@while sleep 2 && kill -0 $$$$ 2>/dev/null; do printf .; done & \
		trap "kill $$!; echo" EXIT; \
		{ test -x $(BIN)/python || $(PYTHON) -m venv .venv; } && \
		$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
