--- Passes values from one group to another within a launch. Each word of zeroed, volatile memory takes a flag and 32
--- bits of a value, so no fence has to order the two. A group may only wait for one that has started.
local draft = require "moonkern.draft"
local mk = require "moonkern"

local A, add, declare = mk.ast, draft.add, draft.declare

local PUBLISHED <const> = 1 << 32

local handoff = {}

--- The statements that publish a value of 4 or 8 bytes, or a complex one.
---@param place moonkern.node a `volatile uint64*` to a word for each 4 bytes
---@param value moonkern.node
---@return table
function handoff.publish(place, value)
  local words, stores = mk.sizeof(A.type(value)) // 4, {}
  if tostring(A.type(value)):find("^complex") then
    return { handoff.publish(place, value.re), handoff.publish(place + words // 2, value.im) }
  end
  local bits = A.cast(A.bitcast(value, "uint" .. 32 * words), "uint64")
  for w = 0, words - 1 do
    add(stores, A.assign(place[w], bits >> 32 * w & 0xffffffff | PUBLISHED))
  end
  return stores
end

--- The statements that wait for a value, and assign it to a variable.
---@param place moonkern.node
---@param variable moonkern.node
---@return table
function handoff.await(place, variable)
  local type, body, reads, halves, all = A.type(variable), {}, {}, {}, nil
  for w = 1, mk.sizeof(type) // 4 do
    halves[w] = declare(body, "half", "uint64")
    add(reads, A.assign(halves[w], place[w - 1]))
    all = all and all & halves[w] or halves[w]
  end
  local function joined(first, real)
    local bits = mk.sizeof(real) == 4 and A.cast(halves[first], "uint32")
    return A.bitcast(bits or halves[first + 1] << 32 | halves[first] & 0xffffffff, real)
  end
  local part = tostring(type):find("^complex") and "float" .. 16 * #halves
  add(body, A.do_while(reads, A.lt(all, PUBLISHED)))
  add(body, A.assign(variable, part and A.complex(joined(1, part), joined(#halves // 2 + 1, part)) or joined(1, type)))
  return body
end

return handoff
