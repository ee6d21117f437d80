-- Writes random kernel code. `generate(seed, is_affine)` gives the text of a chunk that returns one function, whose
-- results a device must reproduce. random_oracle.lua runs it.
--
-- Every loop ends. Floats that reach a condition or an integer come only from correctly rounded operations, and their
-- products are exact, so fusing a multiply with an add changes nothing and they compare exactly. The other math
-- functions feed two sums that are compared up to rounding.
--
-- Affine code subscripts only with ids, loop counters and arguments, and cannot fault otherwise, so that a proof at
-- launch can drop its checks. The rest is free to fault, now and then.
local support = require "spec.support"

local PARAMETERS = "i, id, a, b, x, n, shift, ints, bytes, wide, floats, singles, grid, scratch, alias, narrow"

local function split(text, pattern)
  local list = {}
  for piece in text:gmatch(pattern) do
    list[#list + 1] = piece
  end
  return list
end

local function words(text) return split(text, "%S+") end
local function lines(text) return split(text, "%S[^\n]*") end

-- In a form, $name stands for one of the forms of that name, and @kind for a variable of that kind. A form whose
-- variable is not in scope is passed over. `leaves` end the recursion, and `wild` forms are left out of affine code.
local forms, leaves, wild = {}, {}, {}

leaves.small = words "0 1 2 3 4 5 7 8 10 100 (-1) (-2) (-3) (-7)"
leaves.nonzero = words "1 2 3 4 7 8 10 256 1000003 0x80000000 0x100000001 (-1) (-2) (-3) (-8) math.mininteger"
leaves.count = words "0 1 2 7 8 16 31 32 33 63 64 65 (-1) (-31) (-32) (-63) (-64)"
leaves.awkward = words [[
  127 128 255 256 (-128) (-129) 32767 32768 65535 65536 46341 0x7ffffffe 0x7fffffff 0x80000000 (-0x7fffffff)
  (-0x80000000) (-0x80000001) 0xffffffff 0x100000000 0x100000001 0x20000000000001 (-0x20000000000001)
  0x4000000000000000 0x7ffffffffffffffe math.maxinteger math.mininteger 0x8000000000000001 0x9e3779b97f4a7c15]]
leaves.integer_type = words [["int8" "uint8" "int16" "uint16" "int32" "uint32" "int64"]]
leaves.order = words "< <= > >= == ~="
leaves.trips = words "0 1 2 3 3 4 5"

-- `n` is at most 4, scratch rows hold 4, and the inputs and the grid's rows outnumber the work-items by 8 or more.
leaves.along = lines [[
  i
  i
  i + 1
  i + shift
  i + @counter
  i + n - 1
  @counter
  2 * @counter - 1
  6 - @counter + i
  math.max(i - 1, 1)
  math.min(i + 20, 8)
  (i - 1) // 2 + 1
  3]]
leaves.across = lines [[
  1
  4
  @counter
  @counter
  5 - @counter
  (i - 1) % 4 + 1
  (i & 3) + 1]]
forms.along = leaves.along
forms.across = leaves.across
wild.along = { "$int % 8 + 1", "($int & 7) + 1", "math.min(math.max($int, 1), 8)", "bytes[i] // 32 + 1" }
wild.across = { "$int % 4 + 1", "($int & 3) + 1", "($bool and 1 or 4)" }

leaves.int = lines [[
  @int
  @int
  @int
  @int
  @fixed
  @fixed
  @fixed
  @counter
  @counter
  $small
  $small
  $awkward
  bias
  config.offset
  @record.p
  @record.q
  @list[2]
  ints[$along]
  bytes[$along]
  wide[$along]
  grid[$along][$across]
  scratch[i][$across]
  @row[$across]
  @stack[$across]
  @point.p
  @point.q
  (@optional or $small)
  #ints
  grid:size(2)]]
forms.int = lines [[
  ($int + $int)
  ($int + $int)
  ($int + $small)
  ($int - $int)
  ($int - $int)
  ($int * $int)
  ($int * $small)
  (-$int)
  ($int // $nonzero)
  ($int % $nonzero)
  ($int & $int)
  ($int | $int)
  ($int ~ $int)
  (~$int)
  ($int << $count)
  ($int >> $count)
  ($int << $int)
  ($int >> $int % 70)
  math.abs($int)
  math.min($int, $int)
  math.max($int, $int)
  math.max($int, $int, $int)
  math.fmod($int, $nonzero)
  math.floor(tame($float))
  math.ceil(tame($float))
  math.floor($int)
  mk.cast($int, $integer_type)
  mk.cast($float, $integer_type)
  mk.clamp($int, -100, $awkward & 0xffffffffff)
  mk.popcount($int)
  mk.clz($int)
  mk.mul_hi($int, $int)
  ($bool and $int or $int)
  ($bool and $int or $int)
  ($bool and $bool and $int or $int)
  (($bool or $bool) and $int or $bool and $int or $int)
  (@function($int, $int))
  twice(@function, $int)
  sum($int, $int)
  sum($int, @function($int, $int))
  (@optional or @optional or $int)
  (math.tointeger($float) or $int)]]
wild.int = lines [[
  ($int // ($int | 1))
  ($int % ($int | 1))
  math.fmod($int, $int | 1)
  weights[$int % #weights + 1]
  @list[$int % 3 + 1]
  grid[$along][$across]
  wide[$along]
  alias[i][$across] ]]

leaves.real = words [[
  0.0 0.5 1.0 (-1.5) 0.1 3.25 (-7.75) 1e-3 255.5 (-128.5) 2147483647.5 4294967296.0 0x1p53 0x1p63 (-0x1p63) 1e19
  math.pi math.huge]]
leaves.float = lines [[
  @float
  @float
  @float
  $real
  config.scale
  @record.r
  floats[$along]
  mk.cast(singles[$along] * 2 + 0.5, "float64")]]
forms.float = lines [[
  ($float + $float)
  ($float - $float)
  ($float + $int)
  ($int - $float)
  ($float * 2)
  ($float * -0.25)
  ($int * 0.5)
  ($float / $float)
  ($int / $int)
  ($float // $float)
  ($int // 2.5)
  ($float % $float)
  ($float % $small)
  (-$float)
  math.abs($float)
  math.sqrt(math.abs($float))
  math.min($float, $float)
  math.max($float, $float)
  math.fmod($float, $float)
  mk.trunc($float)
  (select(2, math.modf($float)))
  mk.round($float)
  mk.rint($float)
  mk.fma($float, $float, $float)
  mk.cast($int, "float64")
  mk.cast(mk.cast($float, "float32"), "float64")
  ($bool and $float or $float)]]

leaves.bool = lines [[
  @bool
  @bool
  ($int $order $int)
  ($int $order $small)
  (not @optional)
  (@optional == $small)
  ($int & 1 == 0)
  ($int % 3 ~= 1)]]
forms.bool = lines [[
  ($int $order $int)
  ($int $order $int)
  ($small $order $int)
  ($int $order $awkward)
  ($float $order $float)
  ($float $order $small)
  ($int $order $float)
  ($float $order $int)
  math.ult($int, $int)
  mk.isnan($float)
  mk.isfinite($float)
  ($bool and $bool)
  ($bool and $bool)
  ($bool or $bool)
  ($bool or $bool)
  (not $bool)
  (not ($bool and $bool) or $bool)
  ($bool == $bool)
  ($bool and true or false)]]

-- Well-conditioned functions of `t`, which is in [0, 4).
leaves.smooth = lines [[
  math.sin(t)
  math.cos(t * 3)
  math.tan(t / 4)
  math.exp(t - 2)
  math.log(t + 0.5)
  math.log(t + 1, 2)
  math.log(t + 1, 10)
  math.log(t + 1, 3)
  math.asin(t / 8)
  math.acos(t / 8)
  math.atan(t)
  math.atan(t - 2, 1.5 - t)
  math.rad(t)
  math.deg(t)
  t ^ 2
  t ^ 3
  t ^ 0.5
  2 ^ t
  (t + 1) ^ -1.5
  t * t - t / 3
  mk.tanh(t - 2)
  mk.sinh(t)
  mk.cosh(t)
  mk.asinh(t)
  mk.acosh(t + 2)
  mk.atanh(t / 8)
  mk.erf(t)
  mk.erfc(t)
  mk.exp2(t)
  mk.expm1(t)
  mk.log2(t + 1)
  mk.log10(t + 1)
  mk.log1p(t)
  mk.cbrt(t - 5)
  mk.rsqrt(t + 1)
  mk.hypot(t, 3)
  mk.copysign(t, t - 2.03125)
  mk.tgamma(t + 1)
  mk.lgamma(t + 3)]]

-- Statements of one line. &kind is a variable that may be assigned.
forms.statement = lines [[
  h = h * 31 + $int
  h = h * 31 + $int
  h = h * 31 + $int
  h = h ~ $int
  h = h * 3 + ($bool and 1 or 2)
  &int = $int
  &int = $int
  &int = &int + 1
  &int = &int * $small + $int
  &float = $float
  &bool = $bool
  &int, &int = $int, $int
  &int, &int, &float = @int, @int, $float
  &int, &int = @function($int, $int)
  @function($int, $int)
  @record.p = $int
  @record.p, @record.q = @record.q, @record.p
  @record.r = $float
  &point = { p = @point.q, q = $int }
  &point, &point = @point, @point
  &optional = $bool and $int
  &optional = @optional and $int or nil
  &row = $bool and grid[$along] or @row
  @stack[$across] = $int
  @list[1], @list[3] = $int, @list[1]
  scratch[i][$across] = $int
  alias[i][$across] = $int
  scratch[i][1], alias[i][$across] = alias[i][2], scratch[i][1]
  narrow[i][$across] = $int
  do local t = tame($float) * 16 // 1 % 64 / 16; double = double + math.abs(0.5 + ($smooth)) end
  do local t = mk.cast($int % 64 / 16, "float32"); single = single + math.abs(0.5 + ($smooth)) end]]
wild.statement = { "@list[$int % 3 + 1] = $int", "h = h * 31 + $int" }

local risks = lines [[
  h = h + ints[$int % (#ints + 1)]
  h = h + ints[i + $small]
  h = h + grid[i][@counter + 1]
  h = h + wide[$int]
  h = h + $int // ($int % 23)
  h = h + $int % ($int & 31)
  scratch[i][$int % 17 // 4 + 1] = @int
  assert($int % 29 ~= 3, "unlucky")
  for k = 1, 3, $int % 19 do h = h + k end]]

-- Each pairs a kind with the form of its first value.
local declarations = {
  { "int", "$int" },
  { "int", "$int" },
  { "int", "$small" },
  { "float", "$float" },
  { "bool", "$bool" },
  { "list", "{ $int, $int, $int }" },
  { "record", "{ p = $int, q = $int, r = $float }" },
  { "row", "grid[$along]" },
  { "row", "scratch[i]" },
  { "point", "{ p = $int, q = $int }" }, -- replaced whole, where a record is changed in place
  { "optional", "nil" },
  { "optional", "$bool and $int or nil" },
  { "stack", 'private("int64", 4)' },
}

-- Each gives the kind of its variable, %s. None makes more than nine trips.
local loops = {
  { "counter", "for %s = 1, n do" },
  { "counter", "for %s = 1, 4 do" },
  { "counter", "for %s = n, 1, -1 do" },
  { "counter", "for %s = 1, #scratch[i], 2 do" },
  { "counter", "for %s = @counter, 4 do" },
  { "counter", "for %s = 1, math.min($int, 3) do" },
  { "fixed", "for %s = $int %% 5, $int %% 7 do" },
  { "fixed", "for %s = $small %% 9, -3, -2 do" },
  { "fixed", "for %s = math.maxinteger - $trips, math.maxinteger do" },
  { "fixed", "for %s = math.maxinteger - $trips, math.maxinteger - i %% 2, 2 do" },
  { "fixed", "for %s = math.mininteger + $trips, math.mininteger, -1 do" },
  { "fixed", "for %s = 0x7fffffff - $trips, 0x7fffffff + i %% 2 do" },
  { "fixed", "for %s = -0x7ffffffe, -0x80000000 - $int %% 2, -1 do" },
  { "fixed", "for %s = 0, 0x7fffffff, 0x30000000 do" },
  { "fixed", "for %s = a, a + $trips do" },
  { "fixed", "for %s = b, b - $trips, -2 do" },
  { "fixed", "for %s = $int, $int, 1 << 61 do" },
  { "fixed", "for %s = $int, $int, math.mininteger do" },
  { "fixed", "for %s = $int %% 4, $int %% 4, $bool and 1 or -1 do" },
  { "fixed", "for %s = 1, tame($float) %% 4 do" },
  { "fixed", "for _, %s in ipairs(grid[i]) do" },
  { "float", "for %s = 0.5, $int %% 3, 0.75 do" },
  { "float", "for %s = 1, tame($float) %% 2, -0.25 do" },
  { "int", "for %s = 1, $trips do" },
}

local Writer = {}
Writer.__index = Writer

function Writer:pick(list) return list[self.random(#list)] end

function Writer:chance(percent) return self.random(100) <= percent end

function Writer:fresh(prefix)
  self.names = self.names + 1
  return prefix .. self.names
end

function Writer:declare(kind, name) self.scope[#self.scope + 1] = { kind = kind, name = name } end

function Writer:variables(kind)
  local found = {}
  for _, variable in ipairs(self.scope) do
    if variable.kind == kind then found[#found + 1] = variable.name end
  end
  return found
end

function Writer:can_fill(form)
  for kind in form:gmatch("[@&](%l+)") do
    if #self:variables(kind) == 0 then return false end
  end
  -- Every call is inlined, so calls within calls would multiply the code.
  return not (form:find("@function") and self.calls >= 4)
end

function Writer:fill(form, depth)
  if form:find("@function") then self.calls = self.calls + 1 end
  return (
    form:gsub("([$@&])([%l_]+)", function(sigil, name)
      if sigil == "$" then return self:expand(name, depth - 1) end
      return self:pick(self:variables(name))
    end)
  )
end

function Writer:expand(name, depth)
  local choices = leaves[name]
  if forms[name] and (not choices or depth > 0 and self:chance(75)) then
    choices = wild[name] and not self.is_affine and self:chance(15) and wild[name] or forms[name]
  end
  local form
  repeat
    form = self:pick(choices)
  until self:can_fill(form)
  return self:fill(form, depth)
end

function Writer:line(form)
  local text = self:fill(form, self.random(2, 3))
  self.lines[#self.lines + 1] = ("  "):rep(self.indent) .. text
end

-- Runs `write` one level in, with a scope of its own.
function Writer:nested(write)
  local visible = #self.scope
  self.indent = self.indent + 1
  write()
  self.indent = self.indent - 1
  for k = #self.scope, visible + 1, -1 do
    self.scope[k] = nil
  end
end

function Writer:statements(count)
  for _ = 1, count do
    self.budget = self.budget - 1
    local can_nest = self.budget > 0 and self.indent < 6
    local roll = self.random(100)
    if roll <= 16 and can_nest then
      self:branch()
    elseif roll <= 30 and can_nest and #self.loops < 3 then
      self:loop()
    elseif roll <= 33 and can_nest and not self.in_helper then
      self:helper()
    elseif roll <= 35 and can_nest then
      self:skip()
    elseif roll <= 50 then
      self:declaration()
    elseif roll <= 52 and not self.is_affine then
      local risk = self:pick(risks)
      if self:can_fill(risk) then self:line(risk) end
    elseif roll <= 62 and #self.loops > 0 then
      self:line("if $bool then " .. self:exit() .. " end")
    else
      self:line("$statement")
    end
  end
end

function Writer:declaration()
  local name = self:fresh("v")
  if self:chance(25) and self:can_fill("@function") then
    local second = self:fresh("v")
    self:line(("local %s, %s = @function($int, $int)"):format(name, second))
    self:declare("int", name)
    self:declare("int", second)
  else
    local kind, form = table.unpack(self:pick(declarations))
    self:line(("local %s = %s"):format(name, form))
    self:declare(kind, name)
  end
end

-- A statement that leaves its block.
function Writer:exit()
  local roll = self.random(100)
  if #self.loops > 0 and roll <= 40 then return "break" end
  local target = roll <= 70 and self.loops[#self.loops] or roll <= 85 and #self.labels > 0 and self:pick(self.labels)
  if not target then return self.return_form end
  target.is_used = true
  return "goto " .. target.name
end

function Writer:arm()
  self:nested(function()
    self:statements(self.random(0, 2))
    if self:chance(60) then self:line("h = h * 5 + " .. #self.lines) end
    if self:chance(#self.loops > 0 and 30 or 8) then self:line(self:exit()) end
  end)
end

function Writer:branch()
  self:line("if $bool then")
  self:arm()
  while self:chance(30) do
    self:line("elseif $bool then")
    self:arm()
  end
  if self:chance(50) then
    self:line("else")
    self:arm()
  end
  self:line("end")
end

-- Statements that a `goto` may leave, then its label if one does. No jump may enter a variable's scope, which in a
-- `repeat` reaches past the label: there they take a block of their own.
function Writer:labeled(label, needs_block)
  local function write() self:statements(self.random(1, 3)) end
  self.labels[#self.labels + 1] = label
  if needs_block then
    self:line("do")
    self:nested(write)
    self:line("end")
  else
    write()
  end
  self.labels[#self.labels] = nil
  if label.is_used then self:line("::" .. label.name .. "::") end
end

function Writer:skip()
  local label = { name = self:fresh("done"), is_used = true }
  self:line("do")
  self:nested(function()
    self:line("if $bool then goto " .. label.name .. " end")
    self:labeled(label)
  end)
  self:line("end")
end

function Writer:loop_body(prepare, needs_block)
  local label = { name = self:fresh("continue") }
  self.loops[#self.loops + 1] = label
  self:nested(function()
    prepare()
    self:labeled(label, needs_block)
  end)
  self.loops[#self.loops] = nil
end

function Writer:loop()
  local name, roll = self:fresh("k"), self.random(100)
  if roll <= 60 then
    local loop
    repeat
      loop = self:pick(loops)
    until self:can_fill(loop[2])
    self:line(loop[2]:format(name))
    self:loop_body(function()
      self:declare(loop[1], name)
      if loop[1] ~= "float" then self:line("h = h * 7 + " .. name) end
    end)
    return self:line("end")
  end
  self:line(("local %s = 0"):format(name))
  self:declare("fixed", name)
  local function count() self:line(("%s = %s + 1"):format(name, name)) end
  if roll <= 72 then
    self:line(
      self:pick({ "while %s < $trips do", "while %s < 5 and $bool do", "while $bool and %s < 4 do" }):format(name)
    )
    self:loop_body(count)
    self:line("end")
  elseif roll <= 84 then
    self:line(self:pick { "while true do", "while $bool do", "for _ = $int, $int do" })
    self:loop_body(function() self:line(("%s = %s + 1; if %s > $trips then break end"):format(name, name, name)) end)
    self:line("end")
  else
    local inner = self:fresh("v") -- `until` sees the body's variables
    self:line("repeat")
    self:loop_body(function()
      count()
      self:line(("local %s = $int"):format(inner))
      self:declare("int", inner)
    end, true)
    self:line(("until %s >= $trips or %s %% 3 == 0 and $bool"):format(name, inner))
  end
end

-- A function of two integers with two results. It sees, and may assign, every variable in scope.
function Writer:helper()
  local name, first, second = self:fresh("f"), self:fresh("p"), self:fresh("q")
  local loops_outside, labels_outside, return_outside = self.loops, self.labels, self.return_form
  self.loops, self.labels, self.return_form, self.in_helper = {}, {}, "return $int, $int", true
  self:line(("local function %s(%s, %s)"):format(name, first, second))
  self:nested(function()
    self:declare("int", first)
    self:declare("int", second)
    self:statements(self.random(0, 3))
    self:line(self.return_form)
  end)
  self:line("end")
  self.loops, self.labels, self.return_form, self.in_helper = loops_outside, labels_outside, return_outside, false
  self:declare("function", name)
end

local function generate(seed, is_affine)
  local writer = setmetatable({
    random = support.random(seed),
    is_affine = is_affine,
    lines = { ("return function(%s)"):format(PARAMETERS) },
    scope = {},
    loops = {},
    labels = {},
    return_form = "return h * 31 + @int, @float, double, single",
    indent = 1,
    names = 0,
    calls = 0,
    budget = 14,
  }, Writer)
  writer:line('local h, double, single = 0, mk.cast(0, "float64"), mk.cast(0, "float32")')
  writer:line('local u, w, y = a + i, b, mk.cast(x, "float64")')
  for kind, names in ("fixed: i id a b n; int: u w; float: y;"):gmatch("(%l+): (.-);") do
    for _, name in ipairs(words(names)) do
      writer:declare(kind, name)
    end
  end
  if writer:chance(35) then writer:helper() end
  while writer.budget > 0 do
    writer:statements(1)
  end
  for _, name in ipairs(writer:variables("int")) do
    writer:line("h = h * 31 + " .. name)
  end
  writer:line(writer.return_form)
  return table.concat(writer.lines, "\n") .. "\nend\n"
end

return { generate = generate, parameters = PARAMETERS }
