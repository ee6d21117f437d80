--- What the sorting kernels share. They are trees, since they work on the bits of floats. Elements are moved as they
--- are, and compared by a key: unsigned words whose order is the wanted one, and which are equal for equal elements.
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"

local A, let = mk.ast, draft.let

local parts = { DIGITS = 256 }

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

---@class moonkern.sort_route
---@field is_needed moonkern.node
---@field is_first moonkern.node
---@field is_last moonkern.node
---@field done moonkern.node how many passes have run
---@field from moonkern.node
---@field to moonkern.node
---@field from_indices moonkern.node
---@field to_indices moonkern.node

--- Where a pass of a radix sort reads and writes. A byte that is the same in all keys needs no pass, and only the
--- device knows which those are: `varying` has a bit for each of the others. The passes alternate so as to end in `a`.
---@param body table
---@param varying moonkern.node
---@param pass moonkern.node
---@param buffers table pointers: `x`, `a` and `b`, and perhaps `a_indices` and `b_indices`
---@return moonkern.sort_route
function parts.route(body, varying, pass, buffers)
  local needed = let(body, "needed", A.max(A.cast(varying, "uint32"), 1))
  local later = let(body, "later", needed >> (pass & 31))
  local done = let(body, "done", A.popcount(needed) - A.popcount(later))
  local ends_in_a = let(body, "ends_in_a", A.eq(A.popcount(later) & 1, 1))
  local route = { is_needed = A.eq(later & 1, 1), is_first = A.eq(done, 0), is_last = A.eq(later, 1), done = done }
  route.from = let(body, "from", A.select(route.is_first, buffers.x, A.select(ends_in_a, buffers.b, buffers.a)))
  route.to = let(body, "to", A.select(ends_in_a, buffers.a, buffers.b))
  if buffers.a_indices then
    route.from_indices = let(body, "from_indices", A.select(ends_in_a, buffers.b_indices, buffers.a_indices))
    route.to_indices = let(body, "to_indices", A.select(ends_in_a, buffers.a_indices, buffers.b_indices))
  end
  return route
end

--- The parameters that `route` chooses between, and `result` if the sort gives indices.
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
---@field x moonkern.array flat, with each row in one piece
---@field out moonkern.array
---@field rows integer
---@field length integer
---@field flip integer
---@field gives_indices boolean

--- The arguments for `buffer_parameters`, with room for `count` elements in those that a pass can use.
---@param job moonkern.sort_job
---@param count integer
---@param index_type? string
---@param keep moonkern.temporaries
---@return moonkern.array ...
function parts.buffers(job, count, index_type, keep)
  local function new(type, least_passes)
    return keep(mk.empty(job.key.passes >= least_passes and count or 1, type, job.x:device()))
  end
  if not index_type then return job.x, job.out, new(job.key.type, 2) end
  return job.x, new(job.key.type, 3), new(job.key.type, 2), new(index_type, 3), new(index_type, 2), job.out
end

return parts
