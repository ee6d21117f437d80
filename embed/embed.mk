# libmoonkern.a: the core, the image codecs, the functions of moonkern.h, and the files under lua/.
EMBED_SOURCES := $(wildcard embed/*.c)
LUA_FILES := $(sort $(shell find lua -type f))
EMBEDDED := $(OBJECTS) $(EMBED_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/embed/files.o
STATIC_LIBRARY := $(BUILD)/libmoonkern.a
LUA_LIBRARY ?= -llua5.4
VERSION = $(shell sed -n 's/^mk.version = "\(.*\)"/\1/p' lua/moonkern/init.lua)

TEST_PACKAGES += pkgconf mpich libmpich-dev libdlpack-dev

.PHONY: embed install-embed

all embed: $(STATIC_LIBRARY)
install: install-embed
tidy: $(EMBED_SOURCES:%.c=$(BUILD)/%.tidy)

$(BUILD)/embed/files.o: tools/embed.lua $(LUA_FILES) | $(MODULE)
	@mkdir -p $(@D)
	@$(LUA) $^ > $(@:.o=.c)
	$(CC) -Icsrc -fPIC -fvisibility=hidden -c -o $@ $(@:.o=.c)

# One object, in which only the header's names are global, so that none can clash with the host's.
$(STATIC_LIBRARY): $(EMBEDDED) $(IMAGE_OBJECTS)
	$(LD) -r -o $(@:.a=.o) $^
	objcopy --localize-hidden $(@:.a=.o)
	rm -f $@ && $(AR) rcs $@ $(@:.a=.o)

# pkg-config takes a space in a path only after a backslash.
install-embed: $(STATIC_LIBRARY)
	install -D -m 644 $< '$(DESTDIR)$(PREFIX)/lib/libmoonkern.a'
	install -D -m 644 embed/moonkern.h '$(DESTDIR)$(PREFIX)/include/moonkern.h'
	install -d '$(DESTDIR)$(PREFIX)/lib/pkgconfig'
	printf '%s\n' "prefix=$$(printf %s '$(PREFIX)' | sed 's/ /\\ /g')" '' 'Name: moonkern' \
		'Description: GPU programming for Lua 5.4' 'Version: $(VERSION)' 'Requires: lua5.4' \
		'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lmoonkern $(LIBRARIES) $(IMAGE_LIBRARIES)' \
		> '$(DESTDIR)$(PREFIX)/lib/pkgconfig/moonkern.pc'

-include $(EMBED_SOURCES:%.c=$(BUILD)/%.d)

# The hosts that the specs run are built as a user's are: against an installed copy, through pkg-config.
HOSTS := $(BUILD)/hosts
HOST_FLAGS = $(CFLAGS) $(LDFLAGS) -Wall -Wextra -Wpedantic -Werror -o $@ $< -x none \
	$$(PKG_CONFIG_PATH='$(HOSTS)/lib/pkgconfig' pkg-config --cflags --libs moonkern)

.PHONY: hosts
hosts test: $(addprefix $(HOSTS)/,filter threads heat check check++)
bench-programs: $(HOSTS)/call $(HOSTS)/wide_host

$(HOSTS)/lib/libmoonkern.a: $(STATIC_LIBRARY) embed/moonkern.h
	$(MAKE) --no-print-directory install-embed DESTDIR= PREFIX='$(HOSTS)'

$(HOSTS)/%: examples/embed/%.c $(HOSTS)/lib/libmoonkern.a
	$(if $(filter heat,$*),mpicc.mpich,$(CC)) -std=c11 $(HOST_FLAGS)

$(HOSTS)/check: spec/tools/embed_host.c $(HOSTS)/lib/libmoonkern.a
	$(CC) -std=c11 $(HOST_FLAGS)

$(HOSTS)/check++: spec/tools/embed_host.c $(HOSTS)/lib/libmoonkern.a
	$(CXX) -x c++ $(HOST_FLAGS)

$(HOSTS)/call $(HOSTS)/wide_host: $(HOSTS)/%: bench/%.c $(HOSTS)/lib/libmoonkern.a
	$(CC) -std=c11 $(HOST_FLAGS)
