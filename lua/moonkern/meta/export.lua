---@meta
--- mk.export, the drivers' calls as nodes, and `moonkern.core.export`.

---@class moonkern
local mk = {}

---@class moonkern.export_options
---@field dialect moonkern.dialect
---@field name? string of the files and the C function; by default the kernel's
---@field directory? string that exists; by default the current one
---@field local_size? integer|integer[] of a kernel's launch; by default chosen for the device
---@field round? boolean as in a launch's space

--- Writes `name.h` and `name.c` (`.cu` for CUDA), which need neither Lua nor moonkern.
---@param subject any a kernel, a parallel function or a host function
---@param options moonkern.export_options
---@param ... any arguments like those that it will get
---@return string header, string source their paths
function mk.export(subject, options, ...) end

---@class moonkern.call_options
---@field wait? moonkern.node[] the events that must come first
---@field event? moonkern.node a variable, which gets this command's event

---@class moonkern.transfer_options: moonkern.call_options
---@field offset? moonkern.operand in the buffer, in bytes
---@field host_offset? moonkern.operand in the array, in bytes
---@field size? moonkern.operand in bytes; by default the rest of the array
---@field blocking? boolean true by default

---@class moonkern.copy_options: moonkern.call_options
---@field to_offset? moonkern.operand
---@field from_offset? moonkern.operand

---@class moonkern.ndrange_options: moonkern.call_options
---@field global_size moonkern.node_sizes
---@field local_size? moonkern.node_sizes
---@field offset? moonkern.node_sizes

---@class moonkern.grid_options: moonkern.call_options
---@field grid moonkern.node_sizes
---@field block moonkern.node_sizes

--- What both drivers have. Each builder gives a statement for an exported host function.
---@class moonkern.driver_calls
---@field allocate fun(buffer: moonkern.node, bytes: moonkern.operand): moonkern.node
---@field write fun(buffer: moonkern.node, array: moonkern.node, options?: moonkern.transfer_options): moonkern.node
---@field read fun(buffer: moonkern.node, array: moonkern.node, options?: moonkern.transfer_options): moonkern.node
---@field copy fun(to: moonkern.node, from: moonkern.node,
---  bytes: moonkern.operand, options?: moonkern.copy_options): moonkern.node
---@field wait fun(events: moonkern.node[]): moonkern.node
---@field finish fun(): moonkern.node
---@field release fun(buffer_or_event: moonkern.node): moonkern.node

---@class moonkern.opencl_calls: moonkern.driver_calls
---@field set_argument fun(kernel: moonkern.ast_kernel, index: integer, value: moonkern.operand): moonkern.node
---@field ndrange fun(kernel: moonkern.ast_kernel, options: moonkern.ndrange_options): moonkern.node

---@class moonkern.cuda_calls: moonkern.driver_calls
---@field launch fun(kernel: moonkern.ast_kernel, options: moonkern.grid_options, ...: moonkern.operand): moonkern.node

---@class moonkern.export.target
---@field dialect moonkern.dialect
---@field is_cpu? boolean
---@field has_warps? boolean NVIDIA's
---@field label? string ends the names of its kernels

--- As mk_variant in csrc/pass/lower.h.
---@class moonkern.export.variant
---@field relies_on "all"|"typical"|"none"|"user" see csrc/export/form.h
---@field rank? integer
---@field is_shifted? boolean
---@field has_offsets? boolean
---@field is_disjoint? boolean
---@field has_whole_warps? boolean

--- As mk_slot in csrc/pass/target.h, with arguments counted from 1.
---@class moonkern.export.slot
---@field kind string
---@field argument integer
---@field dimension integer
---@field is_restricted? boolean

--- It lists its operands; a constant lists the high and the low word of each bound.
---@class moonkern.export.step
---@field op string "constant", "input", or the end of a function's name in csrc/pass/interval.h
---@field slot moonkern.export.slot of an input
---@field [integer] integer

--- As mk_lowered in csrc/pass/lower.h.
---@class moonkern.export.form
---@field func moonkern.node
---@field slots moonkern.export.slot[]
---@field sites { is_subscript: boolean, subject: string, file: string?, line: integer, origin: integer }[]
---@field steps table<integer, moonkern.export.step>
---@field claims integer[] the steps that it relies on
---@field local_memory integer
---@field reserved_local_memory integer
---@field private_memory integer
---@field largest_group integer
---@field runs_whole_groups boolean
---@field takes_passes boolean
---@field target moonkern.export.target this and the rest come from moonkern.export.unit
---@field text string
---@field faults string[]
---@field fault_list? moonkern.node
---@field name string
---@field code moonkern.node

--- A function to print.
---@class moonkern.export.item
---@field func moonkern.node
---@field name string
---@field prefix string
---@field slots? moonkern.export.slot[] of a kernel's form
---@field needs_lowering? boolean

--- Of a node's type, or of the elements behind it.
---@class moonkern.export.layout
---@field element moonkern.type
---@field size integer
---@field alignment integer
---@field rank integer 0 for a value, 1 for a pointer
---@field is_scalar boolean
---@field is_pointer boolean
---@field is_local boolean

--- Of a kernel. It lists what happens behind each parameter.
---@class moonkern.export.survey
---@field body moonkern.node normalised
---@field item_cost integer
---@field cooperates boolean
---@field uses_sub_groups boolean
---@field is_uncontracted boolean
---@field [integer] { is_read: boolean, is_written: boolean }

---@class moonkern.core.export
---@field define_type fun(name: string) makes a C library's type known by its name
---@field foreign fun(form: string, type: moonkern.type, text: string, operands?: moonkern.operand[]): moonkern.node
---@field attribute fun(node: moonkern.node): integer its `integer`: see csrc/ast/ops.h
---@field with_attribute fun(node: moonkern.node, attribute: integer): moonkern.node
---@field layout fun(node: moonkern.node): moonkern.export.layout
---@field normalize fun(func: moonkern.node): moonkern.node its body, with every call inlined
---@field survey fun(kernel: moonkern.node): moonkern.export.survey
---@field library fun(dialect: moonkern.dialect): string[]
---@field is_taken fun(name: string): boolean by C, C++ or the C library
---@field write_pair fun(first_path: string, first: string, second_path: string, second: string)
---@field refuse fun(message: string) raises at the user's line
local core = {}

---@param kernel moonkern.node
---@param target moonkern.export.target
---@param variant moonkern.export.variant
---@return moonkern.export.form
function core.lower(kernel, target, variant) end

--- Prints functions that share their types and helpers.
---@param items moonkern.export.item[]
---@param target moonkern.export.target
---@param taken string[] the names that the rest of the file has
---@param only_declares? boolean
---@return string
function core.print(items, target, taken, only_declares) end
