--- The C function that launches one kernel: it moves the arrays, settles the groups, takes the form that is right for
--- this launch, and sets its arguments. It follows csrc/runtime/generated.c and dispatch.c.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local core = require "moonkern.core.export" ---@type moonkern.core.export
local coverage = require "moonkern.export.coverage"
local proof = require "moonkern.export.proof"

local LOCAL_ALIGNMENT = 128

---@alias moonkern.export.issue fun(launch: moonkern.node, name: string, parameters: moonkern.node[],
---  values: moonkern.node[]): moonkern.body

---@type table<string, moonkern.export.issue>
local ISSUE = {
  c = function(_, name, _, values) return F.action("void", name, table.unpack(values)) end,
  cuda = require("moonkern.export.cuda").issue,
  opencl = require("moonkern.export.opencl").issue,
}

--- What the launches that share a launcher have in common.
---@class moonkern.export.manner
---@field rank integer
---@field round boolean
---@field has_local_size boolean
---@field has_origin boolean
---@field has_rows boolean

--- A parameter of the kernel, as the launcher gets it.
---@class moonkern.export.argument
---@field name string
---@field layout moonkern.export.layout
---@field value moonkern.node a value, a view, or a number of elements of local memory
---@field extents moonkern.node[]
---@field is_array boolean
---@field is_written boolean
---@field offset? moonkern.node of local memory, in the launch's block

---@class moonkern.export.launcher
---@field unit moonkern.export.unit
---@field kernel moonkern.node
---@field manner moonkern.export.manner
---@field survey moonkern.export.survey
---@field arguments moonkern.export.argument[]
---@field launch moonkern.node
---@field global_size moonkern.node[]
---@field overlaps? moonkern.node nil if they cannot
---@field has_offsets? moonkern.node the same
local Launcher = {}
Launcher.__index = Launcher

---@param join fun(...): moonkern.node
---@param conditions moonkern.node[]
---@return moonkern.node?
local function joined(join, conditions) return conditions[2] and join(table.unpack(conditions)) or conditions[1] end

--- A slot's value, and a name for it.
---@param slot moonkern.export.slot
---@return moonkern.node, string
function Launcher:slot_value(slot)
  local kind, argument, is_opencl = slot.kind, self.arguments[slot.argument], self.unit.dialect == "opencl"
  if kind == "value" or kind == "local_memory" then return argument.value, argument.name end
  if kind == "extent" then
    local extent = argument.extents[slot.dimension + 1] or argument.value
    return extent, A.name(extent) --[[@as string]]
  end
  local value
  if kind == "buffer" then
    value =
      F.query(is_opencl and "cl_mem" or "mk_address", is_opencl and "mk_memory_of" or "mk_address_of", argument.value)
  elseif kind == "offset" then
    value = F.query("int64", "mk_element_offset", argument.value)
  elseif kind == "stride" or kind == "reach" then
    value = F.product(argument.extents, kind == "stride" and slot.dimension + 2 or 1)
  elseif kind == "local_offset" then
    value = assert(argument.offset)
  elseif kind == "fault_record" then
    local record = F.member("cl_mem", F.name("mk_handle", "mk_held"), kind)
    return is_opencl and record or F.cast("mk_address", "void *", record), kind
  elseif kind == "ticket" then
    return F.member("int32", self.launch, kind), kind
  else
    return F.member("private int64*", self.launch, kind)[slot.dimension], kind .. slot.dimension
  end
  return value, ("%s_%s"):format(argument.name, kind)
end

--- The statements that run the launch in one form.
---@param form moonkern.export.form
---@return moonkern.body
function Launcher:run(form)
  local launch = A.address(self.launch)
  local manner = form.runs_whole_groups and "MK_RUNS_WHOLE_GROUPS"
    or form.takes_passes and "MK_TAKES_PASSES"
    or "MK_PLAIN"
  local limits = { form.largest_group, form.local_memory, form.reserved_local_memory }
  local statements = { F.try("mk_select", launch, form.code, F.name("int", manner), table.unpack(limits)) }
  for _, argument in ipairs(self.arguments) do
    if argument.layout.is_local then
      argument.offset = A.symbol(argument.name .. "_offset", "int32")
      local size, alignment = argument.layout.size, self.unit.dialect == "opencl" and 1 or LOCAL_ALIGNMENT
      local place = F.try("mk_place_local", launch, argument.value, size, alignment, A.address(argument.offset))
      F.extend(statements, { A.declare(argument.offset), place })
    end
  end
  if #form.faults > 0 then
    form.fault_list = form.fault_list or F.list(self.unit:name(form.name:sub(4) .. "_faults"), form.faults)
    statements[#statements + 1] = F.try("mk_watch", launch, form.fault_list)
  end
  local parameters, values = A.children(form.func), {}
  parameters[#parameters] = nil
  for i, slot in ipairs(form.slots) do
    values[i] = self:slot_value(slot)
    if core.layout(parameters[i]).rank == 0 then values[i] = A.cast(values[i], A.type(parameters[i])) end
  end
  local issue = ISSUE[self.unit.dialect](self.launch, form.name, parameters, values)
  return { statements, A.while_loop(F.action("bool", "mk_next_piece", launch), issue) }
end

--- Whether a launch may take a form that was made for this variant; nil if any may.
---@param form moonkern.export.form
---@param variant moonkern.export.variant
---@return moonkern.node?
function Launcher:condition(form, variant)
  local conditions = {}
  local function demand(is_relied_on, condition)
    if is_relied_on then conditions[#conditions + 1] = condition end
  end
  demand(not variant.is_shifted, A.lnot(F.member("bool", self.launch, "is_shifted")))
  demand(not variant.has_offsets, self.has_offsets and A.lnot(self.has_offsets))
  demand(variant.is_disjoint, self.overlaps and A.lnot(self.overlaps))
  demand(variant.has_whole_warps, F.member("bool", self.launch, "has_whole_warps"))
  local holds, arguments = proof(form, function(slot) return self:slot_value(slot) end)
  if holds and arguments then
    local name = self.unit:add_function(A.name(self.kernel) .. "_is_proved", holds)
    conditions[#conditions + 1] = F.query("bool", name, table.unpack(arguments))
  end
  return joined(A.land, conditions)
end

--- Tries the kernel's forms for one kind of device, the fastest first. The second is for the likeliest reason that the
--- first does not serve: claims that fail at ordinary sizes, or else an array that is passed twice.
---@param target moonkern.export.target
---@return moonkern.node
function Launcher:choice(target)
  local unit, manner, branches = self.unit, self.manner, {}
  local function lower(relies_on, is_disjoint)
    local is_general = relies_on == "none"
    local variant = {
      relies_on = relies_on,
      rank = manner.rank,
      is_shifted = is_general or manner.has_origin,
      has_offsets = self.has_offsets ~= nil and (is_general or manner.has_rows),
      is_disjoint = is_disjoint or not self.overlaps,
      has_whole_warps = not is_general and self.survey.uses_sub_groups and target.has_warps or false,
    }
    return unit:lower(self.kernel, target, variant), variant
  end
  local function add(label, form, variant)
    local run = self:run(unit:add_form(form, A.name(self.kernel) .. label))
    local condition = variant and self:condition(form, variant)
    F.extend(branches, condition and { condition, run } or { run })
    return not condition
  end
  local fastest, variant = lower("all", true)
  if add("", fastest, variant) then return A.block(branches[1]) end
  local typical, is_complete = lower("typical", true), false
  if #typical.claims < #fastest.claims then
    is_complete = add("_guarded", typical, variant)
  elseif self.overlaps then
    is_complete = add("_in_place", lower("all", false))
  end
  if not is_complete then add("_general", (lower("none", false))) end
  return A.when(table.unpack(branches))
end

--- The choice for the device at hand.
---@return moonkern.node
function Launcher:choices()
  local targets, device = self.unit:targets(self.kernel), F.name("mk_handle", "mk_device")
  local branches, plain_gpu = {}, nil
  for _, target in ipairs(targets) do
    local choice = self:choice(target)
    if #targets == 1 then return choice end
    if target.is_cpu then
      F.extend(branches, { F.member("bool", device, "is_cpu"), choice })
    elseif not plain_gpu then
      plain_gpu = choice
    elseif not A.equal(choice, plain_gpu) then
      F.extend(branches, { F.member("bool", device, "has_warps"), choice })
    end
  end
  return #branches > 0 and A.when(table.unpack(F.extend(branches, { plain_gpu }))) or plain_gpu --[[@as moonkern.node]]
end

--- Moves the arrays to the device. Those that it may overwrite come last.
---@param parameters moonkern.node[]
---@return moonkern.body
function Launcher:transfers(parameters)
  local covered, first, last = self.manner.has_origin and {} or coverage(self.survey.body), {}, {}
  for i, argument in ipairs(self.arguments) do
    local access = F.name("int32", argument.is_written and "MK_WRITES" or "MK_READS")
    local dimensions, matches = not self.survey[i].is_read and covered[parameters[i]], {}
    for k, dimension in ipairs(dimensions or {}) do
      matches[k] = A.eq(argument.extents[k], self.global_size[dimension + 1] or 1)
    end
    local is_covered = joined(A.land, matches)
    if is_covered then access = A.select(is_covered, F.name("int32", "MK_OVERWRITES"), access) end
    if argument.is_array then table.insert(is_covered and last or first, F.try("mk_send", argument.value, access)) end
  end
  return { first, last }
end

--- Declares what the choice of a form asks about the arrays.
---@return moonkern.body
function Launcher:examine_arrays()
  local statements, overlaps, offsets = {}, {}, {}
  for i, argument in ipairs(self.arguments) do
    for _, other in ipairs(argument.is_array and { table.unpack(self.arguments, 1, i - 1) } or {}) do
      if other.is_array and (other.is_written or argument.is_written) then
        overlaps[#overlaps + 1] = F.query("bool", "mk_overlap", other.value, argument.value)
      end
    end
    if argument.is_array and self.unit.dialect == "opencl" then
      offsets[#offsets + 1] = A.ne(F.query("int64", "mk_element_offset", argument.value), 0)
    end
  end
  local function declare(name, conditions, is_asked)
    local variable = #conditions > 0 and A.symbol(name, "bool") or nil
    for i, condition in ipairs(is_asked and conditions or {}) do
      statements[#statements + 1] = i == 1 and A.declare(variable, condition)
        or A.assign(variable, A.lor(variable, condition))
    end
    return variable
  end
  self.overlaps = declare("overlaps", overlaps, true)
  self.has_offsets = declare("has_offsets", offsets, not self.manner.has_rows)
  return statements
end

--- Adds the launcher and returns its name. It takes the global sizes, the local sizes and offsets if there are any, and
--- the kernel's arguments, each array as a view followed by the extents that the kernel sees.
---@param unit moonkern.export.unit
---@param kernel moonkern.node
---@param survey moonkern.export.survey
---@param manner moonkern.export.manner
---@return string
return function(unit, kernel, survey, manner)
  local launch, rank, own = A.symbol("launch", "mk_launch"), manner.rank, A.children(kernel)
  local self =
    setmetatable({ unit = unit, kernel = kernel, survey = survey, manner = manner, launch = launch }, Launcher)
  local local_size, origin =
    F.sizes("local_size", manner.has_local_size and rank or 0), F.sizes("offset", manner.has_origin and rank or 0)
  self.global_size, self.arguments = F.sizes("global_size", rank), {}
  local parameters, space = F.extend(F.extend(F.extend({}, self.global_size), local_size), origin), {}
  for i = 1, #own - 1 do
    local name, layout =
      A.name(own[i]), --[[@as string]]
      core.layout(own[i])
    local is_array = layout.rank > 0 and not layout.is_local
    local value = A.symbol(name, is_array and "mk_view" or layout.is_local and "int64" or A.type(own[i]))
    local extents = F.sizes(name .. "_size", is_array and layout.rank or 0)
    self.arguments[i] = {
      name = name,
      layout = layout,
      value = value,
      extents = extents,
      is_array = is_array,
      is_written = survey[i].is_written,
    }
    F.extend(F.extend(parameters, { value }), extents)
  end
  for i = 1, rank do
    space[i] =
      F.try("mk_set_dimension", A.address(launch), i - 1, self.global_size[i], local_size[i] or 0, origin[i] or 0)
  end
  local is_done = F.member("bool", launch, "is_done")
  local body = {
    A.declare(
      launch,
      F.query("mk_launch", "mk_new_launch", rank, not survey.cooperates, manner.round, survey.item_cost)
    ),
    space,
    A.when(is_done, A.ret(0)),
    self:transfers(own),
    self:examine_arrays(),
    A.while_loop(A.lnot(is_done), { F.try("mk_settle", A.address(launch)), self:choices() }),
    A.ret(0),
  }
  unit.is_uncontracted = unit.is_uncontracted or survey.is_uncontracted
  return unit:add_function("launch_" .. A.name(kernel), A.func("launch", parameters, "int32", body))
end
