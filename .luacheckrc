std = "lua54"
max_line_length = 120
files["spec"] = { std = "+busted" }
-- Definition files declare parameters for editors and have no bodies.
files["lua/moonkern/meta"] = { unused = false, unused_args = false }
