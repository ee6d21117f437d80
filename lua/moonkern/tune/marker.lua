--- A note on the disk of the candidate that is running. Unchecked code can end or hang the process, and without the
--- note every later run would stop at the same place. Runs that are alive at once have notes of their own.
local core = require "moonkern.core.tune"
local format = require "moonkern.tune.format"
local store = require "moonkern.tune.store"
local system = require "moonkern.core.system"

---@class moonkern.tune.seat: userdata
---@field __close function

---@class moonkern.tune.marker
---@field path? string nil if results are kept in memory
---@field seat? moonkern.tune.seat close it when the run ends
---@field timeout? number
---@field record moonkern.tune.record
local Marker = {}
Marker.__index = Marker

function Marker:__close()
  if self.timeout then core.set_alarm(self.seat, 0) end
  if self.path then system.remove(self.path) end
end

--- Close the result once the candidate has finished.
---@param parameters moonkern.tune.values
---@return moonkern.tune.marker
function Marker:set(parameters)
  self.record.parameters = parameters
  if self.path then core.add_lines(self.path, format.HEADING, format.line(self.record)) end
  if self.timeout then core.set_alarm(self.seat, self.timeout) end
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
---@param timeout number? seconds for each candidate
---@return moonkern.tune.marker
return function(results_path, version, shape, timeout)
  local record = { version = version, shape = shape, failure = "crash", reason = "" }
  local marker = setmetatable({ record = record, timeout = timeout }, Marker)
  if results_path then
    local folder, file = results_path:match("(.*/)(.*)")
    local problem = core.hash(file .. version .. format.spell(shape))
    local seat, number = core.take_seat(results_path, problem)
    marker.seat, marker.path = seat, ("%s.running-%016x-%d"):format(folder, problem, number)
  end
  return marker
end
