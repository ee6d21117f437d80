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
  show = { "", "show" },
  help = { "", "help" },
  parallel = { "", "parallel" },
  tune = { "", "tune tuned" },
  matmul = { "", "tune_matmul" },
  ["blas.cublas"] = { "", "use_cublas" },
}

---@param module string
---@param name string
---@return function
local function on_demand(module, name)
  local loaded ---@type function?
  return function(...)
    loaded = loaded or require("moonkern." .. module)[name]
    return loaded(...)
  end
end

for module, names in pairs(modules) do
  for group, list in ipairs(names) do
    for name in list:gmatch("%S+") do
      mk[name] = on_demand(module, name)
      if group == 1 then methods[name] = mk[name] end
    end
  end
end

mk.image = { load = on_demand("image", "load"), save = on_demand("image", "save") }
