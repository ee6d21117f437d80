--- Small CBLAS calls on `c`. Their arrays are copied to rooms that stay wrapped, so that a plan can keep its views, and
--- a call that repeats its scalars is a replay.
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"

local copysign = require("moonkern.core.math").copysign

local ROOM_BYTES = 1 << 15
local RUN_BYTES = 32 -- that could be copied in the time that starting a run takes
local REPEATS = 4 -- before a call is recorded
local KEPT_RECORDINGS = 64 -- since that of a product holds its panels

--- Numbers that no result can tell apart. Complex ones are tables.
local function are_same(a, b)
  if type(a) == "table" and type(b) == "table" then return are_same(a[1], b[1]) and are_same(a[2], b[2]) end
  return a == b and (a ~= 0 or copysign(1, a) == copysign(1, b)) -- 1 / 0 would set the program's flag
end

local ring, turn = {}, 0

--- Gives a function that does what `call` does, and returns nothing.
---@param call fun(first: any, second: any)
local function replaying(call)
  local last_first, last_second, repeats, recording = nil, nil, 0, nil

  local function forget()
    if recording then recording:close() end
    recording, repeats = nil, 0
  end

  return function(first, second)
    if not (are_same(first, last_first) and are_same(second, last_second)) then
      forget()
      last_first, last_second = first, second
    elseif recording then
      return recording:replay()
    end
    repeats = repeats + 1
    if repeats <= REPEATS then return call(first, second) end
    turn = turn % KEPT_RECORDINGS + 1
    if ring[turn] then ring[turn]() end
    ring[turn], recording = forget, mk.record(call, first, second)
    recording:replay()
  end
end

---@param program moonkern.program_memory
---@return fun(routine: moonkern.routine, model: table, operands: moonkern.netlib_operand[]): userdata?, function?
return function(program)
  local rooms = {}

  local function room_for(k, type)
    local name, size = k .. type, mk.sizeof(type)
    if not rooms[name] then
      local at = program.room(ROOM_BYTES)
      local runs = assert(program.borrow(at, 1, ROOM_BYTES, ROOM_BYTES, type, size, true))
      rooms[name] = { at = at, array = runs[1] }
    end
    return rooms[name]
  end

  return function(routine, model, operands)
    local runs, copies = {}, {}
    for k, operand in ipairs(operands) do
      local size, count, length = mk.sizeof(operand.type), operand.count, operand.length
      if 1.0 * count * (length * size + (operand.step == length and 0 or RUN_BYTES)) > ROOM_BYTES then return end
      local room = room_for(k, operand.type)
      runs[k] = room.array[{ { 1, count * length } }]:reshape { count, length }
      local copy = { room.at, count, length * size, operand.step * size, operand.part, operand.argument.is_written }
      table.move(copy, 1, 6, 6 * k - 5, copies)
    end
    local call = netlib.bind(routine, model, operands, runs)
    return program.staging(table.unpack(copies, 1, 6 * #operands)), routine.returns[1] and call or replaying(call)
  end
end
