--- The order in which candidates are tried. Both strategies reach every candidate if there is time.
local core = require "moonkern.core.tune"
local mk = require "moonkern"
local model = require "moonkern.tune.model"

local search = {}

local OPENING <const> = 8 -- candidates drawn at random before the measurements guide
local EXPLORING <const> = 5 -- and one in so many after that
local PARENTS <const> = 3
local POOL <const> = 48
local MOST_DRAWS <const> = 400

---@class moonkern.tune.search
---@field space moonkern.tune.space
---@field accepts fun(parameters: moonkern.tune.values): boolean
---@field is_taken table<integer, true> the candidates, by index, that are not to be offered
---@field ranking moonkern.tune.record[] the measurements so far, the fastest first
---@field deadline number
---@field is_cut_short? boolean whether time ran out in looking for a candidate

---@param state moonkern.tune.search
---@param index integer?
---@return boolean
local function is_open(state, index)
  return index ~= nil and not state.is_taken[index] and state.accepts(state.space.at(index))
end

--- The function gives the index of the next candidate, or nil once there are no more or time has run out.
---@param state moonkern.tune.search
---@return fun(): integer?
function search.exhaustive(state)
  local index = 0
  return function()
    while index < state.space.count do
      index = index + 1
      if is_open(state, index) then return index end
      if index % 4096 == 0 and core.now() > state.deadline then
        state.is_cut_short = true
        return nil
      end
    end
  end
end

--- Varies the fastest candidates so far, and tries the variation that the measurements speak best for.
---@param state moonkern.tune.search
---@return fun(): integer?
function search.guided(state)
  local space, ranking, remaining = state.space, state.ranking, search.exhaustive(state)
  local seed, draws, steps = #ranking, 0, 0

  -- Not math.random, whose state is the user's.
  local function random(count)
    draws = draws + 1
    return math.floor(mk.random.uniform(seed, draws) * count) + 1
  end

  local function any()
    for _ = 1, MOST_DRAWS do
      local index = random(space.count)
      if is_open(state, index) then return index end
    end
    return remaining()
  end

  --- Changing two parameters at once gets past a constraint that ties them.
  local function variation()
    local parent = ranking[random(random(math.min(#ranking, PARENTS)))]
    local parameters = space.at(space.index_of(parent.parameters) --[[@as integer]])
    for _ = 1, random(random(3)) do
      local name = space.names[random(#space.names)]
      parameters[name] = space.choices[name][random(#space.choices[name])]
    end
    return space.index_of(parameters)
  end

  local function most_promising()
    local best, lowest, is_pooled, pooled = nil, math.huge, {}, 0
    for _ = 1, space.names[1] and MOST_DRAWS or 0 do
      local index = variation()
      if not is_pooled[index] and is_open(state, index) then
        ---@cast index integer
        is_pooled[index], pooled = true, pooled + 1
        local estimate = model.estimate(ranking, space.at(index))
        if estimate < lowest then
          best, lowest = index, estimate
        end
        if pooled == POOL then break end
      end
    end
    return best
  end

  return function()
    steps = steps + 1
    return #ranking >= OPENING and steps % EXPLORING ~= 0 and most_promising() or any()
  end
end

return search
