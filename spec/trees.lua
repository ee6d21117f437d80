-- What the specs of AST kernels share. Each kernel made here is also printed in every dialect, and must compile without
-- a warning under each independent compiler that this machine has.
local assert = require "luassert"
local mk = require "moonkern"
local support = require "spec.support"

local A = mk.ast
local trees = {}

local folder = support.folder()
trees.cleanup = setmetatable({}, { __gc = function() local _ <close> = folder end })
local nvrtc = folder.path .. "/nvrtc_check"

local COMPILERS = {
  opencl = "clang -x cl -cl-std=CL1.2 -Xclang -finclude-default-header -target spir64 -Wall -fsyntax-only -",
  cuda = support.quote(nvrtc),
  c = "gcc -x c -std=c11 -O1 -Wall -fopenmp -c -o /dev/null -",
}
local PROBES = {
  opencl = "clang --version",
  cuda = ("gcc spec/tools/nvrtc_check.c -o %s -ldl && %s < /dev/null"):format(COMPILERS.cuda, COMPILERS.cuda),
  c = "gcc --version",
}

local present = {}
function trees.has_compiler(dialect)
  if present[dialect] == nil then present[dialect] = select(2, support.shell(PROBES[dialect])) end
  return present[dialect]
end

local clean = {}
function trees.assert_compiles(root, dialects)
  for _, dialect in ipairs(dialects or { "opencl", "cuda", "c" }) do
    local text = root:source(dialect)
    if not clean[text] and trees.has_compiler(dialect) then
      support.write_file(folder.path .. "/source", text)
      local said, succeeded = support.shell(COMPILERS[dialect] .. " < " .. support.quote(folder.path .. "/source"))
      assert(succeeded and not said:find("warning"), ("%s\n%s"):format(said, text))
      clean[text] = true
    end
  end
  return root
end

function trees.kernel(...) return trees.assert_compiles(A.kernel(...)) end

-- symbols("int32", "i", "j")
function trees.symbols(type, ...)
  local symbols = { ... }
  for i, name in ipairs(symbols) do
    symbols[i] = A.symbol(name, type)
  end
  return table.unpack(symbols)
end

function trees.float32(value) return (string.unpack("f", string.pack("f", value))) end

function trees.wrap(value, type)
  local bits = tonumber(type:match("%d+"))
  if bits == 64 then return value end
  value = value & (1 << bits) - 1
  return type:find("^int") and value >= 1 << bits - 1 and value - (1 << bits) or value
end

function trees.assert_close(expected, got, tolerance, what)
  local agrees = expected == got
    or expected ~= expected and got ~= got
    or math.abs(expected) < math.huge and math.abs(expected - got) <= tolerance * math.max(math.abs(expected), 1e-3)
  assert(agrees, ("%s: expected %.17g, got %.17g"):format(what or "value", expected, got))
end

return trees
