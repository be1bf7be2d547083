PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

export ORT_DISABLE_TELEMETRY := 1

.PHONY: help serve test lint typecheck check-install docs pictures

# The example may be downloaded. Beyond loopback that needs a key, so there it is left to you.
serve: $(VENV)/.has-base build/decoder/model.json  ## Serve every op and the example decoder; pass more in ARGS
	$(BIN)/lodserve serve build/decoder $(if $(LODSERVE_HOST)$(findstring --host,$(ARGS)),,--allow-downloads) $(ARGS)

help:  ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build/decoder/model.json: examples/attention_decoder.py | $(VENV)/.has-base
	LODSERVE_BACKEND=numpy $(BIN)/python $< build >/dev/null

test: $(VENV)/.has-test  ## Run the tests; pass pytest's options in ARGS
	@$(BIN)/python -c 'from lodserve.ops.cpu import CpuBackend; CpuBackend().warm_up()'  # once, not in each worker
	$(BIN)/python -m pytest --numprocesses auto --dist loadfile $(ARGS)

lint: $(VENV)/.has-lint typecheck  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy takes a package's name from its folder, so it reads the source through links in one so named.
typecheck: $(VENV)/.has-lint  ## Check types alone
	@mkdir -p $(VENV)/typecheck/lodserve
	@ln -sfn $(addprefix $(CURDIR)/,$(wildcard *.py) ops models exporters service) $(VENV)/typecheck/lodserve/
	cd $(VENV)/typecheck && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml lodserve

check-install: $(VENV)/.has-lint  ## Serve an op and a text model from a built wheel and from a git install
	$(BIN)/python tests/check_install.py

# PyTorch pins CUDA libraries of its own, so the GPU check has an environment to itself.
GPU_VENV := .peers/gpu
.PHONY: gpu-check cuda-sanitize

gpu-check: $(if $(GPU_PYTHON),,$(GPU_VENV)/.ready)  ## On a GPU: tests, compute-sanitizer and benchmarks
	$(or $(GPU_PYTHON),$(GPU_VENV)/bin/python) tests/ops/cuda/gpu_check.py $(ARGS)

$(GPU_VENV)/.ready: pyproject.toml
	@nvidia-smi --list-gpus 2>/dev/null || { echo "make gpu-check needs an NVIDIA GPU and its driver; nvidia-smi finds none" >&2; exit 1; }
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --editable '.[cuda,test]' torch
	@touch $@

cuda-sanitize: $(VENV)/.has-test  ## Run the CUDA kernels on the CPU under AddressSanitizer and ThreadSanitizer
	$(BIN)/python tests/ops/cuda/sanitize.py

LOWEST_VENV := .peers/lowest
.PHONY: test-lowest

test-lowest: $(LOWEST_VENV)/.ready .peers/kserve/.ready .peers/openvino/.ready .peers/openapi/.ready  ## Run the tests on the lowest versions that pyproject.toml allows
	@$(LOWEST_VENV)/bin/python -c 'from lodserve.ops.cpu import CpuBackend; CpuBackend().warm_up()'
	$(LOWEST_VENV)/bin/python -m pytest --numprocesses auto --dist loadfile $(ARGS)

$(LOWEST_VENV)/.ready: pyproject.toml tests/lowest_versions.py
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python tests/lowest_versions.py >$(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/constraints.txt --editable '.[test]'
	@touch $@

.PHONY: test-hub fuzz

test-hub: $(VENV)/.has-test  ## Hold eleven published text models to their libraries' answers; downloads 4 GB
	LODSERVE_HUB_MODELS='*' $(BIN)/python -m pytest --verbose tests/models/importers/hub/test_published.py $(ARGS)

fuzz: $(VENV)/.has-test $(VENV)/.has-fuzz  ## Fuzz the model readers for five minutes; pass libFuzzer's options in ARGS
	PYTHONPATH=tests $(BIN)/python tests/fuzz/fuzz_readers.py build/fuzz -artifact_prefix=build/ \
		-max_total_time=300 -max_len=100000 -timeout=20 -rss_limit_mb=2048 $(ARGS)
	$(BIN)/python -m pytest tests/fuzz

# Each peer has an environment of its own. Paddle 1.8 needs Python 3.7, and is left out without one.
OLD_PYTHON ?= python3.7
PEER_torch := torch==2.13.0 numpy
PEER_paddle := paddlepaddle==2.6.2 'numpy<2' setuptools fastapi uvicorn uvloop httptools
PEER_transformers := torch==2.13.0 sentence-transformers ctranslate2 onnx fastapi uvicorn uvloop httptools
PEER_triton := nvidia-pytriton 'numpy<2'
PEER_new_paddle := paddlepaddle==3.3.1 setuptools
PEER_old_paddle := paddlepaddle==1.8.5 'protobuf<3.21' 'requests<2.32' 'urllib3<2'
PEERS = torch transformers paddle new_paddle triton $(shell $(OLD_PYTHON) -c 'print("old_paddle")' 2>/dev/null)
.PHONY: bench

# All run even if one fails, and keep their figures in build/.
MEASURES := speed http_speed accuracy table_speed
bench: $(VENV)/.has-test $(VENV)/.has-bench $(PEERS:%=.peers/%/.has-peer) .peers/models/.ready  ## Time lodserve beside its peers, and redraw the figures in docs/
	@mkdir -p build && rm -f $(MEASURES:%=build/%.json)
	status=0; for each in $(MEASURES); do $(BIN)/python benchmarks/$$each.py --json build/$$each.json || status=1; done; exit $$status
	$(BIN)/python benchmarks/publish.py $(MEASURES:%=build/%.json)

.peers/models/.ready: benchmarks/convert_models.py .peers/transformers/.has-peer .peers/openvino/.ready
	PYTHONPATH=.peers/openvino .peers/transformers/bin/python $< $(@D)
	@touch $@

.peers/%/.has-peer:
	$(if $(filter old_paddle,$*),$(OLD_PYTHON),$(PYTHON)) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $(PEER_$*)
	@touch $@

RAY_VENV := .peers/ray
.PHONY: test-image test-cluster

test-image: $(VENV)/.has-test  ## Build the image and run it, with ENGINE=docker or buildah
	$(BIN)/python -m pytest --capture=no --verbose tests/deploy/check_image.py $(ARGS)

# Ray listens on every interface, so it gets a network that leads nowhere, and ends with the test.
test-cluster: $(RAY_VENV)/.ready  ## Serve on two Ray nodes, and end one under load; needs Linux
	unshare --map-root-user --net --pid --mount-proc --kill-child \
		$(RAY_VENV)/bin/python -m pytest --capture=no --verbose --exitfirst --disable-warnings \
		tests/deploy/check_cluster.py $(ARGS)

$(RAY_VENV)/.ready: pyproject.toml constraints.txt
	test -x $(RAY_VENV)/bin/python || $(PYTHON) -m venv $(RAY_VENV)
	$(RAY_VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[ray]' psutil pytest
	@touch $@

# The tests only read KServe's API definitions from its SDK, whose dependencies clash with ours.
test: .peers/kserve/.ready
.peers/kserve/.ready: constraints.txt | $(BIN)/python
	$(PIP) --no-deps --no-compile --upgrade --target $(@D) kserve
	@touch $@

# Without its dependencies, since one of them sends telemetry.
test: .peers/openvino/.ready
.peers/openvino/.ready: constraints.txt | $(BIN)/python
	$(PIP) --no-deps --no-compile --upgrade --target $(@D) openvino
	@touch $@

# The client generator needs an older typer and httpx than ours.
test: .peers/openapi/.ready
.peers/openapi/.ready: constraints.txt
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	grep -Ev '^(httpx|typer)==' constraints.txt >$(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/constraints.txt openapi-python-client
	@touch $@

.PHONY: test-typescript

test-typescript: $(VENV)/.has-test .peers/typescript/.ready  ## Compile and run a generated TypeScript client; needs npm
	$(BIN)/python -m pytest tests/service/check_typescript.py $(ARGS)

.peers/typescript/.ready: Makefile
	npm install --silent --no-package-lock --prefix $(@D) openapi-fetch@0.17 openapi-typescript@7 typescript@5
	@touch $@

docs: $(VENV)/.has-base  ## Rewrite docs/ops.md and docs/onnx-domain.md from the ops' declarations
	$(BIN)/python docs/generate_ops.py
	$(BIN)/python docs/generate_domain.py

pictures: $(VENV)/.has-test  ## Retake docs/images from the playground; needs chromium
	PYTHONPATH=tests $(BIN)/python docs/take_pictures.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "lodserve needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	@touch $@
