-- What the tuner's specs share.
local busted = require "busted"
local store = require "moonkern.tune.store"
local support = require "spec.support"

local tune_support = {}

-- Gives each test of the enclosing block empty folders of results, as `own` and `shipped` in the table returned.
function tune_support.fresh_folders()
  local folders, folder, old = {}, nil, nil
  busted.before_each(function()
    folder = support.folder()
    folders.own, folders.shipped = folder.path .. "/my results", folder.path .. "/shipped"
    old = table.pack(store.use(folders.own, folders.shipped))
  end)
  busted.after_each(function()
    local _ <close> = folder
    store.use(table.unpack(old, 1, 2))
  end)
  return folders
end

-- Replaces the clock by `cost(parameters)` while `body` runs, for problems whose `run` calls the function it is given.
function tune_support.with_costs(cost, body)
  local timing, latest = require "moonkern.tune.timing", nil
  local measure, race = timing.measure, timing.race
  local function restore()
    timing.measure, timing.race = measure, race
  end
  local _ <close> = setmetatable({}, { __close = restore })
  timing.measure, timing.race = function() return cost(latest) end, function() end
  return body(function(parameters) latest = parameters end)
end

return tune_support
