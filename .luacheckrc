std = "lua54"
max_line_length = 120
files["spec"] = { std = "+busted" }
-- These hosts give their scripts the module as a global.
files["examples/embed"] = { read_globals = { "mk" } }
-- Definition files declare parameters for editors and have no bodies.
files["lua/moonkern/meta"] = { unused = false, unused_args = false }
