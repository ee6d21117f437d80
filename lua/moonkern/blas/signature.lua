--- Reads the notation of the table of routines.
---
--- An argument is a name, its sizes if it is an array, "!" if it is written, and ":kind" unless it is a plain array or
--- a scalar of the arrays' type. A size "m|n" is m, or n if the routine's `switch` option is set.

---@class moonkern.routine_group
---@field title string
---@field module string holds the functions that take checked arguments, and always a table of options

---@class moonkern.routine_argument
---@field name string
---@field kind "array"|"scalar"|"real"|"rotation"|"factors"|"double"|"position" the last two only as results
---@field sizes string[] by dimension
---@field switched string[] the same, when the routine's `switch` is set
---@field is_written boolean

---@class moonkern.routine
---@field name string
---@field alias? string
---@field group moonkern.routine_group
---@field runs string its function in the group's module
---@field summary string
---@field arguments moonkern.routine_argument[]
---@field returns moonkern.routine_argument[] Lua values; without any, the arrays that it writes are returned
---@field options string[]
---@field switch "right"|"transpose" the first of these that is among its options
---@field is_batched? boolean an array may be a list of its items, and one that is only read may have a single item
---@field matrix string the argument that has the structure
---@field precisions string letters of `signature.TYPES`
---@field storage? "full"|"band"|"packed" of the matrix that has a structure
---@field structure? "general"|"symmetric"|"hermitian"|"triangular"
---@field separates boolean whether its function needs a result that overlaps nothing else
---@field netlib? string[] CBLAS's parameters, less each array's increment or leading dimension
---@field symbols table<string, moonkern.cblas_symbol> CBLAS's functions as a list, and each precision's first by letter

---@class moonkern.cblas_symbol
---@field name string less "cblas_"
---@field letter string
---@field has_real_scalars boolean though its arrays are complex

local signature = {}

signature.TYPES = { h = "float16", s = "float32", d = "float64", c = "complex64", z = "complex128" }

---@param text string?
---@return string[]
function signature.words(text)
  local words = {}
  for word in (text or ""):gmatch("%S+") do
    words[#words + 1] = word
  end
  return words
end

local RESULT_KINDS = { real = true, double = true, position = true }

---@param text string?
---@return moonkern.routine_argument[]
local function read_list(text)
  local list = {}
  for k, word in ipairs(signature.words(text)) do
    local name, sizes, switched = word:match("^[%w_]+"), {}, {}
    for size in word:gmatch("%[(.-)%]") do
      sizes[#sizes + 1], switched[#switched + 1] = size:match("^%w+"), size:match("%w+$")
    end
    local kind = word:match(":(%w+)") or sizes[1] and "array" or RESULT_KINDS[name] and name or "scalar"
    list[k] = { name = name, kind = kind, sizes = sizes, switched = switched, is_written = word:find("!") ~= nil }
  end
  return list
end

--- `symbols` lists CBLAS's names for s, d, c and z, once or twice. "?" stands for the routine's own, and "-" for none.
---@param name string
---@param arguments string
---@param traits table
---@return moonkern.routine
function signature.read(name, arguments, traits)
  local routine = {
    name = name,
    alias = traits.alias,
    runs = traits.runs or name,
    arguments = read_list(arguments),
    returns = read_list(traits.returns),
    options = signature.words(traits.options),
    switch = (traits.options or ""):match("right") or "transpose",
    is_batched = traits.is_batched,
    matrix = traits.matrix or "a",
    precisions = traits.precisions or "hsdcz",
    storage = traits.storage,
    structure = traits.structure,
    separates = traits.separates or traits.structure ~= nil,
    netlib = traits.netlib and signature.words(traits.netlib),
    symbols = {},
  }
  for k, symbol in ipairs(signature.words(traits.netlib and (traits.symbols or "s? d? c? z?"))) do
    local letter, own = ("sdczsdcz"):sub(k, k), symbol:gsub("?", name):match("[^:]+")
    if symbol ~= "-" and routine.precisions:find(letter) then
      local entry = { name = own, letter = letter, has_real_scalars = symbol:find(":real") ~= nil }
      table.insert(routine.symbols, entry)
      routine.symbols[letter] = routine.symbols[letter] or entry
    end
  end
  return routine
end

return signature
