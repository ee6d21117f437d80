-- Random graphs of tasks and other work over views of a few matrices, against the same steps on Lua tables.
--
--     lua5.4 spec/random_tasks.lua FIRST_SEED LAST_SEED [selector...]
local mk = require "moonkern"

local ROWS <const>, COLUMNS <const>, MATRICES <const>, STEPS <const> = 12, 8, 4, 150

-- Takes time, and is 0.
local function dawdle(turns)
  local state = turns
  for _ = 1, turns do
    state = state * 6364136223846793005 + 1442695040888963407
  end
  return state == 7 and turns ~= 7 and 1 or 0
end

-- Each gives an element's new value.
local rules = {
  blend = function(old, other, k) return old * 3 + other + k end,
  overwrite = function(_, other, k) return other - k end,
  patch = function(old, other, k) return other % 3 == 0 and k or old end,
  concurrent = function(old, other, k) return old + other * k end,
  commutative = function(old, other, k) return old + other * k end,
}

local kernels = {
  blend = mk.kernel(function(to, from, k, turns)
    local i, j = mk.global_id()
    local other = from[i][j] + dawdle(turns)
    to[i][j] = to[i][j] * 3 + other + k
  end),
  overwrite = mk.kernel(function(to, from, k, turns)
    local i, j = mk.global_id()
    to[i][j] = from[i][j] + dawdle(turns) - k
  end),
  patch = mk.kernel(function(to, from, k, turns)
    local i, j = mk.global_id()
    if from[i][j] % 3 == dawdle(turns) then to[i][j] = k end
  end),
  concurrent = mk.kernel(function(to, from, k, turns)
    local i, j = mk.global_id()
    mk.atomic_add(to[i], j, from[i][j] * k + dawdle(turns))
  end),
  commutative = mk.kernel(function(to, from, k, turns)
    local i, j = mk.global_id()
    local old = to[i][j]
    to[i][j] = old + dawdle(turns + (old == 5 and 8 or 0)) + from[i][j] * k
  end),
}
local KINDS = { "blend", "overwrite", "patch", "concurrent", "commutative" }

local count_up = mk.kernel(function(run) run[mk.global_id()] = run[mk.global_id()] + 1 end)
local fail = mk.kernel(function(to, from, k)
  local i, j = mk.global_id()
  to[i][j] = from[i + k + #from][j]
end)

-- Matrices, and volumes whose dimension of size 2 a view drops.
local PLAIN = { ROWS, COLUMNS }
local LAYOUTS = { PLAIN, PLAIN, PLAIN, PLAIN, { 6, 16 }, { 2, 6, 8 }, { 6, 2, 8 }, { 6, 8, 2 } }

-- A view, and the position in the matrix's flat list of each of its elements.
local function random_view(matrix, height, width)
  local shape, is_turned = LAYOUTS[math.random(#LAYOUTS)], math.random(5) == 1
  local sizes, slices, strides = is_turned and { width, height } or { height, width }, {}, {}
  local start, pitch = 1, ROWS * COLUMNS
  for d, extent in ipairs(shape) do
    pitch = pitch // extent
    if extent == 2 then
      slices[d] = math.random(2)
      start = start + (slices[d] - 1) * pitch
    else
      local size = sizes[#strides + 1]
      local step = size * 2 <= extent and math.random(6) == 1 and 2 or 1
      local span = (size - 1) * step
      local first = math.random(2) == 1 and math.random(extent - span)
        or math.random(0, (extent - span - 1) // 2) * 2 + 1
      slices[d] = math.random(8) == 1 and { first + span, first, -step } or { first, first + span, step }
      start, strides[#strides + 1] = start + (slices[d][1] - 1) * pitch, slices[d][3] * pitch
    end
  end
  local view = matrix.array:reshape(shape)[slices]
  local function at(i, j)
    if is_turned then
      i, j = j, i
    end
    return start + (i - 1) * strides[1] + (j - 1) * strides[2]
  end
  return is_turned and view:transpose() or view, at
end

local function check(seed, devices)
  math.randomseed(seed)
  local matrices = {}
  for m = 1, MATRICES do
    local values = {}
    for e = 1, ROWS * COLUMNS do
      values[e] = math.random(1000)
    end
    matrices[m] = { values = values, array = mk.array(values, "int64", devices[math.random(#devices)]) }
    matrices[m].array = matrices[m].array:reshape { ROWS, COLUMNS }
  end
  local function expect(actual, wanted, what)
    if actual ~= wanted then error(("seed %d: %s is %d instead of %d"):format(seed, what, actual, wanted), 0) end
  end

  local snapshots, kind, target = {}, "blend", 1
  for step = 1, STEPS do
    if math.random(3) == 1 then
      kind, target = KINDS[math.random(#KINDS)], math.random(MATRICES)
    end
    local height, width, k = math.random(2, 6), math.random(2, 6), math.random(100)
    local to, from = matrices[target], matrices[(target + math.random(0, MATRICES - 2)) % MATRICES + 1]
    local to_view, to_at = random_view(to, height, width)
    local from_view, from_at = random_view(from, height, width)
    local function each(action)
      for i = 1, height do
        for j = 1, width do
          action(i, j)
        end
      end
    end
    local rule, way = rules[kind], math.random(30)
    local space = { global_size = { height, width }, local_size = { 1, 2 } }
    local turns = math.random(4) == 1 and math.random(100, 5000) or 0
    local are_together = to.array:device() == from.array:device()
    if way == 1 then
      expect(from_view[1][2], from.values[from_at(1, 2)], "an element at step " .. step)
    elseif way == 2 then
      local rows = from_view:totable()
      each(function(i, j) expect(rows[i][j], from.values[from_at(i, j)], "a view at step " .. step) end)
    elseif way == 3 then
      from_view[2][1], from.values[from_at(2, 1)] = k, k
    elseif way == 4 then
      mk.wait(table.unpack { math.random(4) > 1 and from_view or nil })
    elseif way == 5 then
      snapshots[#snapshots + 1] = { from.array + 1, from.values[1] + 1 }
    elseif way >= 28 or step <= MATRICES then
      local first = math.random(#from.values)
      local last, device = math.random(first, #from.values), devices[math.random(#devices)]
      local run = from.array:reshape(#from.values)[{ { first, last } }]
      mk.task(count_up, { global_size = #run, local_size = 1, device = device }, run)
      for e = first, last do
        from.values[e] = from.values[e] + 1
      end
    elseif way == 27 then -- neither may change anything
      local anywhere = { global_size = space.global_size, local_size = space.local_size, device = devices }
      mk.task(fail, anywhere, to_view, from_view, k)
      anywhere.device = devices[math.random(#devices)]
      local dependant = mk.task(kernels.overwrite, anywhere, from_view, to_view, k, 0)
      assert(select(2, pcall(dependant.wait, dependant)):find("did not run"))
    end
    if way == 6 or way == 7 then
      mk.task(function(own, other)
        each(function(i, j) own[i][j] = rule(own[i][j], other[i][j], k) end)
      end, { ["in"] = from_view }, to_view, from_view)
    elseif way == 8 then
      rule = rules.overwrite
      from_view = are_together and from_view or from_view:to(to.array:device())
      to_view:assign(from_view - k)
    elseif way <= 11 and are_together then
      kernels[kind]:launch(space, to_view, from_view, k, turns)
    elseif way == 12 and are_together then
      local recording <close> = mk.record(kernels[kind].launch, kernels[kind], space, to_view, from_view, k, turns)
      recording:replay()
    else
      space.device = ({ devices, devices[math.random(#devices)] })[math.random(3)]
      space.priority = math.random(0, 2)
      if kind == "concurrent" or kind == "commutative" then space[kind] = to_view end
      mk.task(kernels[kind], space, to_view, from_view, k, turns)
    end
    each(function(i, j) to.values[to_at(i, j)] = rule(to.values[to_at(i, j)], from.values[from_at(i, j)], k) end)
  end

  for m, matrix in ipairs(matrices) do
    for e, value in ipairs(matrix.array:reshape(ROWS * COLUMNS):totable()) do
      expect(value, matrix.values[e], ("element %d of matrix %d"):format(e, m))
    end
  end
  for _, snapshot in ipairs(snapshots) do
    expect(snapshot[1][1][1], snapshot[2], "an earlier expression")
  end
  mk.wait()
end

if ... == "spec.random_tasks" then return check end
local devices = {}
for i = 3, #arg do
  devices[i - 2] = assert(mk.device(arg[i]))
end
for seed = tonumber(arg[1]), tonumber(arg[2]) do
  check(seed, devices[1] and devices or mk.devices())
end
print(("seeds %s to %s agree"):format(arg[1], arg[2]))
