--- Works out once what a candidate must produce, and compares each with that.
local arguments = require "moonkern.arguments"
local core = require "moonkern.core.tune"
local host = require "moonkern.core.host"
local mk = require "moonkern"

local fail, describe = arguments.fail, host.describe

--- An array's contents on the host.
---@class moonkern.tune.snapshot
---@field bytes string
---@field type moonkern.type
---@field shape integer[]
local Snapshot = {}

--- Replaces the arrays in a value by snapshots.
local function freeze(value)
  if mk.is_array(value) then
    return setmetatable({ bytes = value:tobytes(), type = value:dtype(), shape = value:shape() }, Snapshot)
  end
  if type(value) ~= "table" then return value end
  local copy = {}
  for key, field in pairs(value) do
    copy[key] = freeze(field)
  end
  return copy
end

local function show(value)
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for key, field in pairs(value) do
    fields[#fields + 1] = (type(key) == "string" and key .. " = " or "") .. show(field)
  end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

---@param got moonkern.array
---@param wanted moonkern.tune.snapshot
---@return string? complaint to follow the array's label
local function array_mismatch(got, wanted, tolerance)
  local shape, type, device = got:shape(), got:dtype(), got:device()
  if arguments.spell(shape) ~= arguments.spell(wanted.shape) then
    return (" has the shape %s instead of %s"):format(arguments.spell(shape), arguments.spell(wanted.shape))
  end
  if wanted.type ~= type then -- a reference may work in more precision
    local precise <close> = mk.frombytes(wanted.bytes, shape, wanted.type, device)
    local rounded <close> = precise:astype(type)
    wanted = freeze(rounded)
  end
  local bytes = got:tobytes()
  local first = core.first_mismatch(type, bytes, wanted.bytes, tolerance.relative, tolerance.absolute)
  if not first then return nil end
  local size, subscripts, rest = #bytes // got:size(), "", first - 1
  for d = #shape, 1, -1 do
    subscripts, rest = ("[%d]%s"):format(rest % shape[d] + 1, subscripts), rest // shape[d]
  end
  local function element(all)
    local one <close> = mk.frombytes(all:sub((first - 1) * size + 1, first * size), 1, type, device)
    return show(one[1])
  end
  return (" has %s at %s instead of %s"):format(element(bytes), subscripts, element(wanted.bytes))
end

---@return string? complaint to follow the value's label
local function mismatch(got, wanted, tolerance)
  local is_snapshot = getmetatable(wanted) == Snapshot
  if mk.is_array(got) and type(wanted) == "table" then
    local listed <close> = not is_snapshot and mk.array(wanted, got:dtype(), got:device()) or nil
    return array_mismatch(got, listed and freeze(listed) or wanted, tolerance)
  end
  if type(got) == "table" and type(wanted) == "table" and not is_snapshot then
    for key, field in pairs(wanted) do
      local complaint = mismatch(got[key], field, tolerance)
      if complaint then return ("[%s]%s"):format(key, complaint) end
    end
    return nil
  end
  if math.type(got) == "float" and math.type(wanted) then
    local pair, relative = { ("d"):pack(got), ("d"):pack(wanted) }, tolerance.relative or tolerance.of_numbers
    if not core.first_mismatch("float64", pair[1], pair[2], relative, tolerance.absolute) then return nil end
  end
  if got ~= wanted then
    return (" is %s instead of %s"):format(describe(got), is_snapshot and "an array" or show(wanted))
  end
end

--- A returned number has no type of its own, so it gets the tolerance of the least precise argument.
---@param sandbox moonkern.tune.sandbox
local function read_tolerance(given, sandbox)
  local tolerance = { of_numbers = core.tolerance_of("float64") }
  for key, value in pairs(type(given) == "table" and given or { relative = given }) do
    if key ~= "relative" and key ~= "absolute" then
      fail("the tolerance has the unknown key '%s' (expected relative or absolute)", key)
    end
    if type(value) ~= "number" or value < 0 or value ~= value then
      fail("a tolerance must be a number from 0 up, got %s", describe(value))
    end
    tolerance[key] = value
  end
  for _, array in ipairs(sandbox.arrays) do
    tolerance.of_numbers = math.max(tolerance.of_numbers, core.tolerance_of(array.view:dtype()) or 0)
  end
  return tolerance
end

---@class moonkern.tune.target
---@field label string
---@field array moonkern.array in the sandbox
---@field wanted moonkern.tune.snapshot
---@field block moonkern.tune.block

---@param sandbox moonkern.tune.sandbox
---@return moonkern.tune.target[]
local function targets_from_answers(expected, sandbox)
  local targets, unmatched = {}, {}
  for position in pairs(expected) do
    unmatched[position] = true
  end
  for _, array in ipairs(sandbox.arrays) do
    local view, answer = array.view, expected[array.position]
    if answer ~= nil and rawequal(view, sandbox.arguments[array.position]) then
      local listed <close> = not mk.is_array(answer) and mk.array(answer, view:dtype(), view:device()) or nil
      local wanted = freeze(listed or answer)
      local shape, given_shape = arguments.spell(view:shape()), arguments.spell(wanted.shape)
      if shape ~= given_shape then fail("%s has the shape %s, but %s is expected", array.label, shape, given_shape) end
      targets[#targets + 1] = { label = array.label, array = view, wanted = wanted, block = array.block }
      unmatched[array.position] = nil
    end
  end
  local stray = next(unmatched)
  if stray ~= nil then fail("'expected' has the key %s, which is not the position of an array argument", stray) end
  return targets
end

--- After the reference has run. Unless `outputs` narrows it, the memory around the views must agree as well.
---@param sandbox moonkern.tune.sandbox
---@return moonkern.tune.target[]
local function targets_from_sandbox(outputs, sandbox)
  local targets, is_output, holds_array, is_covered = {}, {}, {}, {}
  local function add(label, array, block)
    targets[#targets + 1] = { label = label, array = array, wanted = freeze(array), block = block }
    is_covered[block] = is_covered[block] or array:size() == #block.copy
  end
  for _, array in ipairs(sandbox.arrays) do
    holds_array[array.position] = true
  end
  for _, position in pairs(outputs or {}) do
    if not holds_array[position] then fail("'outputs' has %s, not the position of an array", describe(position)) end
    is_output[position] = true
  end
  for _, array in ipairs(sandbox.arrays) do
    if not outputs or is_output[array.position] then add(array.label, array.view, array.block) end
  end
  for _, array in ipairs(outputs and {} or sandbox.arrays) do
    if not is_covered[array.block] then add("the memory around " .. array.label, array.block.copy, array.block) end
  end
  return targets
end

---@param targets moonkern.tune.target[]
---@return string? complaint
local function first_complaint(targets, tolerance)
  for _, target in ipairs(targets) do
    local complaint = mismatch(target.array, target.wanted, tolerance)
    if complaint then return target.label .. complaint end
  end
end

--- For outputs that hold the answer already, as after an ordinary call: finds arrays that the reference overwrites
--- without reading, and makes every run start with those spoilt.
---@param sandbox moonkern.tune.sandbox
---@return boolean has_spoilt
local function spoil_outputs(reference, sandbox, targets, tolerance)
  local has_spoilt = false
  for _, array in ipairs(sandbox.arrays) do
    local block, type = array.block, array.view:dtype()
    local original, spoilt = block.original, block.original:copy()
    local view <close> = core.view_like(array.view, spoilt)
    local size = host.type_layout(type).size
    local junk <close> = mk.frombytes((core.tolerance_of(type) and "\255" or "\0"):rep(size), 1, type, view:device())
    view:assign(junk[1])
    block.original = spoilt
    sandbox:reset()
    local is_overwritten = first_complaint(targets, tolerance)
      and pcall(function()
        sandbox:call(reference)
        assert(not first_complaint(targets, tolerance))
      end)
    block.original = is_overwritten and spoilt or original
    local unused = is_overwritten and original or spoilt
    unused:close()
    has_spoilt = has_spoilt or is_overwritten or false
  end
  return has_spoilt
end

--- Makes a reference that returns the outputs' values into one that writes them.
---@param reference function
---@param outputs integer[]
---@return function
local function writing(reference, outputs)
  return function(...)
    local results = table.pack(reference(...))
    for k, position in ipairs(outputs) do
      if results[k] == nil then fail("the reference neither changes argument %d nor returns its value", position) end
      select(position, ...):assign(results[k])
    end
  end
end

--- Runs the reference, if there is one. The result takes what a candidate returned, and compares that and the sandbox.
---@param given moonkern.tune.problem
---@param reference? function
---@param sandbox moonkern.tune.sandbox
---@return fun(returned: table): string? complaint
local function new_check(given, reference, sandbox)
  local tolerance, answers = read_tolerance(given.tolerance, sandbox), { n = 0 }
  local targets
  if reference then
    answers = table.pack(sandbox:call(reference))
    for _, array in ipairs(sandbox.arrays) do -- `return y:assign(e)` gives no result of its own
      if answers.n == 1 and rawequal(answers[1], array.view) then answers = { n = 0 } end
    end
    answers, targets = freeze(answers), targets_from_sandbox(given.outputs, sandbox)
    for _, block in ipairs(given.outputs and {} or sandbox.blocks) do
      block.is_read_only = block.copy:tobytes() == block.original:tobytes()
    end
  else
    targets = targets_from_answers(given.expected, sandbox)
  end

  sandbox:reset()
  local has_work = first_complaint(targets, tolerance) ~= nil
  if reference and not has_work and answers.n > 0 and given.outputs and given.outputs[1] then
    return new_check(given, writing(reference, given.outputs), sandbox)
  end
  if not has_work and answers.n == 0 then
    if not reference or not spoil_outputs(reference, sandbox, targets, tolerance) then
      fail(
        "the arguments hold the expected values before anything runs, so a candidate that does nothing would pass: "
          .. "give data that the kernel changes, and pass its outputs as arguments"
      )
    end
    for _, block in ipairs(sandbox.blocks) do
      block.is_read_only = false
    end
  end

  return function(returned)
    if returned.n == 0 and answers.n > 0 and not has_work then
      return "it returns nothing, unlike the reference; if it writes that result to an argument, name it in 'outputs'"
    end
    for k = 1, returned.n > 0 and answers.n or 0 do
      local complaint = mismatch(returned[k], answers[k], tolerance)
      if complaint then return "result " .. k .. complaint end
    end
    return first_complaint(targets, tolerance)
  end
end

return new_check
