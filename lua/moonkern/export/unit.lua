--- What one exported file is made of: kernels in their forms, host functions, and the names that they have.
local A = require("moonkern.core").ast
local F = require "moonkern.export.foreign"
local core = require "moonkern.core.export" ---@type moonkern.core.export
local library = require "moonkern.export.library"

local LARGEST_PRIVATE_MEMORY, LARGEST_STATIC_ON_CUDA = 256 * 1024, 48 * 1024
local LONGEST_LINE = 2000 -- C promises strings of 4095 characters

--- An OpenCL file learns its device when it runs, so it holds code for each kind.
---@type table<string, moonkern.export.target[]>
local TARGETS = {
  c = { { dialect = "c", is_cpu = true, label = "" } },
  cuda = { { dialect = "cuda", has_warps = true, label = "" } },
  opencl = {
    { dialect = "opencl", is_cpu = true, label = "_cpu" },
    { dialect = "opencl", label = "_gpu" },
    { dialect = "opencl", has_warps = true, label = "_nvidia" },
  },
}

---@class moonkern.export.unit
---@field dialect moonkern.dialect
---@field taken string[] every name at file scope
---@field is_taken table<string, boolean>
---@field kernels moonkern.export.item[] those that are compiled with the file
---@field functions moonkern.export.item[] callees first
---@field forms table<string, moonkern.export.form> by their text
---@field kinds table<moonkern.node, "cpu"|"gpu"> the kernels that only one kind of device runs
---@field is_uncontracted boolean?
local Unit = {}
Unit.__index = Unit

---@param dialect moonkern.dialect
---@param public_names string[]
---@return moonkern.export.unit
function Unit.new(dialect, public_names)
  local unit = { dialect = dialect, is_taken = {}, kernels = {}, functions = {}, forms = {}, kinds = {} }
  unit.taken = F.extend(F.extend({ "mk_kernels" }, library.names(dialect)), public_names)
  for _, name in ipairs(unit.taken) do
    unit.is_taken[name] = true
  end
  return setmetatable(unit, Unit)
end

--- A free name at file scope.
---@param wish string
---@return string
function Unit:name(wish)
  local stem = ("mk_" .. wish:sub(1, 100)):gsub("[^A-Za-z0-9]+", "_")
  local name, number = stem, 1
  while self.is_taken[name] do
    number = number + 1
    name = stem .. number
  end
  self.is_taken[name], self.taken[#self.taken + 1] = true, name
  return name
end

--- Adds a host function, unless one just like it is there, and returns its name.
---@param wish string
---@param func moonkern.node
---@param needs_lowering? boolean
---@return string
function Unit:add_function(wish, func, needs_lowering)
  for _, item in ipairs(self.functions) do
    if A.equal(item.func, func) then return item.name end
  end
  local item = { func = func, name = self:name(wish), prefix = "static ", needs_lowering = needs_lowering }
  self.functions[#self.functions + 1] = item
  return item.name
end

--- The kinds of device that may run the kernel.
---@param kernel moonkern.node
---@return moonkern.export.target[]
function Unit:targets(kernel)
  local all, kind = TARGETS[self.dialect], self.kinds[kernel]
  return kind == "cpu" and { all[1] } or kind == "gpu" and { all[2], all[3] } or all
end

---@param form moonkern.export.form
---@param name string
---@return moonkern.export.item
function Unit:item(form, name)
  local prefixes = { c = "static ", cuda = "static __global__ ", opencl = "__kernel " }
  return { func = form.func, slots = form.slots, name = name, prefix = prefixes[self.dialect] }
end

--- Lowers a kernel. The form's `text` tells it from any that differs.
---@param kernel moonkern.node
---@param target moonkern.export.target
---@param variant moonkern.export.variant
---@return moonkern.export.form
function Unit:lower(kernel, target, variant)
  local form = core.lower(kernel, target, variant)
  if form.private_memory > LARGEST_PRIVATE_MEMORY then
    local message = "kernel '%s': each work-item needs %d bytes of private memory, and the limit is %d"
    F.refuse(message, A.name(kernel), form.private_memory, LARGEST_PRIVATE_MEMORY)
  end
  form.faults = {}
  for i, site in ipairs(form.sites) do
    local what = site.is_subscript and F.out_of_range(site.subject, site.origin) or site.subject
    form.faults[i] = F.message(("kernel '%s': %s"):format(A.name(kernel), what), site.line, site.file)
  end
  form.target, form.text = target, core.print({ self:item(form, "mk_form") }, target, {}) .. table.concat(form.faults)
  for _, slot in ipairs(form.slots) do
    form.text = ("%s %s %d %d"):format(form.text, slot.kind, slot.argument, slot.dimension)
  end
  return form
end

--- Puts a form in the file, unless it is there, and returns the one that is, with its `name` and `code`.
---@param form moonkern.export.form
---@param wish string
---@return moonkern.export.form
function Unit:add_form(form, wish)
  if self.forms[form.text] then return self.forms[form.text] end
  local name = self:name(wish .. form.target.label)
  local item = self:item(form, name)
  if self.dialect == "opencl" then
    local lines = { name }
    for line in core.print({ item }, form.target, {}):gmatch("[^\n]*\n") do
      for first = 1, #line, LONGEST_LINE do
        lines[#lines + 1] = line:sub(first, first + LONGEST_LINE - 1)
      end
    end
    form.code = F.list(name, lines)
  else
    local qualified = F.name("mk_address", "mk_kernels::" .. name)
    form.code = self.dialect == "c" and F.string(name) or F.cast("mk_address", "const void *", qualified)
    self.kernels[#self.kernels + 1] = item
  end
  form.name, self.forms[form.text] = name, form
  return form
end

--- The code of a kernel as its listing has it, for a program that sets the arguments by itself.
---@param kernel moonkern.node
---@return moonkern.node
function Unit:listing(kernel)
  local name, parameters =
    A.name(kernel), --[[@as string]]
    A.children(kernel)
  local form = self:lower(
    kernel,
    { dialect = self.dialect, has_warps = self.dialect == "cuda", label = "" },
    { relies_on = "user" }
  )
  for i, slot in ipairs(form.slots) do
    if slot.argument ~= i or i == #parameters or slot.kind == "local_offset" then
      F.refuse("kernel '%s' needs its arrays' extents or local memory from the launch: use A.launch", name)
    end
  end
  if self.dialect == "cuda" and form.local_memory > LARGEST_STATIC_ON_CUDA then
    F.refuse("kernel '%s' needs more than 48 KB of local memory: use A.launch", name)
  end
  return self:add_form(form, name).code
end

return Unit
