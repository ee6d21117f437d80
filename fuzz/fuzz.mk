# Tries to break the product. docs/testing.md describes the targets.
SEED ?= 1
ROUNDS ?= 10
STRIDE ?= 1
FUZZ_SECONDS ?= 60
ENDURANCE_SECONDS ?= 3600
FUZZ_TARGETS ?= bytecode source npy cache types tuning
THREADED_SPECS ?= spec/task_spec.lua spec/record_spec.lua

HOST := $(BUILD)/fuzz/host
HOST_SOURCES := fuzz/host.c fuzz/faults.c fuzz/driver.c
FUZZ_SOURCES := $(HOST_SOURCES) fuzz/parsers.c

TEST_PACKAGES += libclang-rt-dev

.PHONY: test-address test-threads test-failures test-sweeps test-endurance fuzz test-all address-host

test: $(HOST)
tidy: $(FUZZ_SOURCES:%.c=$(BUILD)/%.tidy)

$(HOST): $(HOST_SOURCES:%.c=$(BUILD)/%.o) $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LUA_LIBRARY) $(LIBRARIES) \
		$$(nm $(filter $(BUILD)/fuzz/%,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

$(BUILD)/fuzz/parsers: $(BUILD)/fuzz/parsers.o $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(LUA_LIBRARY) $(LIBRARIES)

-include $(FUZZ_SOURCES:%.c=$(BUILD)/%.d)

ADDRESS_FLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=undefined
ADDRESS_HOST := $(BUILD)/address/fuzz/host
# gcc 12's runtime now and then misreads the bounds of thread-local storage, and its leak check crashes.
ADDRESS_OPTIONS := allocator_may_return_null=1:intercept_tls_get_addr=0
# fuzz/calls.lua changes folder, so its paths are absolute.
CHECKED := LUA_PATH_5_4='$(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;$(CURDIR)/?.lua;;' \
	LUA_CPATH_5_4='$(abspath $(BUILD))/?.so;;' MOONKERN_CACHE='$(abspath $(BUILD))/cache' MOONKERN_TUNING=off \
	ASAN_OPTIONS=$(ADDRESS_OPTIONS) UBSAN_OPTIONS=print_stacktrace=1 \
	LSAN_OPTIONS='suppressions="$(CURDIR)/fuzz/leaks.txt":print_suppressions=0' \
	TSAN_OPTIONS=allocator_may_return_null=1
# Wrong arguments ask for huge arrays.
BOUNDED := $(CHECKED) MOONKERN_DEVICE=c ASAN_OPTIONS=$(ADDRESS_OPTIONS):max_allocation_size_mb=256

address-host:
	$(MAKE) BUILD='$(BUILD)/address' CFLAGS='$(ADDRESS_FLAGS)' $(ADDRESS_HOST)

test-address: address-host
	$(CHECKED) $(MAKE) test SPEC_LUA=$(ADDRESS_HOST)

test-threads: all
	$(MAKE) BUILD='$(BUILD)/thread' CFLAGS='-O1 -g -fsanitize=thread' LDFLAGS=fuzz/jump.c \
		$(addprefix $(BUILD)/thread/,fuzz/host hosts/threads hosts/check)
	$(CHECKED) $(BUILD)/thread/hosts/threads
	$(CHECKED) $(BUILD)/thread/hosts/check closing
	$(CHECKED) MOONKERN_DEVICE=c $(BUILD)/thread/hosts/check sharing
	$(CHECKED) $(BUILD)/thread/fuzz/host spec/run.lua $(THREADED_SPECS)

test-failures: address-host all
	$(BOUNDED) MOONKERN_CC='$(CURDIR)/fuzz/cc' $(ADDRESS_HOST) fuzz/calls.lua $(SEED) $(ROUNDS)
	$(BOUNDED) $(ADDRESS_HOST) fuzz/allocations.lua memory '' $(STRIDE)
	$(BOUNDED) MOONKERN_CACHE=off $(ADDRESS_HOST) fuzz/allocations.lua memory '^planning' $(STRIDE)
	$(BOUNDED) $(ADDRESS_HOST) fuzz/allocations.lua lua '' $(STRIDE)
	$(BOUNDED) MOONKERN_DEVICE=opencl $(ADDRESS_HOST) fuzz/allocations.lua driver '' $(STRIDE)
	$(BOUNDED) $(ADDRESS_HOST) fuzz/interruptions.lua kill
	$(BOUNDED) $(ADDRESS_HOST) fuzz/interruptions.lua disk
	$(BOUNDED) MOONKERN_HIDE_FLOAT64=1 MOONKERN_CACHE=off $(ADDRESS_HOST) fuzz/no_float64.lua

# Clang reports NULL + 0, which is how an empty list's end is found. A search for leaks after each input would take
# most of the time, so there is one at the end.
fuzz:
	$(MAKE) BUILD='$(BUILD)/fuzzer' CC=clang $(BUILD)/fuzzer/fuzz/parsers \
		CFLAGS='$(ADDRESS_FLAGS) -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow'
	for target in $(FUZZ_TARGETS); do folder='$(BUILD)/fuzzer/runs/'$$target; mkdir -p "$$folder/corpus"; \
		$(BOUNDED) MOONKERN_FUZZ=$$target MOONKERN_CACHE="$$folder" $(BUILD)/fuzzer/fuzz/parsers -verbosity=0 \
		-max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=2000 -detect_leaks=0 -print_funcs=0 -print_final_stats=1 \
		-artifact_prefix="$$folder/" "$$folder/corpus" || exit; done

SWEEP := $(CHECKED) $(LUA)
test-sweeps: all
	$(MAKE) test SPECS='spec/export_sweep.lua spec/large_sweep.lua'
	$(SWEEP) spec/blas_sweep.lua
	$(SWEEP) spec/netlib_testers.lua
	$(SWEEP) spec/gemm_sweep.lua $(SEED) 200
	$(SWEEP) spec/expression_sweep.lua $(SEED) 1000 600
	$(SWEEP) spec/random_tasks.lua $(SEED) $$(($(SEED) + 200))
	$(SWEEP) spec/parallel_sweep.lua $(SEED) $$(($(SEED) + 200))
	MOONKERN_TREES=200 $(MAKE) test SPECS='spec/random_trees_spec.lua spec/simulator_spec.lua'

test-endurance: all
	$(SWEEP) fuzz/endurance.lua $(ENDURANCE_SECONDS) $(SEED)

# One after another: each uses every core.
test-all:
	for part in test test-address test-threads test-failures fuzz test-sweeps test-endurance; do $(MAKE) $$part || exit; done
