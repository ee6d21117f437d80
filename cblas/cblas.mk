# What is made from the table of BLAS routines. `make generate` renews the files that are kept in the tree.
CBLAS_BUILD := $(BUILD)/cblas
CBLAS_CC = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -I$(CBLAS_BUILD) -fPIC $(LDFLAGS)
BLAS_TABLE := $(wildcard tools/blas*.lua) $(addprefix lua/moonkern/blas/,routines.lua signature.lua netlib.lua)
FROM_TABLE = $(IN_TREE) $(LUA) tools/blas.lua

TEST_PACKAGES += libopenblas0-pthread

.PHONY: generate

test bench-programs: $(BUILD)/cblas.so

generate: $(MODULE)
	$(FROM_TABLE) annotations > lua/moonkern/meta/blas.lua
	$(FROM_TABLE) reference > docs/blas_routines.md

$(BUILD)/cblas.so: cblas/peer.c $(CBLAS_BUILD)/peer_wrappers.h
	$(CBLAS_CC) -shared -o $@ $< -ldl

$(CBLAS_BUILD)/%_wrappers.h: $(BLAS_TABLE) | $(MODULE)
	@mkdir -p $(@D)
	$(FROM_TABLE) $* > $@
