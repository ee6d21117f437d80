--- Writes what derives from the table of BLAS routines. `make generate` renews the files that are kept in the tree.
---
---     lua5.4 tools/blas.lua annotations|reference|peer|library

require "moonkern"

local makers = {
  annotations = require("tools.blas_manual").annotations,
  reference = require("tools.blas_manual").reference,
  peer = require("tools.blas_wrappers").peer,
  library = require("tools.blas_wrappers").library,
}

io.write(table.concat(assert(makers[arg[1]], "expected annotations, reference, peer or library")(), "\n"), "\n")
