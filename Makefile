# docs/packaging.md explains the targets and these variables.
PREFIX ?= /usr/local
PROFILE ?= release
FEATURES ?= cuda wgpu grain cli
CARGO ?= cargo
CARGOFLAGS ?= --locked
NM ?= nm
OBJCOPY ?= objcopy

# Recipes take paths from the environment, so that the shell never evaluates them.
export PREFIX BINDIR LIBDIR INCLUDEDIR DESTDIR PROFILE FEATURES CARGO CARGOFLAGS CC LD AR NM OBJCOPY LDFLAGS

sources := Cargo.toml Cargo.lock build.rs cbindgen.toml include/avdenoise.h $(shell find src packaging -type f)
with_staged_library := PKG_CONFIG_PATH="$$PWD/build/prefix/lib/pkgconfig$${PKG_CONFIG_PATH:+:$$PKG_CONFIG_PATH}"
# What the commands in the docs need beyond the lean FFmpeg.
docs_components := --enable-libaom --enable-encoder=libaom_av1,mpeg4,ac3 --enable-decoder=ac3
pytest := build/venv/bin/pytest --quiet --tb=short

.PHONY: all install header ffmpeg ffmpeg-lean demo test clean FORCE test-gpu bench weights
.DELETE_ON_ERROR:

all: build/library.stamp
	@DESTDIR= PREFIX="$$PWD/build/prefix" BINDIR= LIBDIR= INCLUDEDIR= packaging/install.sh

install: build/library.stamp
	packaging/install.sh

# A stamp, and not cargo's own check, so that `sudo make install` after `make` needs no cargo.
build/library.stamp: build/library.settings $(sources)
	@rm -f $@
	packaging/build.sh
	@touch $@

build/library.settings: FORCE
	@mkdir -p build
	@settings="$$PROFILE $$FEATURES"; [ -f $@ ] && [ "$$(cat $@)" = "$$settings" ] || echo "$$settings" >$@

header:
	UPDATE_HEADER=1 $(CARGO) test $(CARGOFLAGS) --test header

ffmpeg: all
	$(with_staged_library) ffmpeg-patch/build.sh

ffmpeg-lean: all
	$(with_staged_library) FLAVOUR=lean ffmpeg-patch/build.sh

demo:
	scripts/install-packages.sh demo
	$(MAKE) ffmpeg
	scripts/demo.sh build/bin/ffmpeg build/demo

# All in the dev profile, so that the dependencies are built once.
test:
	scripts/install-packages.sh test
	scripts/validate-vulkan.sh $(CARGO) test $(CARGOFLAGS)
	AVDENOISE_TEST_DEVICE=wgpu $(CARGO) test $(CARGOFLAGS) --test video
	scripts/install-encoders.sh
	$(MAKE) PROFILE=dev FFMPEG=9.0 LINK=static CONFIGURE_FLAGS='$(docs_components)' ffmpeg-lean build/venv/ready
	FFMPEG_BIN=build/ffmpeg-9.0-lean/ffmpeg $(pytest)
	$(MAKE) PROFILE=dev FFMPEG=8.1 LINK=shared ffmpeg-lean
	FFMPEG_BIN=build/ffmpeg-8.1-lean/ffmpeg $(pytest) -m smoke
	$(MAKE) PROFILE=dev FFMPEG=7.1 LINK=static ffmpeg-lean
	FFMPEG_BIN=build/ffmpeg-7.1-lean/ffmpeg $(pytest) -m smoke

# Needs an idle NVIDIA card of 48 GB or more with CUDA, Vulkan and compute-sanitizer, and lavapipe.
test-gpu: ffmpeg-lean build/venv/ready
	AVDENOISE_TEST_DEVICE=cuda $(CARGO) test $(CARGOFLAGS)
	AVDENOISE_TEST_DEVICE=vulkan $(CARGO) test $(CARGOFLAGS)
	AVDENOISE_TEST_DEVICE=wgpu $(CARGO) test $(CARGOFLAGS) --test video
	FFMPEG_BIN=build/ffmpeg-9.0-lean/ffmpeg $(pytest) tests/gpu

# BENCHFLAGS go to bench/run.py.
bench: ffmpeg-lean
	$(CC) -O2 -Wall -Wextra -Werror -Iinclude bench/api.c -Lbuild/library -lavdenoise -Wl,-rpath,'$$ORIGIN/library' -o build/bench-api
	bench/run.py --ffmpeg build/ffmpeg-9.0-lean/ffmpeg --api build/bench-api $(BENCHFLAGS)

# Trains the noise network. CORPUS is a clone of github.com/imazen/codec-corpus.
weights:
	test -d "$(CORPUS)" || { echo "CORPUS=$(CORPUS) is not a directory; see docs/noise-estimate.md" >&2; exit 1; }
	python3 -m venv build/training/venv
	build/training/venv/bin/pip install --quiet --requirement training/requirements.txt
	$(CARGO) install --locked --path . --features training --example export-features --root build/training
	build/training/venv/bin/python training/train.py --corpus "$(CORPUS)" --work-directory build/training \
		--exporter build/training/bin/export-features --output src/analysis/noise/weights.bin

build/venv/ready: tests/requirements.txt
	python3 -m venv build/venv
	build/venv/bin/pip install --quiet --requirement $<
	@touch $@

clean:
	rm -rf build
	$(CARGO) clean
