--- What choosing a kernel's parameters costs an ordinary call, given 40 tuned shapes of 100 candidates each.
local choice = require "moonkern.tune.choice"
local measure = require "bench.measure"
local mk = require "moonkern"
local report = require "bench.report"
local store = require "moonkern.tune.store"

local SHAPES <const>, CANDIDATES <const> = 40, 100
local SIZES = { 1, 2, 4, 8, 16, 32, 64, 128 }
local LISTS = { rows = SIZES, columns = SIZES, depth = SIZES, split = SIZES, is_packed = { false, true } }

---@param k integer
local function shape_for(k)
  local function size(d) return math.floor(2 ^ (4 + 9 * mk.random.uniform(k, d))) end
  return { m = size(1), n = size(2), k = size(3), type = "float32" }
end

---@param device moonkern.device
local function store_results(device)
  local space, records = require("moonkern.tune.space").new(LISTS), {}
  for k = 0, SHAPES * CANDIDATES - 1 do
    local parameters = space.at(math.floor(mk.random.uniform(1, k) * 400) * 20 + 1)
    local seconds = 1 + mk.random.uniform(2, k)
    records[k + 1] = { version = "1", shape = shape_for(k // CANDIDATES), parameters = parameters, seconds = seconds }
  end
  store.add("bench", device, records)
end

---@param device moonkern.device
return function(device)
  local folder = os.tmpname()
  os.remove(folder)
  local own = store.use(folder)
  local _ <close> = setmetatable({}, {
    __close = function()
      local path = store.path("bench", device) --[[@as string]]
      for _, made in ipairs { path, path:match("(.*/)") .. ".lock", path:match("(.*)/"), folder } do
        os.remove(made)
      end
      store.use(own)
    end,
  })
  store_results(device)

  local shape, unseen = shape_for(-1), SHAPES
  local problem = { name = "bench", version = 1, space = LISTS, shape = shape, run = function() end }
  local function choose() return choice("bench", device, shape, problem) end
  local function first_choice()
    store.use(folder)
    return measure.once(choose)
  end
  local function new_shape()
    unseen = unseen + 1
    return measure.once(choice, "bench", device, shape_for(unseen), problem)
  end
  report.time("tuning: first choice, reading the file", (measure.in_turns { first_choice }))
  report.time("tuning: choice for a new shape", (measure.in_turns { new_shape }))
  report.time("tuning: the same choice again", (measure.sprint(measure.repeating(choose))))
  report.time("tuning: a call through mk.tuned", (measure.sprint(measure.repeating(mk.tuned(problem)))))
end
