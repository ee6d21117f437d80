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

--- Its name is the class that annotates the original, for `mk.help`.
---@param original table
---@param name string
---@return table
local function copy(original, name)
  if not getmetatable(original) then return setmetatable(fill(original, {}), { __name = name }) end
  -- This one makes its fields as they are read.
  return setmetatable({}, {
    __name = name,
    __index = function(_, key) return original[key] end,
    __pairs = function(own) return next, fill(original, own) end,
  })
end

local face = setmetatable({}, { __name = "moonkern" })
for key, value in pairs(mk) do
  face[key] = type(value) == "table" and copy(value, "moonkern." .. key) or value
end
return face
