-- Every case of spec/export_cases.lua on every device, under gcc and clang: `make test SPECS=spec/export_sweep.lua`.
local cases = require "spec.export_cases"
local exporting = require "spec.export_support"
local mk = require "moonkern"
local support = require "spec.support"

local has_clang, has_nvcc = select(2, support.shell("clang --version")), select(2, support.shell("nvcc --version"))

describe("exported code", function()
  local previous
  setup(function() previous = mk.use("c") end)
  teardown(function() mk.use(previous or "c") end)

  for name, make in pairs(cases) do
    exporting.each_target(function(dialect, number)
      if name == "driver_calls" and dialect == "c" then return end
      it(("runs %s on %s %d"):format(name, dialect, number), function()
        local device = mk.device(dialect .. ":" .. number + 1)
        if name == "large_local_memory" and dialect == "opencl" and device:name():find("NVIDIA") then
          return pending("NVIDIA's OpenCL has 48 KB of local memory")
        end
        exporting.check(dialect, number, { make(dialect) }, has_clang and { "clang", "gcc" } or nil)
      end)
    end, function(dialect)
      it(("compiles %s for %s"):format(name, dialect), function()
        if not has_nvcc then return pending("nvcc is not installed") end
        local folder <close> = support.folder()
        exporting.compile(folder.path, dialect, make(dialect))
      end)
    end)
  end
end)
