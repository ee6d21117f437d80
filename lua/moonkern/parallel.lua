--- mk.parallel. The core has one form of a function for each size of tile, and plans it when it is first called.
local core = require "moonkern.core.parallel" ---@type moonkern.core.parallel
local fail = require("moonkern.arguments").fail
local mk = require "moonkern.core" --[[@as moonkern]]

local TILES = { small = 1, medium = 2, large = 3 }

---@class moonkern.parallel_state
---@field name string
---@field form moonkern.parallel_form what runs unless it is tuned
---@field problem moonkern.tune.problem
---@field tuned? function

---@class moonkern.parallel_function
---@field package state? moonkern.parallel_state nil once it is closed
---@overload fun(...): ...
local Parallel = { __name = "moonkern.parallel_function" }
Parallel.__index = Parallel

---@param self moonkern.parallel_function
---@return moonkern.parallel_state
local function state_of(self)
  if getmetatable(self) ~= Parallel then fail("expected a parallel function: call its methods with a colon") end
  return self.state or fail("the parallel function is closed") --[[@as moonkern.parallel_state]]
end

function Parallel:__call(...)
  local state = self.state or state_of(self)
  if state.tuned then return state.tuned(...) end
  return core.call(state.form, ...)
end

--- A line for each loop: what became of it, or which two accesses keep it in order.
---@param ... any arguments like those of a call
---@return string
function Parallel:explain(...) return core.explain(state_of(self).form, ...) end

--- The host function that is exported, and for OpenCL another for CPUs.
---@param dialect moonkern.dialect
---@param ... any arguments like those of a call
---@return moonkern.node, moonkern.node?
function Parallel:host_function(dialect, ...)
  local form = state_of(self).form
  return core.host_function(form, dialect, false, ...),
    dialect == "opencl" and core.host_function(form, dialect, true, ...) or nil
end

--- The kernels and the host's code, as one text.
---@param dialect moonkern.dialect
---@param ... any arguments like those of a call
---@return string
function Parallel:source(dialect, ...)
  return require("moonkern.export").source(core.host_function(state_of(self).form, dialect, false, ...), dialect)
end

--- Finds and stores the fastest size of tile for these arguments, which keep their contents. Calls then use it.
---@param ... any
---@return "small"|"medium"|"large" tile, moonkern.tune.report report
function Parallel:tune(...)
  local state = state_of(self)
  local best, report = mk.tune(state.problem, ...)
  state.tuned = state.tuned or mk.tuned(state.problem)
  return best.tile, --[[@as "small"|"medium"|"large"]]
    report
end

function Parallel:close()
  if self.state then core.forget(self.state.form) end
  self.state = nil
end

Parallel.__close = Parallel.close

function Parallel:__tostring()
  return self.state and ("parallel function '%s'"):format(self.state.name) or "parallel function (closed)"
end

local parallel = {}

---@param fn function|moonkern.node
---@param options? moonkern.parallel_options
---@return moonkern.parallel_function
function parallel.parallel(fn, options)
  local tile = type(options) == "table" and options.tile or "medium"
  if not TILES[tile] and tile ~= "tuned" then
    fail('the tile must be "small", "medium", "large" or "tuned", got %s', tostring(tile))
  end
  local form, name = core.new(fn, options, TILES[tile] or TILES.medium)
  local forms = { [TILES[tile] and tile or "medium"] = form }
  local problem = {
    name = "parallel." .. name,
    space = { tile = { "medium", "small", "large" } },
    default = { tile = "medium" },
    build = function(parameters)
      local own = forms[parameters.tile] or core.new(fn, options, TILES[parameters.tile])
      return function(...) return core.call(own, ...) end
    end,
  }
  local state = { name = name, form = form, problem = problem, tuned = tile == "tuned" and mk.tuned(problem) or nil }
  return setmetatable({ state = state }, Parallel --[[@as table]]) --[[@as moonkern.parallel_function]]
end

return parallel
