--- The Lua half of libmoonkern_cblas.so: a CPU works in the program's own memory, and a GPU on copies.
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local rotations = require "moonkern.blas.rotations"
local routines = require "moonkern.blas.routines"
local staged = require "moonkern.blas.staged"

local KEPT_PLANS = 1024
--- A core does about this many multiplications in the time that an element takes to reach a GPU, or to come back.
local WORK_OF_A_TRANSFER = 14
local CODES = { s = "f", d = "d", c = "f", z = "d" }
--- By flag, the entries of a modified rotation that CBLAS stores after it.
local STORED_ENTRIES = { [-2] = {}, [-1] = { 2, 3, 4, 5 }, [0] = { 3, 4 }, [1] = { 2, 5 } }

--- What cblas/memory.c offers. Lengths and steps are in bytes.
---@class moonkern.program_memory
---@field read fun(at: lightuserdata, size: integer): string
---@field write fun(at: lightuserdata, bytes: string)
---@field copy fun(at: lightuserdata, count: integer, length: integer, step: integer, x: moonkern.array, part?: integer)
---@field borrow fun(at: lightuserdata, count: integer, length: integer, step: integer, ...: any): moonkern.array?
---@field give_back fun(...: moonkern.array)
---@field staging fun(room: lightuserdata, count: integer, length: integer, step: integer, ...: any): userdata
---@field room fun(size: integer): lightuserdata

--- For a set of flags, sizes and steps. Its functions give a wrong parameter's position, or nil and a result's parts.
---@class moonkern.served_plan
---@field [1] function of all parameters
---@field [2] userdata? where a small call's arrays go
---@field [3] function? of the scalars, once they are there

--- Whether a GPU would finish first, although its operands have to go there and back.
---@param operands moonkern.netlib_operand[]
local function is_worth_moving(routine, given, operands, cores)
  if routine.group.title ~= "Level 3" then return false end
  local moved, results = 0, 0
  for _, operand in ipairs(operands) do
    local size = 1.0 * operand.count * operand.length
    moved, results = moved + size, operand.argument.is_written and size or results
  end
  local depth = given.k or given.side == netlib.RIGHT and given.n or given.m
  return results * depth * (#operands - 1) / 2 > WORK_OF_A_TRANSFER * cores * (moved + results)
end

--- Drivers are slow to start, so this waits until a call needs one.
---@param letter string the precision
---@return moonkern.device?
local function gpu_for(letter)
  local device = mk.device("cuda") or mk.device("opencl")
  local info = device and device:info()
  if info and not info.is_cpu and (info.has_float64 or CODES[letter] == "f") then return device end
end

local function in_parts(result)
  if type(result) == "table" then return nil, result[1], result[2] end
  return nil, result
end

---@param program moonkern.program_memory
---@param is_device_named boolean
---@return fun(key: string, name: string, letter: string, ...: any): moonkern.served_plan prepare
---@return table<string, moonkern.served_plan> plans which it adds to
return function(program, is_device_named)
  local read, write, borrow = program.read, program.write, program.borrow
  local home = not is_device_named and mk.device("c") or assert(mk.device())
  local memory, stage = { give_back = program.give_back }, home:backend() == "c" and staged(program)
  local borrows, cores = false, home:info().compute_units

  local function use(device)
    mk.use(device)
    borrows = device:info().is_cpu
  end

  function memory.fetch(at, operand, is_unread)
    local type, count, length, is_written = operand.type, operand.count, operand.length, operand.argument.is_written
    local size, is_used = mk.sizeof(type), count * length > 0 and (is_written or not is_unread)
    local own = borrows and is_used and borrow(at, count, length * size, operand.step * size, type, size, is_written)
    if own then return own end
    local copy = mk.empty({ count, length }, type)
    if is_used and not is_unread then program.copy(at, count, length * size, operand.step * size, copy) end
    return copy, true
  end

  function memory.store(at, operand, copy)
    local size = mk.sizeof(operand.type)
    if copy:size() == 0 then return end
    program.copy(at, operand.count, operand.length * size, operand.step * size, copy, operand.part)
  end

  local function read_numbers(at, letter, count)
    local format = CODES[letter]:rep(count)
    return table.move({ format:unpack(read(at, format:packsize())) }, 1, count, 1, {})
  end

  local function write_numbers(at, letter, value)
    local list = type(value) == "table" and value or { value }
    write(at, CODES[letter]:rep(#list):pack(table.unpack(list)))
  end

  local on_cells = {}

  function on_cells.rotg(letter, given)
    local parts = letter:find("[cz]") and 2 or 1
    local a, b = read_numbers(given.a, letter, parts), read_numbers(given.b, letter, parts)
    local results = { rotations.rotg(parts == 2 and a or a[1], parts == 2 and b or b[1]) }
    for k, name in ipairs { "a", "b", "c", "s" } do
      if parts == 1 or name ~= "b" then write_numbers(given[name], letter, results[k]) end
    end
  end

  function on_cells.rotmg(letter, given)
    local function number(name) return read_numbers(given[name], letter, 1)[1] end
    local results = { rotations.rotmg(number("d1"), number("d2"), number("x1"), given.y1) }
    for k, name in ipairs { "d1", "d2", "x1" } do
      write_numbers(given[name], letter, results[k])
    end
    local h = read_numbers(given.h, letter, 5)
    h[1] = results[4][1]
    for _, k in ipairs(STORED_ENTRIES[h[1]]) do
      h[k] = results[4][k]
    end
    write_numbers(given.h, letter, h)
  end

  ---@return moonkern.served_plan
  local function plan(routine, letter, ...)
    local parameters = netlib.parameters(routine)
    local function by_name(...)
      local values, given = { ... }, {}
      for k = 1, #parameters do
        given[parameters[k].name] = values[k]
      end
      return given
    end
    if on_cells[routine.name] then return { function(...) on_cells[routine.name](letter, by_name(...)) end } end
    local model = by_name(...)
    local wrong = netlib.refuse(routine, letter, model)
    if wrong then return { function() return wrong end } end
    local run, operands, is_plain = netlib.plan(routine, letter, model)
    local gpu = not is_device_named and is_worth_moving(routine, model, operands, cores) and gpu_for(letter)
    local function on_pointers(...)
      local given = by_name(...)
      if given.h then given.h = read_numbers(given.h, letter, 5) end
      if gpu then use(gpu) end
      local result = run(given, memory)
      if gpu then use(home) end
      return in_parts(result)
    end
    if not (stage and is_plain) then return { on_pointers } end
    local staging, call = stage(routine, model, operands)
    if not call then return { on_pointers } end
    return { on_pointers, staging, routine.returns[1] and function(...) return in_parts(call(...)) end or call }
  end

  local plans, count = {}, 0

  local function prepare(key, name, letter, ...)
    count = count % KEPT_PLANS + 1
    for known in pairs(count == 1 and plans or {}) do
      plans[known] = nil
    end
    plans[key] = plan(routines.named[name], letter, ...)
    return plans[key]
  end

  use(home)
  return prepare, plans
end
