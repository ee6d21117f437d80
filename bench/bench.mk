# `make bench` runs every benchmark, and `make bench BENCH="launch lift"` some. `make bench-programs` only builds.
BENCH_BUILD := $(BUILD)/bench
BENCH_CC = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) -O3 -fPIC $(LDFLAGS)
CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(shell command -v nvcc))

FLOORS := c opencl $(if $(CUDA_HOME),cuda)
FLOOR_FLAGS_c := -fopenmp
FLOOR_FLAGS_opencl := -lOpenCL
FLOOR_FLAGS_cuda := -isystem $(CUDA_HOME)/include -L$(CUDA_HOME)/lib64/stubs -lcuda

.PHONY: bench bench-programs

bench: bench-programs
	MOONKERN_BUILD='$(BUILD)' $(LUA) bench/run.lua $(BENCH)

bench-programs: $(MODULE) $(BENCH_BUILD)/probe.so $(FLOORS:%=$(BENCH_BUILD)/floor-%.so) \
	$(FLOORS:%=$(BENCH_BUILD)/first-%) $(if $(CUDA_HOME),$(BENCH_BUILD)/saxpy.fatbin)

$(BENCH_BUILD)/probe.so: bench/probe.c | $(BENCH_BUILD)
	$(BENCH_CC) -shared -Wl,-z,nodelete -o $@ $<

$(BENCH_BUILD)/floor-%.so: bench/floor/%.c bench/floor/module.c bench/floor/floor.h | $(BENCH_BUILD)
	$(BENCH_CC) -shared -Wl,-z,nodelete -o $@ $(filter %.c,$^) $(FLOOR_FLAGS_$*)

$(BENCH_BUILD)/first-%: bench/floor/%.c bench/floor/main.c bench/floor/floor.h | $(BENCH_BUILD)
	$(BENCH_CC) -o $@ $(filter %.c,$^) $(FLOOR_FLAGS_$*)

$(BENCH_BUILD)/saxpy.fatbin: bench/floor/saxpy.cu | $(BENCH_BUILD)
	$(CUDA_HOME)/bin/nvcc -fatbin -arch=all-major -o $@ $<

$(BENCH_BUILD): | $(filter setup,$(MAKECMDGOALS))
	mkdir -p $@
