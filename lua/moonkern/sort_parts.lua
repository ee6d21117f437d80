--- What the sorting kernels share. They are trees, since they work on the bits of floats. Elements are moved as they
--- are, and compared by a key: unsigned words whose order is the wanted one, and which are equal for equal elements.
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"

local A, let = mk.ast, draft.let

local parts = {}

---@class moonkern.sort_key
---@field type string the elements'
---@field size integer of an element
---@field word "uint32"|"uint64"
---@field words integer
---@field passes integer how many bytes of it can differ
---@field is_exact boolean whether elements with equal keys cannot be told apart
---@field flips table<boolean, integer> the kernels' `flip`, by whether the order is descending
---@field of fun(body: table, value: moonkern.node, flip: moonkern.node): moonkern.node[] the weightiest word first
---@field last fun(flip: moonkern.node): moonkern.node an element that none comes after

---@param size integer
---@return integer
local function ones(size) return -1 >> 64 - 8 * size end

--- Negating the bits of a negative float reverses their order, and brings -0.0 onto 0.0.
local function float_key(body, value, flip, size)
  local word, sign = size == 8 and "uint64" or "uint32", 1 << 8 * size - 1
  local bits = let(body, "bits", A.cast(A.bitcast(value, "uint" .. 8 * size), word))
  local top = A.constant(sign, word)
  local ordered = A.select(A.ge(bits, top), -bits & A.constant(ones(size), word), bits | top) ~ A.cast(flip, word)
  return let(body, "key", A.select(A.isnan(value), A.constant(ones(size), word), ordered))
end

--- As in NumPy: by real and then imaginary part; then those with NaN in the imaginary part, in the real part, in both.
--- No number's key is as high as those that mark these three.
local function complex_key(body, value, flip, size)
  local re, im = float_key(body, value.re, flip, size), float_key(body, value.im, flip, size)
  local no_re, no_im = A.isnan(value.re), A.isnan(value.im)
  local major = let(body, "major", A.select(no_re, re, A.select(no_im, im - 1, re)))
  local minor = let(body, "minor", A.select(A.land(no_im, A.lnot(no_re)), re, im))
  if size == 8 then return { major, minor } end
  return { let(body, "key", A.cast(major, "uint64") << 32 | minor) }
end

---@param type string
---@return moonkern.sort_key
function parts.key(type)
  local layout = element.of(type)
  local size = layout.size
  local word = size >= 8 and "uint64" or "uint32"
  local key = { type = type, size = size, word = word, words = size == 16 and 2 or 1, passes = size, is_exact = false }
  if layout.kind == "float" then
    key.flips = { [false] = 0, [true] = ones(size) }
    function key.of(body, value, flip) return { float_key(body, value, flip, size) } end
    function key.last() return A.constant(0 / 0, type) end
  elseif layout.kind == "complex" then
    key.flips = { [false] = 0, [true] = ones(size // 2) }
    function key.of(body, value, flip) return complex_key(body, value, flip, size // 2) end
    function key.last() return A.compose(type, 0 / 0, 0 / 0) end
  else
    local sign = layout.signed and 1 << 8 * size - 1 or 0
    key.is_exact, key.flips = true, { [false] = sign, [true] = type == "bool" and 1 or sign ~ ones(size) }
    function key.of(body, value, flip)
      return { let(body, "key", A.cast(A.cast(value, "uint" .. 8 * size), word) ~ flip) }
    end
    function key.last(flip) return type == "bool" and A.eq(flip, 0) or A.cast(~flip, type) end
  end
  return key
end

--- Orders `uint64` by its highest bytes alone, so that the rest can carry something along. For GPUs, and rising only.
---@param bytes integer
---@return moonkern.sort_key
function parts.high_key(bytes)
  local key = parts.key("uint64")
  key.word, key.passes, key.is_exact = bytes > 4 and "uint64" or "uint32", bytes, false
  function key.of(body, value) return { let(body, "key", A.cast(value >> 64 - 8 * bytes, key.word)) } end
  function key.last() return A.constant(-1, key.type) end
  return key
end

--- Whether one key comes before another.
---@param a moonkern.node[]
---@param b moonkern.node[]
---@return moonkern.node
function parts.precedes(a, b)
  if #a == 1 then return A.lt(a[1], b[1]) end
  return A.lt(a[1], b[1]) | A.eq(a[1], b[1]) & A.lt(a[2], b[2])
end

--- One byte of a key, counted from its low end.
---@param words moonkern.node[]
---@param pass moonkern.operand
---@return moonkern.node
function parts.digit(words, pass)
  local word = #words == 1 and words[1] or A.select(A.lt(pass, 8), words[2], words[1])
  return A.cast(word >> (pass * 8 & (A.type(word) == "uint64" and 63 or 31)), "int32") & 255
end

--- The operand and the buffers that elements move between, and `result` if the sort gives indices.
---@param key moonkern.sort_key
---@param index_type? string
---@return string
function parts.buffer_parameters(key, index_type)
  local values = ("x: const T*, a: T*, b: T*"):gsub("T", key.type)
  return values .. (index_type and (", a_indices: T*, b_indices: T*, result: int64*"):gsub("T", index_type) or "")
end

---@class moonkern.sort_job
---@field key moonkern.sort_key
---@field info moonkern.device_info
---@field device moonkern.device
---@field rows integer
---@field length integer
---@field flip integer
---@field gives_indices boolean

---@alias moonkern.sorter fun(x: moonkern.array, out: moonkern.array) both are contiguous, and hold the job's rows

--- Gives a function for the arguments of `buffer_parameters`, with room for `count` elements in each spare buffer.
---@param job moonkern.sort_job
---@param count integer
---@param index_type? string
---@param passes? integer the most that there are; the last writes the result
---@return fun(x: moonkern.array, out: moonkern.array, keep?: moonkern.temporaries): ...
function parts.buffers(job, count, index_type, passes)
  local function maker(type, least_passes)
    local none = (count == 0 or (passes or least_passes) < least_passes) and mk.empty(0, type, job.device)
    return function(keep) return none or keep(mk.empty(count, type, job.device)) end
  end
  local b = maker(job.key.type, 2)
  if not index_type then
    return function(x, out, keep) return x, out, b(keep) end
  end
  local a, a_indices, b_indices = maker(job.key.type, 3), maker(index_type, 3), maker(index_type, 2)
  return function(x, out, keep) return x, a(keep), b(keep), a_indices(keep), b_indices(keep), out end
end

return parts
