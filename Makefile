# make test | lint | demo [PHOTOS=folder] | install [EXTRAS=network,dask] | test-windows
# make check-data | afw | ibug | imm | model | bench  DATA=folder     (docs/data.md describes the folder)

DATA ?= data
OUT ?= out
PYTHON ?= python3
# Run from elsewhere, since a version manager would look for the Python that .python-version names.
system_python = "$$(cd / && $(PYTHON) -c 'import sys; print(sys.executable)')"
VENV ?= .venv
MODEL ?= facelm/data/model

bin := $(abspath $(VENV))/bin
python_version := $(shell cat .python-version)
# uv finds or fetches that Python. Where uv is not installed, any Python 3 gives it an environment of its own.
uv := $(or $(shell command -v uv),.venv-uv/bin/uv)
no_python := "facelm needs Python $(python_version): install it, or uv, and run make again"
facelm := "$(bin)/facelm"
w300 := $(DATA)/300w
training := "$(w300)/lfpw/trainset" "$(w300)/helen/trainset"
boxes := $(if $(shell test -d "$(w300)/Bounding Boxes" && echo yes),$(w300)/Bounding Boxes,$(w300)/bounding_boxes)
# A folder and all that it holds, as prerequisites. One IBUG name has a space.
contents = $(shell find -L $(1) 2>/dev/null | sed 's/[ :\#]/\\&/g')
code := $(wildcard facelm/*.py facelm/*/*.py facelm/*/*/*.py facelm/data/schemes/*)
training_files := $(call contents,$(training))

# Tests and benchmarks start hundreds of commands, and each would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test lint demo install test-windows check-data afw ibug imm model bench clean
.DELETE_ON_ERROR:
.SECONDARY:
.NOTPARALLEL:

# The tests already share the cores, and the libraries' threads would spin while they wait for one.
test: export OMP_NUM_THREADS := 1
test: export OPENBLAS_NUM_THREADS := 1
test: $(VENV)/.test
	"$(bin)/pytest" -q -n auto --dist worksteal

lint: $(VENV)/.lint node_modules/.package-lock.json
	npx eslint
	"$(bin)/ruff" check .
	"$(bin)/ruff" format --check .
	"$(bin)/mypy"
	"$(bin)/lint-imports" --no-cache

# The folder's name reaches the shell only as a variable's value, so neither make nor the shell interprets it.
unexport PHOTOS
demo: export DEMO_PHOTOS := $(or $(value PHOTOS),$(OUT)/demo/astronaut.jpg)
demo: $(VENV)/.demo $(if $(value PHOTOS),,$(OUT)/demo/astronaut.jpg)
	rm -f $(OUT)/demo/faces.jsonl
	$(facelm) localize -o $(OUT)/demo/faces.jsonl -- "$$DEMO_PHOTOS" || test -s $(OUT)/demo/faces.jsonl
	$(facelm) draw $(OUT)/demo/faces.jsonl --overwrite -o $(OUT)/demo/drawn
	@echo "The pictures are in $(OUT)/demo/drawn"

$(OUT)/demo/astronaut.jpg: | $(VENV)/.demo
	mkdir -p $(@D)
	"$(bin)/python" -c "from skimage import data, io; io.imsave('$@', data.astronaut())"

install: | $(uv)
	"$(uv)" tool install -q --reinstall --compile-bytecode --python $(python_version) ".$(if $(EXTRAS),[$(EXTRAS)])" || { echo $(no_python); exit 1; }
	@"$(uv)" tool update-shell -q

test-windows:
	bash .ci/windows $(OUT)/windows

clean:
	rm -rf $(OUT)

# Environments. Each stamp stands for the extra of its name.

.venv-uv/bin/uv:
	@$(system_python) -m venv .venv-uv && .venv-uv/bin/pip install -q uv || { echo $(no_python); exit 1; }

$(VENV)/pyvenv.cfg: .python-version | $(uv)
	@"$(uv)" venv -q --clear --python $(python_version) $(VENV) 2>/dev/null || { echo $(no_python); exit 1; }

$(addprefix $(VENV)/.,test lint demo bench network): $(VENV)/.%: pyproject.toml $(VENV)/pyvenv.cfg
	"$(uv)" pip install -q --python $(VENV) -e ".[$*]"
	touch $@

.venv-mediapipe/.ready: | $(uv)
	"$(uv)" venv -q --clear --no-project --python ">=3.11,<3.13" $(@D)
	"$(uv)" pip install -q --python $(@D) mediapipe==0.10.14
	touch $@

# Its build of OpenCV would replace facelm's. With ONNX Runtime it is at its fastest.
.venv-deface/.ready: | $(uv)
	"$(uv)" venv -q --clear --no-project --python $(python_version) $(@D)
	"$(uv)" pip install -q --python $(@D) deface onnx onnxruntime
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

# Each benchmark looks for its data before anything is installed.

check-data:
	@$(system_python) benchmarks/check_data.py "$(DATA)"

has-%:
	@$(system_python) benchmarks/check_data.py "$(DATA)" $(subst +, ,$*)

# Smith et al.: the stages, the results and Fig. 4.

$(OUT)/db.h5: $(training_files) $(code) | $(VENV)/.demo
	$(facelm) build-db $(training) -o $@

$(OUT)/weights.h5: $(OUT)/db.h5
	$(facelm) train-weights $< -o $@

$(OUT)/paper-db.h5: $(training_files) $(code) configs/smith2014.toml | $(VENV)/.demo
	$(facelm) build-db $(training) --config configs/smith2014.toml -o $@

$(OUT)/paper-weights.h5: $(OUT)/paper-db.h5
	$(facelm) train-weights $< --config configs/smith2014.toml -o $@

$(OUT)/refiner.h5 $(OUT)/svm.h5: $(OUT)/%.h5: $(training_files) $(code) | $(VENV)/.demo
	$(facelm) train-$* $(training) -o $@

ablations := no-weights.h5 no-rotation.h5 no-regularisation.h5
methods := voting.h5 paper-search.h5 paper.h5 refined.h5 gibbs.h5

define benchmark
$(1)_boxes := $(boxes)/bounding_boxes_$(1).mat
$(1)_localize = $(facelm) localize "$(w300)/$(1)" --boxes "$$($(1)_boxes)" -o $$@ --overwrite
$(1)_evaluate := cd $(OUT)/$(1) && $(facelm) evaluate --truth "$(if $(filter /%,$(w300)),,$(CURDIR)/)$(w300)/$(1)"

$(addprefix $(OUT)/$(1)/,$(ablations) $(methods)): $$(call contents,"$(w300)/$(1)" "$$($(1)_boxes)")

$(OUT)/$(1)/voting.h5: $(OUT)/weights.h5
	$$($(1)_localize) --model $(OUT)/weights.h5
$(OUT)/$(1)/paper-search.h5: $(OUT)/weights.h5 configs/smith2014.toml
	$$($(1)_localize) --model $(OUT)/weights.h5 --config configs/smith2014.toml
$(OUT)/$(1)/paper.h5: $(OUT)/paper-weights.h5
	$$($(1)_localize) --model $(OUT)/paper-weights.h5 --config configs/smith2014.toml
$(addprefix $(OUT)/$(1)/,$(ablations)): $(OUT)/$(1)/%.h5: $(OUT)/weights.h5 configs/ablations/%.toml
	$$($(1)_localize) --model $(OUT)/weights.h5 --config configs/ablations/$$*.toml
$(OUT)/$(1)/refined.h5: $(OUT)/weights.h5 $(OUT)/refiner.h5
	$$($(1)_localize) --model $(OUT)/weights.h5 --model $(OUT)/refiner.h5
$(OUT)/$(1)/gibbs.h5: $(OUT)/svm.h5
	$$($(1)_localize) --model $(OUT)/svm.h5

$(OUT)/$(1)/ablations.png: $(addprefix $(OUT)/$(1)/,voting.h5 $(ablations))
	$$($(1)_evaluate) --normaliser face-size --plot ablations.png voting.h5 $(ablations)
$(OUT)/$(1)/methods.png: $(addprefix $(OUT)/$(1)/,$(methods))
	$$($(1)_evaluate) --normaliser face-size --subset 49 --threshold 5 --plot methods.png $(methods)
$(OUT)/$(1)/errors.txt: $(addprefix $(OUT)/$(1)/,$(methods) $(ablations))
	$$($(1)_evaluate) --subset all $(methods) $(ablations) > errors.txt

$(1): has-300w $(addprefix $(OUT)/$(1)/,errors.txt ablations.png methods.png)
	@cat $(OUT)/$(1)/errors.txt
endef
$(eval $(call benchmark,afw))
$(eval $(call benchmark,ibug))

# Vogt et al.: 40 folds at the defaults and at the paper's settings. Finished folds are kept.

imm: has-imm $(OUT)/imm/summary.txt
	@cat $(OUT)/imm/summary.txt

$(OUT)/imm/summary.txt: $(call contents,"$(DATA)/imm") $(code) $(wildcard benchmarks/imm*.py) configs/vogt2015.toml | $(VENV)/.demo
	"$(bin)/python" -m benchmarks.imm "$(DATA)/imm" $(@D)

# The bundled model. It is built in $(OUT)/model, where a killed run continues, and then copied into place.

# Unless freed memory is kept for the next batch, training takes half as long again.
model: export MALLOC_MMAP_THRESHOLD_ := 2000000000
model: export MALLOC_TRIM_THRESHOLD_ := 4000000000
# With one pool for all threads, each stage takes over the memory of the last.
model: export MALLOC_ARENA_MAX := 1
# It warns about its own choice of engine for YuNet.
model: export OPENCV_LOG_LEVEL := ERROR
model: has-300w+cfp+merl_rav+head_pose+backgrounds+training+eyes $(VENV)/.network .venv-mediapipe/.ready
	"$(bin)/python" -m facelm.recipes.bundle --data "$(DATA)" --work $(OUT)/model --model $(MODEL) \
		--config configs/bundled.toml --mediapipe .venv-mediapipe/bin/python $(ONLY)

bench: has-300w $(VENV)/.bench .venv-mediapipe/.ready .venv-deface/.ready
	"$(bin)/python" -m benchmarks "$(DATA)" $(OUT)/bench $(ONLY)
