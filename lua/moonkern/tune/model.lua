--- Predicts the fastest candidate at any shape from the measurements at others.
---
--- Each time is taken relative to the best at its own shape, as a logarithm: the candidate's loss there. Its loss at a
--- new shape is the mean of its losses at the nearest tuned ones, weighted by closeness. So between two shapes, a
--- candidate that comes second at both beats two that each win at one and do badly at the other.
local format = require "moonkern.tune.format"

local model = {}

local NEIGHBOURS <const> = 6 -- tuned shapes that have a say
local CONTENDERS <const> = 6 -- candidates that each of them puts forward
local GUESS_PENALTY <const> = 0.15 -- added to a loss that was not measured
local WORST_LOSS <const> = 3 -- beyond which one shape's verdict would outweigh all others

--- The candidates that were tried at one shape.
---@class moonkern.tune.site
---@field shape moonkern.tune.values
---@field key string
---@field records table<string, moonkern.tune.record> by the parameters' text
---@field ranking moonkern.tune.record[] those that worked, the fastest first
---@field guesses table<string, number> losses of other candidates, as they are needed

---@class moonkern.tune.model
---@field sites moonkern.tune.site[]
---@field has_failed table<string, true> by the parameters' text
---@field text_of table<moonkern.tune.values, string>

---@param value number
local function magnitude(value) return value < 0 and -math.log(1 - value, 2) or math.log(1 + value, 2) end

--- A doubling of one parameter counts for about a half, and any change for one at most.
---@param a moonkern.tune.values
---@param b moonkern.tune.values
---@return number
local function difference(a, b)
  local sum = 0
  for name, value in pairs(a) do
    local other = b[name]
    if value ~= other then
      local are_sizes = type(value) == "number" and type(other) == "number" and value > 0 and other > 0
      sum = sum
        + (
          are_sizes and 1 - math.min(value / other, other / value) --[[@as number]]
          or 1
        )
    end
  end
  return sum
end

--- The logarithm of the time that a candidate may take, judged by those most like it.
---@param measured moonkern.tune.record[] at one shape, and not empty
---@param parameters moonkern.tune.values
---@return number
function model.estimate(measured, parameters)
  local sum, weights = 0, 0
  for _, record in ipairs(measured) do
    local weight = (0.05 + difference(parameters, record.parameters)) ^ -4
    sum, weights = sum + weight * math.log(record.seconds), weights + weight
  end
  return sum / weights
end

--- The square of the distance in doublings, or nil between shapes that differ in anything but their numbers.
---@return number?
local function squared_distance(a, b)
  local sum = 0
  for key in pairs(b) do
    if a[key] == nil then return nil end
  end
  for key, value in pairs(a) do
    local other = b[key]
    if value ~= other then
      if type(value) ~= "number" or type(other) ~= "number" then return nil end
      sum = sum + math.max((magnitude(value) - magnitude(other)) ^ 2, 1e-30)
    end
  end
  return sum
end

--- Ties go the same way in every process.
---@param a moonkern.tune.record
---@param b moonkern.tune.record
---@return boolean
function model.is_faster(a, b)
  if a.seconds ~= b.seconds then return a.seconds < b.seconds end
  return format.spell(a.parameters) < format.spell(b.parameters)
end

--- Where two layers have results for one shape, those of the first are used.
---@param layers moonkern.tune.record[][]
---@param counts fun(record: moonkern.tune.record, layer: integer): boolean
---@return moonkern.tune.model
function model.new(layers, counts)
  local text_of = setmetatable({}, {
    __index = function(known, values)
      known[values] = format.spell(values)
      return known[values]
    end,
  })
  local made, is_covered = { sites = {}, has_failed = {}, text_of = text_of }, {}
  for layer, records in ipairs(layers) do
    local sites = {}
    for _, record in ipairs(records) do
      local key = text_of[record.shape]
      if not is_covered[key] and counts(record, layer) then
        sites[key] = sites[key] or { shape = record.shape, key = key, records = {}, ranking = {}, guesses = {} }
        sites[key].records[text_of[record.parameters]] = record
      end
    end
    for key, site in pairs(sites) do
      for text, record in pairs(site.records) do
        if record.seconds then
          table.insert(site.ranking, record)
        else
          made.has_failed[text] = true
        end
      end
      table.sort(site.ranking, model.is_faster)
      if site.ranking[1] then
        made.sites[#made.sites + 1], is_covered[key] = site, true
      end
    end
  end
  return made
end

---@param site moonkern.tune.site
---@param text string
---@param parameters moonkern.tune.values
---@return number
local function loss_at(site, text, parameters)
  local best, record = math.log(site.ranking[1].seconds), site.records[text]
  if record then return math.log(record.seconds) - best end
  site.guesses[text] = site.guesses[text] or model.estimate(site.ranking, parameters) - best + GUESS_PENALTY
  return site.guesses[text]
end

--- Candidates that meet the constraint, the most promising first. Those that were measured at this very shape lead.
--- Elsewhere, one that has failed at any shape is left out: it could fail here too, and in silence.
---@param made moonkern.tune.model
---@param shape moonkern.tune.values
---@param accepts fun(parameters: moonkern.tune.values): boolean
---@return moonkern.tune.values[]
function model.rank(made, shape, accepts)
  local near = {}
  for _, site in ipairs(made.sites) do
    local distance = squared_distance(shape, site.shape)
    near[#near + 1] = distance and { site = site, distance = distance }
  end
  table.sort(
    near,
    function(a, b) return a.distance < b.distance or a.distance == b.distance and a.site.key < b.site.key end
  )

  local ranked, verdicts, losses = {}, {}, {}
  for k, neighbour in ipairs(near) do
    if k > NEIGHBOURS and #ranked > 0 then break end
    local is_here, taken = neighbour.distance == 0, 0
    for _, record in ipairs(neighbour.site.ranking) do
      local parameters, text = record.parameters, made.text_of[record.parameters]
      if verdicts[text] == nil then
        verdicts[text] = (is_here or not made.has_failed[text]) and accepts(parameters)
        ranked[#ranked + 1] = verdicts[text] and parameters or nil
      end
      taken = taken + (verdicts[text] and 1 or 0)
      if taken == CONTENDERS then break end
    end
    if is_here and taken > 0 then return ranked end
  end

  for _, parameters in ipairs(ranked) do
    losses[parameters] = 0
    for k = 1, math.min(#near, NEIGHBOURS) do
      local loss = math.min(loss_at(near[k].site, made.text_of[parameters], parameters), WORST_LOSS)
      losses[parameters] = losses[parameters] + loss / math.max(near[k].distance, 1e-30) ^ 1.5
    end
  end
  table.sort(ranked, function(a, b)
    if losses[a] ~= losses[b] then return losses[a] < losses[b] end
    return made.text_of[a] < made.text_of[b]
  end)
  return ranked
end

return model
