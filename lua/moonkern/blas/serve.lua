--- The Lua half of libmoonkern_cblas.so: a CPU works in the program's own memory, and a GPU on copies.
local host = require "moonkern.core.host"
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local rotations = require "moonkern.blas.rotations"
local routines = require "moonkern.blas.routines"

local SETTLED_KINDS = { flag = true, size = true, step = true }
local CODES = { s = "f", d = "d", c = "f", z = "d" }
--- By flag, the entries of a modified rotation that CBLAS stores after it.
local STORED_ENTRIES = { [-2] = {}, [-1] = { 2, 3, 4, 5 }, [0] = { 3, 4 }, [1] = { 2, 5 } }

--- What cblas/library.c offers. Lengths and steps are in bytes.
---@class moonkern.program_memory
---@field read fun(at: lightuserdata, size: integer): string
---@field write fun(at: lightuserdata, bytes: string)
---@field copy fun(at: lightuserdata, count: integer, length: integer, step: integer, x: moonkern.array, part?: integer)
---@field borrow fun(at: lightuserdata, count: integer, length: integer, step: integer, ...: any): moonkern.array?
---@field give_back fun(...: moonkern.array)

---@param program moonkern.program_memory
---@return fun(name: string, letter: string, ...: any): integer?, number?, number? serve
return function(program)
  local read, write, borrow = program.read, program.write, program.borrow
  local memory, borrows = { give_back = program.give_back }, mk.device():info().is_cpu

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

  --- Its plans are kept for each precision and set of flags, sizes and steps.
  local function server_for(routine)
    local parameters, data = netlib.parameters(routine), {}
    for k, parameter in ipairs(parameters) do
      data[#data + 1] = not SETTLED_KINDS[parameter.kind] and k + 1 or nil
    end
    local function by_name(...)
      local values, given = { ... }, {}
      for k = 1, #parameters do
        given[parameters[k].name] = values[k]
      end
      return given
    end
    if on_cells[routine.name] then
      return function(letter, ...) return on_cells[routine.name](letter, by_name(...)) end
    end
    return host.planned(function(letter, ...)
      local wrong = netlib.refuse(routine, letter, by_name(...))
      if wrong then
        return function() return wrong end
      end
      local run = netlib.plan(routine, letter, by_name(...))
      return function(_, ...)
        local given = by_name(...)
        if given.h then given.h = read_numbers(given.h, letter, 5) end
        local result = run(given, memory)
        if type(result) == "table" then return nil, result[1], result[2] end
        return nil, result
      end
    end, data)
  end

  local servers = {}

  --- Gives the position of a wrong parameter, or else nil and the parts of the result.
  return function(name, ...)
    servers[name] = servers[name] or server_for(routines.named[name])
    return servers[name](...)
  end
end
