--- Predicts the fastest candidate at any shape from the measurements at others.
---
--- Each time is taken relative to the best at its own shape, as a logarithm: the candidate's loss there. Its loss at a
--- new shape is the mean of its losses at the nearest tuned ones, weighted by closeness. So between two shapes, a
--- candidate that comes second at both beats two that each win at one and do badly at the other.
local format = require "moonkern.tune.format"

local model = {}

local NEIGHBOURS <const> = 6 -- tuned shapes that have a say
local FALLOFF <const> = 1.5 -- their weights go as the squared distance to minus this power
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
---@field has_failed table<string, table<string, true>> by the parameters' text, and then the shape's
---@field text_of table<moonkern.tune.values, string>

local is_number = math.type

---@param value number
local function magnitude(value) return value < 0 and -math.log(1 - value, 2) or math.log(1 + value, 2) end

--- A doubling of one parameter counts for about a half, and any change for one at most.
---@param a table
---@param b table
---@return number
local function difference(a, b)
  local sum = 0
  for name, value in pairs(a) do
    local other = b[name]
    if value ~= other then
      local ratio = is_number(value) and is_number(other) and value / other or 0
      sum = sum + (ratio > 1 and 1 - 1 / ratio or ratio > 0 and 1 - ratio or 1)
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
          made.has_failed[text] = made.has_failed[text] or {}
          made.has_failed[text][key] = true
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

---@alias moonkern.tune.neighbour { site: moonkern.tune.site, distance: number }

--- The sites that can be compared with a shape, the nearest first.
---@return moonkern.tune.neighbour[]
local function neighbours(made, shape, reach)
  local near = {}
  for _, site in ipairs(made.sites) do
    local distance = squared_distance(shape, site.shape)
    if distance and distance <= reach * reach then near[#near + 1] = { site = site, distance = distance } end
  end
  table.sort(near, function(a, b)
    if a.distance ~= b.distance then return a.distance < b.distance end
    return a.site.key < b.site.key
  end)
  return near
end

--- The leading candidates of the nearest sites. One that has failed anywhere is put forward only where it has passed,
--- since it could fail at another shape too, and in silence.
---@param made moonkern.tune.model
---@param near moonkern.tune.neighbour[]
---@return moonkern.tune.values[]
---@return boolean are_from_here whether they are the ranking at this very shape
local function contenders(made, near, accepts)
  local found, verdicts = {}, {}
  for k, neighbour in ipairs(near) do
    if k > NEIGHBOURS and found[1] then break end
    local is_here, taken = neighbour.distance == 0, 0
    for _, record in ipairs(neighbour.site.ranking) do
      local parameters, text = record.parameters, made.text_of[record.parameters]
      if verdicts[text] == nil then
        local failures = made.has_failed[text]
        verdicts[text] = (not failures or is_here and not failures[neighbour.site.key]) and accepts(parameters)
        found[#found + 1] = verdicts[text] and parameters or nil
      end
      taken = taken + (verdicts[text] and 1 or 0)
      if taken == CONTENDERS then break end
    end
    if is_here and taken > 0 then return found, true end
  end
  return found, false
end

--- A candidate's weighted losses. Guessing is the slow part, so without it this is a lower bound.
---@param near moonkern.tune.neighbour[]
---@param text string
---@param parameters moonkern.tune.values
---@param may_guess boolean
---@return number
local function total_loss(near, text, parameters, may_guess)
  local total = 0
  for k = 1, math.min(#near, NEIGHBOURS) do
    local site = near[k].site
    local best, record = math.log(site.ranking[1].seconds), site.records[text]
    if may_guess and not record and not site.guesses[text] then
      site.guesses[text] = model.estimate(site.ranking, parameters) - best + GUESS_PENALTY
    end
    local loss = record and record.seconds and math.log(record.seconds) - best or site.guesses[text] or GUESS_PENALTY
    total = total + math.min(loss, WORST_LOSS) / math.max(near[k].distance, 1e-30) ^ FALLOFF
  end
  return total
end

--- The most promising candidates that meet the constraint, in order.
---@param made moonkern.tune.model
---@param shape moonkern.tune.values
---@param accepts fun(parameters: moonkern.tune.values): boolean
---@param count integer how many at most
---@param reach? number in doublings, beyond which a site has no say
---@return moonkern.tune.values[]
function model.rank(made, shape, accepts, count, reach)
  local near = neighbours(made, shape, reach or math.huge)
  local ranked, are_from_here = contenders(made, near, accepts)
  if not are_from_here then
    local text_of, losses, is_exact = made.text_of, {}, {}
    for _, parameters in ipairs(ranked) do
      losses[parameters] = total_loss(near, text_of[parameters], parameters, false)
    end
    local function loses_less(a, b)
      if losses[a] ~= losses[b] then return losses[a] < losses[b] end
      return text_of[a] < text_of[b]
    end
    for place = 1, math.min(count, #ranked) do
      repeat
        for k = place + 1, #ranked do
          if loses_less(ranked[k], ranked[place]) then
            ranked[k], ranked[place] = ranked[place], ranked[k]
          end
        end
        local leader = ranked[place]
        local was_exact = is_exact[leader]
        losses[leader], is_exact[leader] = total_loss(near, text_of[leader], leader, true), true
      until was_exact
    end
  end
  return table.move(ranked, 1, count, 1, {})
end

return model
