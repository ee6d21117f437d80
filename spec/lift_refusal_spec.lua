-- What cannot run on a device is refused, with its line and what to write instead.
local lifting = require "spec.lift_support"
local mk = require "moonkern"
local support = require "spec.support"

local raises = support.raises

-- The body starts on line 3.
local function lift(body, globals)
  local text = "local count, list = 0, { 1, 2 }\nreturn function(x, n)\n" .. body .. "\nend"
  return mk.kernel(lifting.compile(text, globals)):ast(mk.zeros(4, "int32"), 3)
end

local REFUSALS = {
  { "x[1] = #('n = ' .. n)", "cannot build strings: give `print`" },
  { "x[1] = ('abc'):byte(n)", "cannot work on strings" },
  { "print(string.format('%d', n))", "cannot call string.format: strings do not exist" },
  { "x[1] = '2' + n", "arithmetic on a string" },
  { "local t = {} t[#t + 1] = n", "cannot grow.*mk.private" },
  { "local t = {} for k = 1, n do t[k] = k end", "cannot grow.*mk.private" },
  { "table.insert({}, n)", "cannot call table.insert.*mk.private" },
  { "local t for _ = 1, n do t = { next = t } end", "cannot grow or nest" },
  { "for _ in pairs(list) do end", "cannot call pairs: use ipairs" },
  { "local function f(k) return k < 2 and 1 or k * f(k - 1) end x[1] = f(n)", "recursion: write a loop" },
  { "x[1] = math.random(n)", "math.random.*mk.random.uniform" },
  { "x[1] = os.time()", "cannot call os.time: call it before the launch" },
  { "count = count + 1", "cannot assign to 'count'.*in an array" },
  { "list[1] = n", "cannot assign to 'list'" },
  { "total = n", "cannot assign to 'total'" },
  { "x[1] = n / 2", "cannot store a float as int32: use math.floor or mk.cast" },
  { "x[1] = n > 2", "cannot store a boolean as int32: write `c and 1 or 0`" },
  { "x[1] = x + 1", "arithmetic on an array %(parameter 'x'%): subscript it" },
  { "x[1][2] = 0", "attempt to index an integer: has the array fewer dimensions" },
  { "x[1] = n[1]", "attempt to index an integer %(parameter 'n'%)" },
  { "x[1] = missing + 1", "arithmetic on a nil value %('missing'%)" },
  { "x[1] = mk.nothing(n)", "attempt to call a nil value %('mk.nothing'%)" },
  { "x[1] = x:sum()", "has the methods size, shape and dtype, and no 'sum'" },
  { "x[1] = x:size(2)", "has 1 dimension, so none is number 2" },
  { "x[1] = mk.global_id(4)", "dimensions 1 to 3" },
  { "x[1] = mk.popcount(n, 1)", "mk.popcount takes 1 argument, got 2" },
  { "local s = mk.shared('int32', x[1])", "size of mk.shared must be known before the launch" },
  { "local s = mk.private('int32', 0)", "argument 2 of mk.private must be a size of 1 or more" },
  { "local s = mk.private('real', 2)", "real" },
  { "local v = mk.vector('int32x2', n) v.x = 1", "cannot be changed in part" },
  { "local t = { [1000] = n } x[1] = t[x[2]]", "spans 64 positions at most" },
  { "local p, q = { 1 }, { 2 } if n > 1 then p = q end p[1] = 3 x[1] = q[1]", "cannot also be changed in place" },
  { "local p, q = { 1 } for k = 1, n do p[1] = k if k == 2 then q = p end end x[1] = q[1]", "changed in place" },
  { "local old for _ = 1, n do x[1] = old and old[1] or 0 old = mk.private('int32', 1) end", "array.*cannot outlive" },
  { "local f = math.abs for k = 1, n do x[1] = f(1) f = function() return k end end", "function.*cannot outlive" },
  { "local f <close> = nil", "<close>" },
  { "if mk.local_id() > 1 then mk.barrier() end", "barrier" },
}

describe("lifting", function()
  for _, refusal in ipairs(REFUSALS) do
    it("refuses " .. refusal[1], function() raises("test:3: .*" .. refusal[2], lift, refusal[1]) end)
  end

  it("names the line in a helper, and the call", function()
    local half = lifting.compile("\n\n\n\nreturn function(k) return k .. '' end")
    raises("test:5: a kernel cannot build strings.*%(called from test:4%)", lift, "\nx[1] = half(n)", { half = half })
  end)

  it("refuses a stripped function without a line", function()
    local kernel = mk.kernel(lifting.stripped(function(x) return x .. "" end))
    raises("%?:%?: a kernel cannot build strings", kernel.ast, kernel, 1)
  end)

  it(
    "ignores what cannot be reached",
    function() assert.truthy(lift("if type(n) ~= 'number' then x[1] = n .. '' end for _ = 2, 1 do count = 1 end")) end
  )

  it("refuses misuse at the caller's line", function()
    local kernel, closed = mk.kernel(function(x, y) x[1] = y[1] end, { name = "copy" }), mk.zeros(1)
    closed:close()
    local function misuse(pattern, fn, ...)
      raises("^spec/lift_refusal_spec.lua:%d+: .*" .. pattern, function(...) fn(...) end, ...)
    end
    misuse("takes a function written in Lua, got 3", mk.kernel, 3)
    misuse("got a C function", mk.kernel, math.sin)
    misuse("unknown key 'check'", mk.kernel, misuse, { check = false })
    misuse("'checked' must be true or false, got 0", mk.kernel, misuse, { checked = 0 })
    misuse("name must be an identifier", mk.kernel, misuse, { name = "a b" })
    misuse("kernel 'copy'.*takes 2 arguments, got 3", kernel.launch, kernel, 1, 1, 2, 3)
    misuse("kernel 'copy'.*parameter 'y', which was not given", kernel.launch, kernel, 1, mk.zeros(1))
    misuse("kernel 'copy'.*a closed array %(parameter 'y'%)", kernel.launch, kernel, 1, mk.zeros(1), closed)
    misuse("metal", kernel.source, kernel, "metal", mk.zeros(1), mk.zeros(1))
  end)

  it("checks bytecode, which `load` does not", function()
    local dump = string.dump(function(x, n)
      for k = 1, n do
        local t = { k, n > 2 and k }
        x[k] = t[2] or math.max(t[1], x:size(1))
      end
    end, true)
    -- The instructions follow the header and a few one-byte fields, the last of which counts them.
    local first = assert(dump:find("\2\0.[\x80-\xff]", 33)) + 4
    local x, damaged = mk.zeros(4, "int32"), 0
    for position = first, first + 4 * (dump:byte(first - 1) & 0x7f) - 1 do
      for bit = 0, 7 do
        local changed = string.char(dump:byte(position) ~ 1 << bit)
        local kernel = mk.kernel(load(dump:sub(1, position - 1) .. changed .. dump:sub(position + 1), "=?", "b"))
        local ok, message = pcall(kernel.ast, kernel, x, 3)
        assert.is_true(ok or message:find("kernel 'function_%d+': ") ~= nil)
        damaged = damaged + (not ok and message:find("bytecode is damaged") and 1 or 0)
      end
    end
    assert.is_true(damaged > 100)
  end)

  it("stops at its limits", function()
    local function doubled(f)
      return function(k) return f(k) + f(k + 1) end
    end
    local wide = math.abs
    for _ = 1, 30 do
      wide = doubled(wide)
    end
    raises("too large once its calls are inlined", lift, "x[1] = wide(n)", { wide = wide })
    raises("nest too deeply", lift, "if n == 0 then x[1] = 0" .. (" elseif n == 1 then x[1] = 1"):rep(500) .. " end")
    raises("instructions, and the limit is 65536", lift, ("x[1] = n "):rep(70000))
    assert.truthy(lift("x[1] = n" .. (" + x[2]"):rep(3000)))
  end)
end)
