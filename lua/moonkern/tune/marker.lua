--- A note on the disk of the candidate that is running. Unchecked code can end or hang the process, and without the
--- note every later run would stop at the same place.
local core = require "moonkern.core.tune"
local format = require "moonkern.tune.format"
local store = require "moonkern.tune.store"
local system = require "moonkern.core.system"

---@class moonkern.tune.marker
---@field path? string nil if results are kept in memory
---@field record moonkern.tune.record
local Marker = {}
Marker.__index = Marker

function Marker:__close()
  if self.path then system.remove(self.path) end
end

--- Close the result once the candidate has finished.
---@param parameters moonkern.tune.values
---@return moonkern.tune.marker
function Marker:set(parameters)
  self.record.parameters = parameters
  if self.path then core.add_lines(self.path, format.HEADING, format.line(self.record)) end
  return self
end

--- The candidate that an earlier process left unfinished.
---@return moonkern.tune.values?
function Marker:take()
  local _ <close> = self
  local records = self.path and store.read(self.path)
  return records and records[1] and records[1].parameters
end

---@param results_path string?
---@param version string
---@param shape moonkern.tune.values
---@return moonkern.tune.marker
return function(results_path, version, shape)
  local path
  if results_path then
    local folder, file = results_path:match("(.*/)(.*)")
    path = ("%s.running-%016x"):format(folder, core.hash(file .. version .. format.spell(shape)))
  end
  local record = { version = version, shape = shape, failure = "crash", reason = "" }
  return setmetatable({ path = path, record = record }, Marker)
end
