# What is made from the table of BLAS routines. `make generate` renews the files that are kept in the tree.
CBLAS_BUILD := $(BUILD)/cblas
CBLAS_CC = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -I$(CBLAS_BUILD) -fPIC $(LDFLAGS)
BLAS_TABLE := $(wildcard tools/blas*.lua) $(addprefix lua/moonkern/blas/,routines.lua signature.lua netlib.lua)
LUA_SOURCES := $(filter-out lua/moonkern/meta/%,$(sort $(shell find lua -name '*.lua')))
LUA_LIBRARY ?= -llua5.4
FROM_TABLE = $(IN_TREE) $(LUA) tools/blas.lua

TEST_PACKAGES += libopenblas0-pthread libblas-test

.PHONY: cblas generate install-cblas

test bench-programs: $(BUILD)/cblas.so

cblas test: $(BUILD)/libmoonkern_cblas.so

install: install-cblas

install-cblas: cblas
	install -D -m 755 $(BUILD)/libmoonkern_cblas.so '$(DESTDIR)$(PREFIX)/lib/libmoonkern_cblas.so'

generate: $(MODULE)
	$(FROM_TABLE) annotations > lua/moonkern/meta/blas.lua
	$(FROM_TABLE) reference > docs/blas_routines.md

$(BUILD)/cblas.so: cblas/peer.c $(CBLAS_BUILD)/peer_wrappers.h
	$(CBLAS_CC) -shared -o $@ $< -ldl

# It holds the core and the Lua modules, and exports only CBLAS.
$(BUILD)/libmoonkern_cblas.so: cblas/library.c $(CBLAS_BUILD)/library_wrappers.h $(CBLAS_BUILD)/sources.c $(OBJECTS)
	$(CBLAS_CC) -Icblas -shared -fvisibility=hidden -Wl,-z,nodelete,-soname,$(@F),--version-script=cblas/exports.map \
		-o $@ $(filter-out %.h,$^) $(LUA_LIBRARY) $(LIBRARIES)

$(CBLAS_BUILD)/sources.c: tools/embed.lua $(LUA_SOURCES) | $(MODULE)
	@mkdir -p $(@D)
	@$(LUA) $^ > $@

$(CBLAS_BUILD)/%_wrappers.h: $(BLAS_TABLE) | $(MODULE)
	@mkdir -p $(@D)
	$(FROM_TABLE) $* > $@
