--- What an embedding application's scripts get. The library builds its own kernels with these tables, so scripts get
--- copies, which they may change.
local mk = require "moonkern"

---@param original table
---@param into table
---@return table into
local function fill(original, into)
  for key, value in pairs(original) do
    into[key] = rawget(into, key) or value
  end
  return into
end

--- For a table that makes its fields as they are read.
---@param original table
---@return table
local function stand_in(original)
  return setmetatable({}, {
    __index = function(_, key) return original[key] end,
    __pairs = function(own) return next, fill(original, own) end,
  })
end

local face = {}
for key, value in pairs(mk) do
  face[key] = type(value) ~= "table" and value or getmetatable(value) and stand_in(value) or fill(value, {})
end
return face
