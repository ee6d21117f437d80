--- The Lua half of libmoonkern_cblas.so: each call's arrays go from the program's memory to the device, and back.
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local rotations = require "moonkern.blas.rotations"
local routines = require "moonkern.blas.routines"

local CODES = { s = "f", d = "d", c = "f", z = "d" }
--- By flag, the entries of a modified rotation that CBLAS stores after it.
local STORED_ENTRIES = { [-2] = {}, [-1] = { 2, 3, 4, 5 }, [0] = { 3, 4 }, [1] = { 2, 5 } }

---@param read fun(at: lightuserdata, count: integer, length: integer, step: integer): string
---@param write fun(at: lightuserdata, count: integer, length: integer, step: integer, bytes: string, part: integer)
---@return fun(name: string, letter: string, ...: any): integer?, number?, number? serve
return function(read, write)
  local memory = {}

  function memory.fetch(at, type, count, length, step, is_unread)
    if is_unread or count * length == 0 then return mk.empty({ count, length }, type) end
    local size = mk.sizeof(type)
    return mk.frombytes(read(at, count, length * size, step * size), { count, length }, type)
  end

  function memory.store(at, runs, step, part)
    local size = mk.sizeof(runs:dtype())
    if runs:size() > 0 then write(at, #runs, runs:size(2) * size, step * size, runs:tobytes(), part) end
  end

  local function read_numbers(at, letter, count)
    local format = CODES[letter]:rep(count)
    return table.move({ format:unpack(read(at, 1, format:packsize(), 0)) }, 1, count, 1, {})
  end

  local function write_numbers(at, letter, value)
    local list = type(value) == "table" and value or { value }
    local bytes = CODES[letter]:rep(#list):pack(table.unpack(list))
    write(at, 1, #bytes, 0, bytes, 0)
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

  --- Gives the position of a wrong parameter, or else nil and the parts of the result.
  return function(name, letter, ...)
    local routine, values, given = routines.named[name], { ... }, {}
    for k, parameter in ipairs(netlib.parameters(routine)) do
      given[parameter.name] = values[k]
    end
    if on_cells[name] then return on_cells[name](letter, given) end
    if given.h then given.h = read_numbers(given.h, letter, 5) end
    local wrong = netlib.refuse(routine, letter, given)
    if wrong then return wrong end
    local result = netlib.run(routine, letter, given, memory)
    if type(result) == "table" then return nil, result[1], result[2] end
    return nil, result
  end
end
