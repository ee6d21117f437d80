--- Adds the array functions that are written in Lua. Each module loads at the first call of one of its functions.
local methods = require("moonkern.core.host").array_methods
local mk = require "moonkern.core"

--- By module: the functions that are methods of their first argument too, and then the rest.
local modules = {
  generate = { "outer", "range linspace eye rand randn" },
  scan = { "cumsum cumprod", "scan" },
  sort = { "sort argsort", "" },
  mask = { "select nonzero", "" },
  put = { "put", "" },
  gather = { "gather scatter", "" },
  assemble = { "diag tile", "concat stack" },
  export = { "", "export" },
  profile = { "", "profile" },
  tune = { "", "tune tuned" },
  matmul = { "", "tune_matmul" },
  ["blas.cublas"] = { "", "use_cublas" },
}

for module, names in pairs(modules) do
  local path = "moonkern." .. module
  for group, list in ipairs(names) do
    for name in list:gmatch("%S+") do
      local loaded ---@type function?
      mk[name] = function(...)
        loaded = loaded or require(path)[name]
        return loaded(...)
      end
      if group == 1 then methods[name] = mk[name] end
    end
  end
end
