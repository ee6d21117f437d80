--- A cache that forgets what has gone unused: it holds two generations, and drops the older when the newer is full.

--- Gives a function that returns the value for a key, and calls `make(...)` if it has none.
---@param limit integer the entries in a generation
---@return fun(key: string, make: function, ...: any): any
return function(limit)
  local newer, older, count = {}, {}, 0
  return function(key, make, ...)
    local value = newer[key]
    if value then return value end
    value = older[key] or make(...)
    if count == limit then
      newer, older, count = {}, newer, 0
    end
    newer[key], count = value, count + 1
    return value
  end
end
