--- Writes what derives from the table of BLAS routines. `make generate` renews the files that are kept in the tree.
---
---     lua5.4 tools/blas.lua annotations|reference|library|cblas|clblast|cublas

require "moonkern"

local makers = {
  annotations = require("tools.blas_manual").annotations,
  reference = require("tools.blas_manual").reference,
  library = require("tools.blas_wrappers").library,
}
local make = assert(makers[arg[1]] or require("tools.blas_peers")[arg[1]], "expected the name of what to write")

io.write(table.concat(make(), "\n"), "\n")
