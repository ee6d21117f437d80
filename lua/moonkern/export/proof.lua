--- The claims that a form relies on, as a C function that says whether they hold for a launch.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"

local FAR_HIGH_WORD = 1 << 36

---@param step moonkern.export.step
---@param value integer
---@return boolean
local function is_point(step, value)
  return step.op == "constant"
    and step[2] == value
    and step[4] == value
    and step[1] == step[3]
    and step[1] == value // (1 << 62)
end

--- A 128-bit number, given its halves.
---@param high integer
---@param low integer
---@return moonkern.operand
local function wide(high, low)
  if low == 0 and math.abs(high) == FAR_HIGH_WORD then return F.name("mk_wide", high < 0 and "-MK_FAR" or "MK_FAR") end
  if high == (low < 0 and -1 or 0) then return low end
  return F.query("mk_wide", "mk_join_words", high, A.constant(low, "uint64"))
end

--- The steps that the claims need, in order.
---@param form moonkern.export.form
---@return integer[]
local function needed_steps(form)
  local is_needed, pending, needed = {}, F.extend({}, form.claims), {}
  while #pending > 0 do
    local index = table.remove(pending)
    if not is_needed[index] then
      is_needed[index], needed[#needed + 1] = true, index
      if form.steps[index].op ~= "constant" then F.extend(pending, form.steps[index]) end
    end
  end
  table.sort(needed)
  return needed
end

--- The function and its arguments, or nothing if there is no claim.
---@param form moonkern.export.form
---@param slot_value fun(slot: moonkern.export.slot): moonkern.node, string
---@return moonkern.node?, moonkern.node[]?
return function(form, slot_value)
  if #form.claims == 0 then return end
  local intervals, parameters, arguments, steps, hypotheses = {}, {}, {}, {}, {}
  local function operands(step, count)
    local all = { intervals[step[1]], intervals[step[2]], intervals[step[3]] }
    return table.unpack(all, 1, count)
  end
  local holds = A.symbol("holds", "bool")
  for _, index in ipairs(needed_steps(form)) do
    local step, value = form.steps[index], nil
    if step.op == "constant" then
      local low, high = wide(step[1], step[2]), wide(step[3], step[4])
      intervals[index] = low == high and F.query("mk_interval", "mk_point", low)
        or F.query("mk_interval", "mk_interval_from", low, high)
    elseif step.op == "input" then
      local argument, name = slot_value(step.slot)
      arguments[#arguments + 1], parameters[#parameters + 1] = argument, A.symbol(name, A.type(argument))
      intervals[index] = F.query("mk_interval", "mk_point", parameters[#parameters])
    elseif step.op == "is_between" then
      local is_width = is_point(form.steps[step[2]], -1 << 31) and is_point(form.steps[step[3]], (1 << 31) - 1)
      local claim = F.query(
        "bool",
        is_width and "mk_interval_fits_32_bits" or "mk_interval_is_between",
        operands(step, is_width and 1 or 3)
      )
      steps[#steps + 1] = A.assign(holds, A.land(holds, claim))
    elseif step.op == "suppose" then
      local sides = A.symbol("sides", "int32")
      hypotheses[#hypotheses + 1] = { sides = sides, index = index, found = step[3] }
      value = F.query("mk_interval", "mk_interval_suppose", intervals[step[1]], intervals[step[2]], sides)
    else
      value = F.query("mk_interval", "mk_interval_" .. step.op, operands(step, #step))
    end
    if value then intervals[index] = F.variable(steps, "range", value) end
  end
  local body = { A.declare(holds, true), steps, A.ret(holds) }
  if #hypotheses > 0 then
    local rounds, has_widened = A.symbol("rounds", "int32"), A.symbol("has_widened", "bool")
    local start, widenings = { A.declare(rounds) }, {}
    for i, hypothesis in ipairs(hypotheses) do
      local supposed, found = intervals[hypothesis.index], intervals[hypothesis.found]
      local widens = F.action("bool", "mk_interval_widen", A.address(hypothesis.sides), supposed, found, rounds)
      start[i + 1], widenings[i] = A.declare(hypothesis.sides), A.assign(has_widened, A.lor(widens, has_widened))
    end
    local round = { A.assign(rounds, F.exact(rounds + 1)), body[1], steps, A.declare(has_widened), widenings }
    body = { start, A.while_loop(A.constant(true), { round, A.when(A.lnot(has_widened), body[3]) }) }
  end
  return A.func("holds", parameters, "bool", body), arguments
end
