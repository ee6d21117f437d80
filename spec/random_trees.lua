-- A seeded generator of int32 kernels with loops, exits, barriers and unsafe subscripts. Each piece is a node together
-- with a Lua function that means the same; work-items are coroutines.
local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A = mk.ast
local random_trees = { GROUP = 12 }

local x, out = A.symbol("x", "const int32*"), A.symbol("out", "int32*")
local p, q = trees.symbols("int32", "p", "q")
local ring = A.symbol("ring", "local int32[12]")

local function wrap(value) return trees.wrap(value, "int32") end
local function fault() error("fault", 0) end

local BINARY = {
  function(a, b) return a + b end,
  function(a, b) return a + b end,
  function(a, b) return a - b end,
  function(a, b) return a * b end,
  function(a, b) return a & b end,
  function(a, b) return a ~ b end,
  function(a, b) return a // (b | 1) end,
  function(a, b) return a % ((b & 7) + 1) end,
  function(a, b) return a << (b & 3) end,
}
local COMPARISONS = {
  { A.lt, function(a, b) return a < b end },
  { A.ge, function(a, b) return a >= b end },
  { A.eq, function(a, b) return a == b end },
  { A.ne, function(a, b) return a ~= b end },
}

local Generator = {}
Generator.__index = Generator

function Generator:pick(list) return list[self.random(#list)] end

function Generator:leaf(is_uniform)
  local choice = self.random(8)
  if choice <= 2 then
    local value = self:pick { 0, 1, 1, 2, 3, 5, -1, 12, 0x7fffffff }
    return A.constant(value, "int32"), function() return value end
  elseif choice == 3 then
    local name = self:pick(is_uniform and { "group_id", "local_size" } or { "global_id", "local_id" })
    return A.cast(A["get_" .. name](0), "int32"), function(item) return item[name] end
  end
  local symbol = self:pick(self.scope)
  if is_uniform and not self.uniform[symbol] then symbol = p end
  return symbol, function(item) return item[symbol] end
end

function Generator:value(depth, is_uniform)
  local choice = depth > 0 and self.random(10) or 1
  if choice <= 3 then return self:leaf(is_uniform) end
  local a, first = self:value(depth - 1, is_uniform)
  if choice == 4 then
    local is_wild = self.is_unsafe and self.random(6) == 1
    return x[is_wild and a or a % 40],
      function(item) return item.x[(is_wild and first(item) or first(item) % 40) + 1] or fault() end
  end
  local b, second = self:value(depth - 1, is_uniform)
  if choice == 5 then
    local test, holds = self:condition(depth - 1, is_uniform)
    return A.select(test, a, b), function(item) return holds(item) and first(item) or second(item) end
  elseif choice == 6 then
    local name = self:pick { "min", "max" }
    return A[name](a, b), function(item) return math[name](first(item), second(item)) end
  end
  if choice == 7 and self.random(4) == 1 then -- a call to libm, which makes CPUs run even checked code as vectors
    return A.cast(A.exp2(a & 7) + 0.5, "int32"), function(item) return 1 << (first(item) & 7) end
  end
  local operation = self:pick(BINARY)
  return operation(a, b), function(item) return wrap(operation(first(item), second(item))) end
end

function Generator:condition(depth, is_uniform)
  if depth > 0 and self.random(3) == 1 then
    local a, first = self:condition(depth - 1, is_uniform)
    local b, second = self:condition(depth - 1, is_uniform)
    if self.random(2) == 1 then
      return A.land(a, b), function(item) return first(item) and second(item) end
    end
    return A.lor(A.lnot(a), b), function(item) return not first(item) or second(item) end
  end
  local a, first = self:value(depth, is_uniform)
  local b, second = self:value(1, is_uniform)
  local comparison = self:pick(COMPARISONS)
  return comparison[1](a, b), function(item) return comparison[2](first(item), second(item)) end
end

function Generator:variable(is_uniform, is_fixed)
  local symbol = A.symbol("v", "int32")
  self.scope[#self.scope + 1], self.uniform[symbol], self.fixed[symbol] = symbol, is_uniform, is_fixed
  return symbol
end

-- A statement's function returns the exit that it takes, if any.
function Generator:block(depth, exits)
  local nodes, steps, outer = {}, {}, #self.scope
  for i = 1, self.random(2, 4) do
    nodes[i], steps[i] = self:statement(depth, exits)
  end
  self.scope = table.move(self.scope, 1, outer, 1, {})
  return A.block(nodes),
    function(item)
      for _, step in ipairs(steps) do
        local exit = step(item)
        if exit then return exit end
      end
    end
end

local function with(list, ...)
  return table.move({ ... }, 1, select("#", ...), #list + 1, table.move(list, 1, #list, 1, {}))
end

function Generator:loop(depth, exits, is_uniform)
  local start, first = self:value(1, is_uniform)
  local trips, count = self:value(1, is_uniform)
  local step, counter = self:pick { 1, 1, 2, -1 }, self:variable(is_uniform, true)
  local body, run = self:block(depth - 1, with(exits, "break", "continue"))
  self.scope[#self.scope] = nil
  local limit = A.symbol("limit", "int32")
  local test = (step > 0 and A.lt or A.gt)(counter, limit)
  local loop = self.random(2) == 1 and A.for_range(counter, start % 9, limit, step, body)
    or A.for_loop(A.declare(counter, start % 9), test, A.update(counter, "+", step), body)
  return { A.declare(limit, trips % 9), loop }, function(item)
    local last = count(item) % 9 - (step > 0 and 1 or -1)
    for value = first(item) % 9, last, step do
      item[counter] = value
      local exit = run(item)
      if exit == "break" then break end
      if exit and exit ~= "continue" then return exit end
    end
  end
end

function Generator:statement(depth, exits)
  local choice, is_uniform = self.random(depth > 0 and 12 or 7), self.random(100) <= self.uniformity
  local value, compute = self:value(2, is_uniform)
  if choice == 1 then
    local symbol = self:variable(is_uniform)
    return A.declare(symbol, value), function(item) item[symbol] = compute(item) end
  elseif choice <= 3 then
    local symbol = self:pick(self.scope)
    if not self.fixed[symbol] and (is_uniform or not self.uniform[symbol]) then
      return A.assign(symbol, value), function(item) item[symbol] = compute(item) end
    end
  elseif choice == 4 and self.cooperates then
    local mine, own = self:value(1)
    local symbol, item_id = self:variable(), A.get_local_id(0)
    local swap =
      { A.assign(ring[item_id], mine), A.barrier(), A.declare(symbol, ring[(item_id + 5) % 12]), A.barrier() }
    return swap,
      function(item)
        item.ring[item.local_id] = own(item)
        coroutine.yield(swap)
        item[symbol] = item.ring[(item.local_id + 5) % 12]
        coroutine.yield(swap)
      end
  elseif choice == 5 then
    local test, holds = self:condition(1, is_uniform)
    local exit = self:pick(exits)
    local builders = { ["break"] = A.break_loop, continue = A.continue_loop, ["return"] = A.ret }
    return A.when(test, builders[exit] and builders[exit]() or A.leave(exit)),
      function(item) return holds(item) and exit end
  elseif choice == 8 or choice == 9 then
    local test, holds = self:condition(2, is_uniform)
    local yes, run_yes = self:block(depth - 1, exits)
    local no, run_no = self:block(depth - 1, exits)
    return A.when(test, yes, no), function(item) return (holds(item) and run_yes or run_no)(item) end
  elseif choice == 10 then
    local label = A.label("skip")
    local body, run = self:block(depth - 1, with(exits, label))
    return A.labeled(label, body),
      function(item)
        local exit = run(item)
        return exit ~= label and exit
      end
  elseif choice > 10 then
    return self:loop(depth, exits, is_uniform)
  end
  local cell = out[A.get_global_id(0)]
  return A.assign(cell, cell * 31 + value), function(item) item.result = wrap(item.result * 31 + compute(item)) end
end

-- The group's results, or nil if some work-item faults.
local function run_group(run, group, arguments, results)
  local items, shared = {}, {}
  for i = 1, random_trees.GROUP do
    local item = { x = arguments[3], ring = shared, result = 0, [p] = arguments[1], [q] = arguments[2] }
    item.group_id, item.local_id, item.local_size = group, i - 1, random_trees.GROUP
    item.global_id = group * random_trees.GROUP + i - 1
    item.thread = coroutine.create(function() run(item) end)
    items[i] = item
  end
  repeat
    local barriers = {}
    for i, item in ipairs(items) do
      local succeeded, barrier = coroutine.resume(item.thread)
      if not succeeded then return barrier ~= "fault" and error(barrier) or nil end
      barriers[i], results[item.global_id + 1] = barrier or "end", item.result
    end
    for _, barrier in ipairs(barriers) do
      assert(barrier == barriers[1], "a divergent barrier was accepted")
    end
  until barriers[1] == "end"
  return results
end

-- A kernel of (p, q, x, out), and a function of the number of groups and {p, q, x} that gives `out`; nil for a fault.
function random_trees.generate(seed)
  local random, cooperates = support.random(seed), seed % 2 == 0
  while true do
    local state = { random = random, scope = { p, q }, uniform = { [p] = true }, fixed = { [p] = true } }
    state.cooperates, state.uniformity, state.is_unsafe = cooperates, cooperates and 75 or 30, seed % 4 >= 2
    local body, run = setmetatable(state, Generator):block(3, { "return" })
    local is_uniform, kernel = pcall(
      A.kernel,
      "random",
      { p, q, x, out },
      { cooperates and A.declare(ring) or {}, body }
    )
    assert(is_uniform or kernel:find("only some work%-items"), kernel)
    if is_uniform and #body:nodes() > 150 and cooperates == (#body:find("barrier") > 0) then
      return kernel,
        function(groups, arguments)
          local results = {}
          for group = 0, groups - 1 do
            if not run_group(run, group, arguments, results) then return nil end
          end
          return results
        end
    end
  end
end

return random_trees
