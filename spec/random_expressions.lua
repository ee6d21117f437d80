-- Writes random programs of array expressions. The oracle runs each piece as it is written, which gives its type and
-- shape and weeds out what the manual refuses or leaves open. Beside `mk`, a program has:
--   data(shape, type, style, seed)   a new array
--   check(x)                         compares an array, an expression or a Lua value
--   keep(x)                          returns `x`, and adds it to the list `held`
--   refused(fn)                      expects `fn` to raise
local oracle = require "spec.oracle.init"
local types = require "spec.oracle.types"

local generator = {}

-- A seeded generator (SplitMix64) with helpers, apart from support.random's so that sweeps need no busted.
local function dice(seed)
  local roll = {}
  function roll.bits()
    seed = seed + 0x9e3779b97f4a7c15
    local bits = (seed ~ seed >> 30) * 0xbf58476d1ce4e5b9
    bits = (bits ~ bits >> 27) * 0x94d049bb133111eb
    return bits ~ bits >> 31
  end
  function roll.unit() return (roll.bits() >> 11) * 0x1p-53 end
  function roll.chance(share) return roll.unit() < share end
  function roll.between(low, high) return low + (roll.bits() >> 1) % (high - low + 1) end
  function roll.pick(list) return list[roll.between(1, #list)] end
  function roll.shuffled(count)
    local order = {}
    for k = 1, count do
      table.insert(order, roll.between(1, k), k)
    end
    return order
  end
  return roll
end

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local function count_of(shape)
  local count = 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return count
end

-- Data

local EDGES =
  { 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -1.5, 0 / 0, 1 / 0, -1 / 0, 127.5, 256.0, -129.0, 2.0 ^ 31, 2.0 ^ 63, -1e10 }

-- "small" has ties and exact sums, "unit" suits products and inverse functions, and "wild" has every edge of the type.
local function element(roll, t, style)
  if t.kind == "bool" then return roll.chance(style == "unit" and 0.95 or 0.5) end
  if t.part then
    local parts = {}
    for k = 1, t.lanes or 2 do
      parts[k] = element(roll, t.part, style)
    end
    return parts
  end
  local is_odd = style == "wild" and roll.chance(0.5)
  if t.kind == "integer" then
    local edge = roll.pick { 0, 1 << t.bits - 1, roll.bits() } + roll.between(-1, 1)
    local reach = style == "plain" and 100 or 4
    local least = style == "unit" and 1 or t.is_signed and -reach or 0
    return types.wrap(t, is_odd and edge or roll.between(least, reach))
  end
  if is_odd then
    local extreme =
      roll.pick { t.largest, t.largest / 3, t.tiny, t.tiny * 1000, 2.0 ^ roll.between(-20, 20) * roll.unit() }
    return types.round(t, roll.chance(0.6) and roll.pick(EDGES) or extreme * roll.pick { 1, -1 })
  end
  if style == "small" then return roll.between(-8, 8) / 2 end
  return types.round(t, style == "unit" and 0.9 + roll.unit() / 5 or roll.unit() * 8 - 4)
end

-- What `data` holds, row by row.
function generator.elements(shape, name, style, seed)
  local roll, list = dice(seed), {}
  for k = 1, count_of(shape) do
    list[k] = element(roll, types[name], style)
  end
  return list
end

function generator.oracle_data(shape, name, ...)
  return oracle.from_list(generator.elements(shape, name, ...), shape, name)
end

-- Pieces. Each has its `text` and the oracle's `value`.

local roll, lines, scope, variables, palette, name_count, has_products

local function list_text(list) return #list == 0 and "{}" or "{ " .. table.concat(list, ", ") .. " }" end

-- Runs a template on the oracle, with a piece or plain text for each %s. Gives nil if that is refused or left open.
local function piece(template, ...)
  local texts, stand_ins, values = {}, {}, {}
  for k = 1, select("#", ...) do
    local part = select(k, ...)
    if not part then return nil end
    texts[k], stand_ins[k] = part, part
    if type(part) == "table" then
      texts[k], stand_ins[k], values[k] = part.text, ("parts[%d]"):format(k), part.value
    end
  end
  local code = template:format(table.unpack(stand_ins))
  local chunk = load("local parts = ... return " .. code, "=piece", "t", scope)
    or assert(load("local parts = ... " .. code, "=" .. code, "t", scope))
  local text, ok, value = template:format(table.unpack(texts)), pcall(chunk, values)
  if ok then return { text = text, value = value } end
  if type(value) ~= "table" then error(("%s, in %s"):format(value, text), 0) end
  if value.is_refusal and roll.chance(0.1) then
    lines[#lines + 1] = ("refused(function() %s%s end)"):format(load("return " .. code) and "return " or "", text)
  end
end

local function statement(template, ...)
  local done = piece(template, ...)
  lines[#lines + 1] = done and done.text
  return done
end

-- Tables and globals hide a name from anything that reads only a function's own locals.
local function named(prefix, source)
  if not source then return nil end
  name_count = name_count + 1
  local name = prefix .. name_count
  local place = roll.pick { "local ", "local ", "local ", "local ", "held.", "" }
  lines[#lines + 1] = ("%s%s = %s"):format(place, name, source.text)
  local variable = { text = place == "held." and place .. name or name, value = source.value }
  assert(load(variable.text .. " = ...", "=name", "t", scope))(source.value)
  variables[#variables + 1] = variable
  return variable
end

local function retry(make, ...)
  for _ = 1, 8 do
    local result = make(...)
    if result then return result end
  end
end

local STYLES = words "small small small plain plain plain unit wild wild"

local function new_array(shape, name)
  local template = ("data(%s, %%q, %%q, %d)"):format(list_text(shape), roll.between(1, 999))
  return named("a", piece(template:format(name or roll.pick(palette), roll.pick(STYLES))))
end

local function slice_text(size, wanted)
  if wanted == 0 then return size == 0 and "{}" or "{ 1, 0 }" end
  local step = roll.chance(0.6) and 1
    or roll.between(1, math.min((size - 1) // math.max(wanted - 1, 1) + (wanted == 1 and 1 or 0), 3))
  local first = roll.between(1, size - (wanted - 1) * step)
  local last = first + (wanted - 1) * step
  if roll.chance(0.2) then return list_text { last - size - 1, first, -step } end
  return wanted == size and "{}" or list_text { first, last, step > 1 and step or nil }
end

-- A view of that shape whose kth dimension is the source's order[k]. The rest of the order is dropped.
local function view_in_order(source, shape, order)
  local sizes, slices, is_whole = source.value.sizes, {}, true
  for k, d in ipairs(order) do
    if sizes[d] < (shape[k] or 1) then return nil end
    slices[d] = shape[k] and slice_text(sizes[d], shape[k]) or tostring(roll.between(1, sizes[d]))
    is_whole = is_whole and slices[d] == "{}"
  end
  local ranks, is_sorted = {}, true
  for k = 1, #shape do
    ranks[k] = 0
    for other = 1, #shape do
      ranks[k] = ranks[k] + (order[other] <= order[k] and 1 or 0)
    end
    is_sorted = is_sorted and ranks[k] == k
  end
  local result = is_whole and source or piece("%s[%s]", source, list_text(slices))
  return is_sorted and result or piece("%s:transpose(%s)", result, #ranks == 2 and "" or table.concat(ranks, ", "))
end

local function view_of(source, shape)
  local rank = #source.value.sizes
  if rank < #shape then return nil end
  local order = roll.shuffled(rank)
  if roll.chance(0.6) then table.sort(order) end
  return view_in_order(source, shape, order)
end

local function new_view(shape, name)
  if roll.chance(0.45) then return new_array(shape, name) end
  local order, sizes = roll.shuffled(#shape + (roll.chance(0.15) and 1 or 0)), {}
  if roll.chance(0.5) then table.sort(order) end
  for k, d in ipairs(order) do
    local size = shape[k] or 2
    sizes[d] = size * (count_of(shape) < 5000 and roll.chance(0.2) and 2 or 1) + roll.pick { 0, 0, 1, 2, 3 }
  end
  return view_in_order(new_array(sizes, name), shape, order)
end

-- A shape that broadcasts to this one.
local function narrowed(shape)
  local result = {}
  for d = roll.between(1, #shape), #shape do
    result[#result + 1] = roll.chance(0.4) and 1 or shape[d]
  end
  return result
end

local function existing_view(shape) return #variables > 0 and view_of(roll.pick(variables), shape) or nil end

local NUMBERS =
  words "0 1 2 2 3 5 7 (-1) (-3) 100 255 1000 (-129) (1<<40) 0.5 0.5 2.0 0.1 (-1.5) 1e-3 3e9 (-0.0) (1/0) (0/0)"
table.move({ "true", "false", "mk.complex(0.5, -2)" }, 1, 3, #NUMBERS + 1, NUMBERS)

local function number() return piece(roll.pick(NUMBERS)) end

local function generated(shape)
  local size, name = shape[#shape], roll.chance(0.6) and (", %q"):format(roll.pick(palette)) or ""
  local first, step = roll.pick { 1, 0, -3, 0.5 }, roll.pick { 1, 2, -1, 0.25 }
  if roll.chance(0.15) then
    return piece('mk.rand(%s, %s, "%s")', list_text(shape), roll.between(1, 99), roll.pick { "float32", "float64" })
  end
  local choice = roll.between(1, #shape > 1 and 5 or 3)
  if choice == 1 then return piece("mk.range(%s%s)", size, name) end
  if choice == 2 then return piece("mk.range(%s, %s, %s%s)", first, first + step * (size - 1), step, name) end
  if choice == 3 then
    return size > 1 and piece("mk.linspace(%s, %s, %s%s)", first, roll.pick { 1, 0.3, -7 }, size, name)
  end
  if choice == 4 then return piece("mk.eye(%s, %s%s)", shape[#shape - 1], size, name) end
  return piece("mk.outer(%s, %s)", new_view { shape[#shape - 1] }, new_view { size })
end

local function leaf(shape)
  local old = roll.chance(0.75) and (existing_view(shape) or existing_view(shape))
  return old or roll.chance(0.08) and generated(shape) or new_view(shape)
end

local ARITHMETIC = words "+ + + - - - * * * / /"
local OPERATORS = words "// % ^ & | ~ << >>"
local BINARY = words "minimum maximum lt le gt ge eq ne minimum maximum atan2 hypot fmod copysign complex"
local UNARY = words "abs abs sign floor ceil trunc round rint isnan isinf isfinite popcount clz real imag conj arg"
local MATH =
  words [[sqrt exp log sin cos tan sinh cosh tanh sqrt exp tanh rsqrt cbrt exp2 expm1 log2 log10 log1p asin acos
  atan asinh acosh atanh erf erfc tgamma lgamma]]
local REDUCTIONS = words "sum sum sum sum prod mean mean min max max argmin argmax norm any all"

local MAPS = {
  "function(p, q) if p > q then return p - q end return q * 3 end",
  "function(p, q) return p <= q end",
  "function(p, q) for _ = 1, 3 do p, q = q, -p end return p + q end",
  "function(p, q) return p > q and q or p * gain end",
}

-- None of these commutes but the first. The last composes maps x -> ax + b, packed in 32 bits each.
local INTEGER_FOLDS = {
  "function(p, q) return p + q end",
  "function(p, q) return q ~= 0 and q or p end",
  "function(p, q) return (p >> 32) * (q >> 32) << 32 | (p * (q >> 32) + q) & 0xffffffff end",
}
local FLOAT_FOLDS = { "function(p, q) return q > 1 and q or p > 1 and p or q end" }

local expression

local function operand(shape, depth)
  if roll.chance(0.25) then return number() end
  return expression(roll.chance(0.3) and narrowed(shape) or shape, depth - roll.between(0, 1))
end

local function call(name, first, ...)
  local rest = (", %s"):rep(select("#", ...))
  local is_method = first
    and getmetatable(first.value)
    and #first.value.sizes > 0
    and name ~= "complex"
    and roll.chance(0.4)
  return piece(
    is_method and "%s:" .. name .. "(" .. rest:sub(3) .. ")" or "mk." .. name .. "(%s" .. rest .. ")",
    first,
    ...
  )
end

local function in_any_order(a, b)
  if roll.chance(0.35) then return b, a end
  return a, b
end

local function infix(symbol, a, b) return piece("(%s " .. symbol:gsub("%%", "%%%%") .. " %s)", a, b) end

-- `dimensions` is the text of the arguments that give them, if any.
local function reduction(x, dimensions)
  if not x then return nil end
  if roll.chance(0.9) then return piece("%s:%s(%s)", x, roll.pick(REDUCTIONS), dimensions or "") end
  local fold = roll.pick(x.value.type.kind == "integer" and INTEGER_FOLDS or FLOAT_FOLDS)
  local initial = roll.pick { "0", "5", x.value.type.kind == "integer" and "(3<<32)" or "1" }
  return piece("mk.reduce(%s, %s, %s%s)", fold, initial, x, dimensions and ", " .. dimensions or "")
end

local function dimensions_text(list) return #list == 1 and roll.chance(0.8) and tostring(list[1]) or list_text(list) end

local function reduced_size(shape)
  local most = 6000 // math.max(count_of(shape), 1)
  return math.min(roll.pick { 0, 1, 2, 2, 3, 3, 5, 7, 8, 33, 100, 1025 }, math.max(most, 2))
end

-- A reduction that gives this shape, from sizes of 1 or from dimensions that it drops.
local function reduced_to(shape, depth)
  local wider, dimensions = { table.unpack(shape) }, {}
  for d, size in ipairs(shape) do
    if size == 1 and roll.chance(0.8) then
      wider[d], dimensions[#dimensions + 1] = reduced_size(wider), d
    end
  end
  if #dimensions > 0 then return reduction(expression(wider, depth), dimensions_text(dimensions)) end
  if #shape >= 4 or count_of(shape) > 6000 then return nil end
  local d = roll.between(1, #shape + 1)
  table.insert(wider, d, reduced_size(shape))
  return reduction(expression(wider, depth), d .. ", { keep = false }")
end

local function some_dimensions(rank)
  if roll.chance(0.5) then return { rank } end
  return { table.unpack(roll.shuffled(rank), 1, roll.between(1, rank)) }
end

-- Ways for a value to reach its use that a reader of the calling line could take for a temporary's.
local DETOURS = {
  "keep(%s)",
  "keep(%s)",
  "keep(%s)",
  "(gain > 0 and %s or nil)",
  "({ %s })[1]",
  "(function(...) return ... end)(%s)",
  "coroutine.wrap(function(t) coroutine.yield(t + t) end)(%s)",
  "(function(t) local copy <close> = t:copy() return copy + t end)(%s)",
}

-- Each makes an expression of the shape from `x`, which has it.
local STEPS = {
  { 9, function(x, shape, depth) return infix(roll.pick(ARITHMETIC), in_any_order(x, operand(shape, depth))) end },
  { 3, function(x, shape, depth) return infix(roll.pick(OPERATORS), in_any_order(x, operand(shape, depth))) end },
  { 3, function(x, shape, depth) return call(roll.pick(BINARY), in_any_order(x, operand(shape, depth))) end },
  { 2, function(x) return call(roll.pick(UNARY), x) end },
  { 3, function(x) return call(roll.pick(MATH), x) end },
  { 1, function(x) return piece(roll.pick { "(-%s)", "(~%s)" }, x) end },
  {
    2,
    function(x)
      return piece('%s:astype("%s")', x, roll.chance(0.5) and roll.pick(palette) or roll.pick(types.SCALARS).name)
    end,
  },
  { 1, function(x, shape) return call(roll.pick { "clamp", "fma" }, x, operand(shape, 0), operand(shape, 0)) end },
  {
    2,
    function(x, shape, depth)
      local mask = x.value.type.kind == "bool" and x or call(roll.pick { "lt", "ge", "ne" }, x, operand(shape, 0))
      return mask and piece("mk.where(%s, %s, %s)", mask, operand(shape, depth), operand(shape, 0))
    end,
  },
  {
    1,
    function(x, shape)
      return piece("mk.map(%s, %s, %s)", roll.pick(MAPS), x, new_view(narrowed(shape), x.value.type.name))
    end,
  },
  { -- a link of a row chain
    3,
    function(x, shape)
      x = roll.chance(0.7) and named("e", x) or x
      local dimensions = roll.chance(0.9) and dimensions_text(some_dimensions(#shape)) or nil
      return infix(roll.pick(ARITHMETIC), in_any_order(x, reduction(x, dimensions)))
    end,
  },
  { 1, function(x) return named("e", x) end },
  { 2, function(x) return piece(roll.pick(DETOURS), x) end },
  { -- a write while `x` is only in a register
    2,
    function(x, shape)
      local place = retry(existing_view, shape)
      local written = place and piece("%s:assign(%s)", place, roll.chance(0.5) and "1" or infix("+", place, place))
      return infix(roll.pick(ARITHMETIC), x, written)
    end,
  },
  { 1, function(x, shape) return view_of(x, shape) end },
}

local function weighted(choices)
  local total = 0
  for _, choice in ipairs(choices) do
    total = total + choice[1]
  end
  local left = roll.between(1, total)
  for _, choice in ipairs(choices) do
    left = left - choice[1]
    if left <= 0 then return choice[2] end
  end
end

local function step(x, shape, depth)
  return retry(function() return weighted(STEPS)(x, shape, depth) end) or x
end

-- Of matrices, of batches that broadcast, or of either and a vector.
local function product(shape, depth)
  local most = 20000
  for _, size in ipairs(shape) do
    most = most // math.max(size, 1) -- an empty product has a factor that is not
  end
  local inner = math.min(roll.pick { 0, 1, 3, 4, 8, 33, 300, 2100, shape[#shape], shape[#shape] }, math.max(most, 2))
  local left, right = { table.unpack(shape) }, { table.unpack(shape) }
  if #shape > 1 and roll.chance(0.85) then
    left[#left], right[#right - 1] = inner, inner
    local partial = roll.pick { left, right, right, {} }
    for d = #partial - 2, 1, -1 do
      partial[d] = roll.chance(0.7) and 1 or partial[d]
    end
    if #partial > 2 and partial[1] == 1 and roll.chance(0.5) then table.remove(partial, 1) end
  elseif roll.chance(0.5) then
    left[#left + 1], right = inner, { inner }
  else
    left = { inner }
    table.insert(right, #right, inner)
  end
  return call("matmul", expression(left, depth - 1), expression(right, depth - 2))
end

function expression(shape, depth)
  local multiplied = has_products and depth >= 0 and roll.chance(depth == 0 and 0.4 or 0.1) and product(shape, depth)
  if multiplied then return multiplied end
  if depth <= 0 then return leaf(shape) end
  return roll.chance(0.12) and reduced_to(shape, depth - 1) or step(expression(shape, depth - 1), shape, depth - 1)
end

-- Statements

local function target(shape) return roll.chance(0.85) and retry(existing_view, shape) or new_view(shape) end

-- An expression that the target can take.
local function source_for(place, shape, depth)
  local source = expression(roll.chance(0.15) and narrowed(shape) or shape, depth)
  if roll.chance(0.4) then source = infix(roll.pick(ARITHMETIC), in_any_order(place, source)) or source end
  if source.value.type.kind == place.value.type.kind and roll.chance(0.8) then return source end
  return roll.chance(0.8) and piece('%s:astype("%s")', source, place.value.type.name) or source
end

local function any_element(x)
  local index = {}
  for d, size in ipairs(x.value.sizes) do
    if size == 0 then return nil end
    index[d] = roll.between(1, size)
  end
  return roll.chance(0.5) and "[" .. list_text(index) .. "]" or "[" .. table.concat(index, "][") .. "]"
end

local function assignment(shape, template)
  local place = target(shape)
  local text = place.text:find("%]$") and roll.chance(0.5) and place.text .. " = %s" or place.text .. ":assign(%s)"
  return statement(template:format(text), source_for(place, shape, roll.between(0, 2)))
end

local STATEMENTS = {
  { 5, function(shape) return named("e", expression(shape, roll.between(1, 2))) end },
  { 6, function(shape) return assignment(shape, "%s") end },
  { 1, function(shape) return named("v", existing_view(shape)) end },
  { 1, function(shape) return statement("%s:assign(%s)", target(shape), number()) end },
  { 1, function(shape) return statement("check(%s)", existing_view(shape)) end },
  { 1, function() return statement(roll.pick { "collectgarbage()", "gain = gain + 1" }) end },
  { 1, function() return statement("%s:eval()", roll.pick(variables)) end },
  {
    3,
    function()
      local x = roll.pick(variables)
      local index = any_element(x)
      return index and statement("%s = %s", x.text .. index, roll.pick { "0", "1", "9", "true" })
    end,
  },
  { -- a kernel's write
    1,
    function()
      local x = roll.pick(variables)
      local kind = x.value.type.kind
      if count_of(x.value.sizes) == 0 or kind ~= "integer" and kind ~= "float" then return nil end
      return statement("mk.kernel(function(x) x%s = 7 end):launch(1, %s)", ("[1]"):rep(#x.value.sizes), x)
    end,
  },
  {
    2,
    function(shape)
      local a, b = target(shape), target(roll.chance(0.8) and shape or narrowed(shape))
      local first, second = source_for(a, shape, roll.between(0, 2)), source_for(b, b.value.sizes, roll.between(0, 1))
      local third = roll.chance(0.5)
        and named("e", reduction(first, dimensions_text(some_dimensions(#first.value.sizes))))
      return statement("mk.fuse({ %s, %s }, { %s, %s }%s)", a, first, b, second, third and ", " .. third.text or "")
    end,
  },
  { -- time steps: the same line meets the last step's temporaries, and one of them stays alive
    2,
    function(shape)
      local place, other = target(shape), leaf(shape)
      local change = infix(roll.pick(ARITHMETIC), place, other)
      if not change or change.value.type ~= place.value.type then return nil end
      local old = named("e", change)
      return statement(
        roll.pick {
          "for _ = 1, 3 do local t = %s; %s:assign(t + t); %s = t end",
          "for _ = 1, 3 do local t = %s; %s:assign(t * %s) end",
          "for k = 1, 3 do local t = %s; %s:assign(t); if k == 2 then %s = t + t end end",
        },
        change,
        place,
        old.text
      )
    end,
  },
  {
    1,
    function(shape)
      local u, other = named("e", expression(shape, 1)), leaf(shape)
      local sum = infix("+", u, other)
      if not sum or sum.value.type ~= u.value.type then return nil end
      local steps = count_of(shape) < 500 and roll.pick { 3, 40, 150 } or 3
      return statement("for _ = 1, %s do %s = mk.minimum(%s, %s) + %s end", steps, u.text, u.text, other, other)
    end,
  },
}

local PROGRAMS = {
  { 4, function(shape) statement("check(%s)", expression(shape, roll.between(1, 5))) end },
  { -- a reduction, with work before and after
    3,
    function(shape)
      local x = expression(shape, roll.between(0, 2))
      local options = roll.chance(0.25) and ", { keep = false }" or ""
      local result = roll.chance(0.75) and reduction(x, dimensions_text(some_dimensions(#shape)) .. options)
      if result and roll.chance(0.5) then result = step(result, result.value.sizes, 0) end
      statement("check(%s)", result or retry(reduction, x) or x)
    end,
  },
  { -- a row chain, as in softmax
    2,
    function(shape)
      local x, dimensions = expression(shape, roll.between(0, 1)), dimensions_text(some_dimensions(#shape))
      for _ = 1, roll.between(1, 3) do
        x = named("e", x)
        x = retry(function() return infix(roll.pick(ARITHMETIC), x, reduction(x, dimensions)) end) or x
        if roll.chance(0.5) then x = step(x, shape, 0) end
      end
      statement("check(%s)", roll.chance(0.3) and reduction(x, dimensions) or x)
    end,
  },
  {
    4,
    function(shape)
      leaf(shape)
      named("e", expression(shape, 1))
      for _ = 1, roll.between(2, 5) do
        retry(function() return weighted(STATEMENTS)(shape) end)
      end
      for _, k in ipairs(roll.shuffled(#variables)) do
        if variables[k].text:find("e%d") and roll.chance(0.8) then statement("check(%s)", variables[k]) end
      end
    end,
  },
}

local SIZES = { 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 31, 32, 33, 64, 100 }
local LONG_SIZES = { 255, 256, 1000, 1024, 1031, 2050, 4099, 20000, 70001 }

-- A few are large enough to be split among groups or threads.
local function random_shape(is_large)
  local rank, shape = roll.pick { 1, 1, 2, 2, 2, 2, 3, 3, 4 }, {}
  local room = roll.pick { 30, 30, 300, 300, 300, 3000, 3000, 10000, roll.chance(0.4) and 80000 or 1100 }
  if is_large then room = roll.pick { 20000, 80000, 200000 } end
  local is_square = roll.chance(0.2) and math.floor(room ^ (1 / rank) * (0.5 + roll.unit() / 2))
  for _, d in ipairs(roll.shuffled(rank)) do
    local size = is_square or roll.pick(room > 1000 and roll.chance(0.6) and LONG_SIZES or SIZES)
    shape[d] = roll.chance(0.02) and 0 or size <= room and size or roll.between(room // 2 + 1, room)
    room = math.max(room // math.max(shape[d], 1), 1)
  end
  return shape
end

local COMMON = words "float32 float32 float32 float64 float64 int32 int64"
local VECTORS = { { "float32x4", "float32" }, { "float32x3" }, { "int32x2", "int32" } }

-- The globals that every program starts with.
function generator.scope(mk, data, check, refused)
  local globals = { held = {}, gain = 2, collectgarbage = collectgarbage, coroutine = coroutine }
  function globals.keep(x)
    table.insert(globals.held, x)
    return x
  end
  globals.mk, globals.data, globals.check, globals.refused = mk, data, check, refused
  return globals
end

-- Seeds from a million up all have large shapes, and negative ones have matrix products.
function generator.generate(seed)
  roll, lines, variables, palette, name_count = dice(seed), {}, {}, {}, 0
  has_products = seed < 0
  scope = generator.scope(oracle, generator.oracle_data, function() end)
  for k = 1, roll.pick { 1, 1, 2, 2, 3 } do
    palette[k] = roll.chance(0.35) and roll.pick(COMMON) or roll.pick(types.SCALARS).name
  end
  if roll.chance(0.04) then palette = roll.pick(VECTORS) end
  weighted(PROGRAMS)(random_shape(seed >= 1000000))
  if scope.held[1] then lines[#lines + 1] = "for k = 1, #held do check(held[k]) end" end
  for _, variable in ipairs(variables) do -- which also shows a stray write
    if variable.text:find("a%d") then statement("check(%s)", variable) end
  end
  return table.concat(lines, "\n")
end

return generator
