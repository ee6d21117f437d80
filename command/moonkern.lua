#!/usr/bin/env lua5.4
-- The `moonkern` command. `make` adds the lines that say where its modules are; LuaRocks wraps it instead.
require("moonkern.command").main(arg)
