# `make setup` installs what is missing; `make` builds into build/. See the README for the other targets.
PREFIX ?= /usr/local
LUA ?= lua5.4
SPEC_LUA ?= $(LUA)
SPECS ?= $(sort $(wildcard spec/*_spec.lua))
JOBS ?= $(shell nproc)
BUILD ?= build
LUA_INCDIR ?= /usr/include/lua5.4
INST_LIBDIR ?= $(PREFIX)/lib/lua/5.4
INST_LUADIR ?= $(PREFIX)/share/lua/5.4

CFLAGS ?= -O2 -g
LANGUAGE := -std=c11 -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=120 -DXXH_INLINE_ALL -Icsrc -isystem $(LUA_INCDIR)
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
LIBRARIES := -lOpenCL -lisl -ldl -lm -pthread

PACKAGES := gcc libc6-dev lua5.4 liblua5.4-dev libxxhash-dev libisl-dev ocl-icd-opencl-dev pocl-opencl-icd
TEST_PACKAGES := lua-busted clang g++ oclgrind graphviz locales-all luarocks

SOURCES := $(sort $(wildcard csrc/*/*.c csrc/*/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
MODULE := $(BUILD)/moonkern/core.so
IN_TREE := LUA_PATH_5_4='./lua/?.lua;./lua/?/init.lua;./?.lua;;' LUA_CPATH_5_4='$(BUILD)/?.so;;'

.PHONY: all module setup run test install install-module tidy clean
.DELETE_ON_ERROR:

all: module
module: $(MODULE)

# Driver and OpenMP threads may outlive lua_close, so the module is never unloaded.
$(MODULE): $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -o $@ $^ $(LIBRARIES)

$(BUILD)/%.o: %.c Makefile | $(filter setup,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -fno-plt -MMD -MP -c -o $@ $<

# The assembler reads these.
$(BUILD)/csrc/export/library.o: $(wildcard csrc/export/library/*.h) csrc/pass/interval.h csrc/pass/group_size.h

setup:
	@.ci/install-packages $(PACKAGES) $(TEST_PACKAGES)

run: all
	$(IN_TREE) $(LUA) examples/mandelbrot.lua

# A file on each core, since most of the time goes to compilers that use one. A file's report is printed whole.
test: all
	@echo $(SPECS) | $(IN_TREE) MOONKERN_CACHE='$(abspath $(BUILD))/cache' MOONKERN_TUNING=off xargs -n 1 -P $(JOBS) \
		sh -c 'report=$$($(SPEC_LUA) spec/run.lua "$$0" 2>&1); status=$$?; printf "%s\n" "$$0" "$$report"; [ $$status = 0 ]'

install: install-module

install-module: module
	install -D -m 755 $(MODULE) '$(DESTDIR)$(INST_LIBDIR)/moonkern/core.so'
	install -d '$(DESTDIR)$(INST_LUADIR)'
	cp -R lua/moonkern '$(DESTDIR)$(INST_LUADIR)'

tidy: $(patsubst %.c,$(BUILD)/%.tidy,$(SOURCES))

$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	clang-tidy --quiet $< -- $(LANGUAGE)
	@touch $@

clean:
	rm -rf $(BUILD)

include bench/bench.mk
include image/image.mk
include embed/embed.mk
include cblas/cblas.mk
include command/command.mk
include fuzz/fuzz.mk
include rockspec/rock.mk
-include $(OBJECTS:.o=.d)
