# The `moonkern` command, and `moonkern.terminal` behind it. build/bin/moonkern runs from this tree.
COMMAND_SOURCES := $(wildcard command/*.c)
TERMINAL := $(BUILD)/moonkern/terminal.so
LOCATE = $(LUA) command/locate.lua "$$PWD" < command/moonkern.lua

PACKAGES += libedit-dev
TEST_PACKAGES += tmux git zip unzip

.PHONY: install-terminal install-command

all: $(BUILD)/bin/moonkern
module: $(TERMINAL)
install-module: install-terminal
install: install-command
tidy: $(COMMAND_SOURCES:%.c=$(BUILD)/%.tidy)

# A signal's handler is in it, so it is never unloaded.
$(TERMINAL): $(COMMAND_SOURCES:%.c=$(BUILD)/%.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete -o $@ $^ -ledit -pthread

$(BUILD)/bin/moonkern: command/moonkern.lua command/locate.lua | $(TERMINAL)
	@mkdir -p $(@D)
	$(LOCATE) lua '$(BUILD)' > $@
	chmod 755 $@

install-terminal: $(TERMINAL)
	install -D -m 755 $< '$(DESTDIR)$(INST_LIBDIR)/moonkern/terminal.so'

install-command: install-module
	install -D -m 755 /dev/null '$(DESTDIR)$(PREFIX)/bin/moonkern'
	$(LOCATE) '$(INST_LUADIR)' '$(INST_LIBDIR)' > '$(DESTDIR)$(PREFIX)/bin/moonkern'

-include $(COMMAND_SOURCES:%.c=$(BUILD)/%.d)
