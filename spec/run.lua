-- Runs busted under this interpreter: the `busted` command may belong to another version of Lua.
require "busted.runner"({ standalone = false })
