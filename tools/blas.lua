--- Writes what derives from the table of BLAS routines. `make generate` renews the files that are kept in the tree.
---
---     lua5.4 tools/blas.lua annotations|reference|peer

require "moonkern"

local makers = {
  annotations = require("tools.blas_manual").annotations,
  reference = require("tools.blas_manual").reference,
  peer = require("tools.blas_wrappers").peer,
}

io.write(table.concat(assert(makers[arg[1]], "expected annotations, reference or peer")(), "\n"), "\n")
