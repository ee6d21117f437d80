# What is made from the table of BLAS routines. `make generate` renews the files that are kept in the tree.
CBLAS_BUILD := $(BUILD)/cblas
CBLAS_CC = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -I$(CBLAS_BUILD) -fPIC $(LDFLAGS)
BLAS_TABLE := $(wildcard tools/blas*.lua) $(addprefix lua/moonkern/blas/,routines.lua signature.lua netlib.lua)
FROM_TABLE = $(IN_TREE) $(LUA) tools/blas.lua

TEST_PACKAGES += libopenblas0-pthread libblas-test libclblast-dev

.PHONY: cblas generate install-cblas

test bench-programs: $(BUILD)/cblas.so $(BUILD)/clblast.so

bench-programs: $(if $(CUDA_HOME),$(BUILD)/cublas.so)

all cblas bench-programs: $(BUILD)/libmoonkern_cblas.so

install: install-cblas

install-cblas: cblas
	install -D -m 755 $(BUILD)/libmoonkern_cblas.so '$(DESTDIR)$(PREFIX)/lib/libmoonkern_cblas.so'

generate: $(MODULE)
	$(FROM_TABLE) annotations > lua/moonkern/meta/blas.lua
	$(FROM_TABLE) reference > docs/blas_routines.md

PEER_FLAGS_cblas := -ldl
PEER_FLAGS_clblast := -lclblast -lOpenCL
PEER_FLAGS_cublas := -isystem $(CUDA_HOME)/include -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib -lcublas -lcudart

$(BUILD)/cblas.so $(BUILD)/clblast.so $(BUILD)/cublas.so: $(BUILD)/%.so: cblas/peer_%.c cblas/peer.h $(CBLAS_BUILD)/%_wrappers.h
	$(CBLAS_CC) -shared -Wl,-z,nodelete -o $@ $< $(PEER_FLAGS_$*)

# It holds the core and the Lua modules, and exports only CBLAS.
$(BUILD)/libmoonkern_cblas.so: cblas/library.c cblas/memory.c cblas/memory.h $(CBLAS_BUILD)/library_wrappers.h $(EMBEDDED)
	$(CBLAS_CC) -Iembed -shared -fvisibility=hidden -Wl,-z,nodelete,-soname,$(@F),--version-script=cblas/exports.map \
		-o $@ $(filter-out %.h,$^) $(LUA_LIBRARY) $(LIBRARIES)

$(CBLAS_BUILD)/%_wrappers.h: $(BLAS_TABLE) | $(MODULE)
	@mkdir -p $(@D)
	$(FROM_TABLE) $* > $@
