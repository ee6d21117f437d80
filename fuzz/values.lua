-- Arguments for fuzz/calls.lua, as the Lua text that makes them, so that a call can be printed and run again.
-- A name in capitals is an object that the calls of one round share: see `values.PRELUDE`.
-- No string names a path outside the current folder.
local annotations = require "moonkern.annotations"

local values = {}

values.PRELUDE = [[
mk = require "moonkern"
A, OPEN = mk.ast, {}
function keep(x) OPEN[#OPEN + 1] = x return x end
function shut(x) pcall(function() x:close() end) return x end
function shut_all() for _, x in ipairs(OPEN) do shut(x) end collectgarbage() end
function nest(depth, x) for _ = 1, depth do x = { x } end return x end
function many(count, x) local t = {} for i = 1, count do t[i] = x end return t end
function cycle() local t = {} t[1], t[2] = t, t return t end
function proxy(t, effect) return setmetatable({}, {
  __index = function(_, k) effect() return t[k] end, __len = function() effect() return #t end }) end
function long(count) return setmetatable({}, { __len = function() return count end }) end
function renew()
V, W = keep(mk.array { 3.0, 1, 2 }), keep(mk.array { 4.0, 5, 6 })
M, N = keep(mk.array { { 2.0, 1, 0 }, { 1, 3, 1 }, { 0, 1, 4 } }), keep(mk.ones { 3, 3 })
I, B = keep(mk.array { 3, 1, 2 }), keep(mk.array { true, false, true })
S = mk.struct { { "a", "int8" }, { "b", "float64" } }
SI, SF, SP = A.symbol("i", "int32"), A.symbol("f", "float32"), A.symbol("p", "float64*")
K = keep(mk.kernel(function(x) local i = mk.global_id() x[i] = x[i] + 1 end))
T = keep(A.kernel("t", { SP }, { A.assign(SP[A.get_global_id(0)], 1) }))
C = keep(mk.scalar(2))
end
renew()
]]

local function lines(text)
  local list = {}
  for item in text:gsub("\n", ";"):gmatch("%s*([^;]*[^;%s])") do
    list[#list + 1] = item
  end
  return list
end

-- By the annotations' name for a type: values that are usual for it, and values at its edges.
local KINDS = {
  integer = {
    "1; 2; 3",
    [[0; -1; -3; 4; 8; 9; 65; 1025; -(1 << 31); 1 << 32; (1 << 32) + 1; 1 << 40; 1 << 61; 1 << 62
    math.maxinteger; math.mininteger; math.maxinteger - 1; 2.0; 2 ^ 63; 2 ^ 53]],
  },
  number = { "1; 2; 0.5", "0; -0.0; 0 / 0; 1 / 0; -1 / 0; 1e308; 5e-324; math.mininteger; math.maxinteger; C; 2 ^ 63" },
  boolean = { "true; false", "nil" },
  string = {
    [["a"; "x.npy"; "t"; "x.png"]],
    [[""; "\0"; "a\0b"; "%s%n%"; "%d"; "é"; "\255\254"; "a b"; "*/"; "\n"; "."
    ("x"):rep(5000); "int"; "$1 $9"; "1"; "a[1]"; "parallel for"; "sqrt"; "xyzw"; "s9"; "none/x"]],
  },
  ["function"] = {
    "function(a, b) return a + (b or 1) end; function() V:assign(V + W) end",
    [[function() end; print
    error; shut_all; coroutine.yield; function(...) return ... end; function() error {} end; mk.wait; math.sin
    function() return V:totable() end; function() return mk.record(mk.wait) end; function() K:launch(3, V) V:close() end
    function() mk.task(K, 3, V) end; function(a) return { a } end; function() return mk.profile(mk.event) end
    load(string.dump(function(a) return a end, true)); coroutine.wrap(print); function(x) x[1 << 40] = 1 end]],
  },
  table = {
    "{ 1, 2, 3 }; { { 1, 2 }, { 3, 4 } }",
    [[{}; { {} }; { 1, nil, 3 }; { { 1 }, { 1, 2 } }; cycle(); nest(9, 1)
    nest(100000, 1); many(9, 1); many(300, 1); many(8, 1 << 8); { 1 << 32, 1 << 32 }; { 0, math.maxinteger }; { -1 }
    { 0, 1 << 40, 1 << 40 }; { 1, 1 }; { V, W }; { V, shut(V + 1) }; { x = 1 }; { [0] = 1, [1 << 53] = 2 }; _G; mk
    long(math.maxinteger); long(-1); long("x"); proxy({ 1, 2, 3 }, shut_all); proxy({ V, W }, shut_all)
    proxy({ 1 }, error); proxy({ 1, 2 }, collectgarbage); { { 1, 3, 0 } }; { { 3, 1, math.mininteger } }; { SI, SF }
    { { 1, 1, math.maxinteger } }; { { math.mininteger, math.maxinteger } }; { {}, { -1, 1, -1 } }; many(70000, SI)]],
  },
  array = {
    "V; W; M; N; I; B",
    [[V + W; M * 2; M:transpose(); M[2]; V[{ { 3, 1, -1 } }]; M:sum(1); mk.matmul(M, N)
    mk.zeros(0); mk.zeros { 3, 0 }; mk.zeros { 0, 3 }; mk.zeros { 0, 1 << 40 }; mk.ones(many(8, 1)); mk.ones { 1, 1 }
    mk.zeros(3, S); mk.zeros(3, "float32x4"); mk.ones(3, "complex64"); mk.ones(3, "float16"); mk.ones(3, "uint8")
    mk.array { math.mininteger, 0, math.maxinteger }; mk.full(3, 0 / 0); shut(mk.ones(3)); shut(V + 1); shut(V); shut(M)
    mk.range(3); mk.ones { 2, 3, 3 }; V * C; mk.frombytes("\2\255\0", 3, "bool"); mk.ones { 3, 1 }; mk.ones(4)]],
  },
  type = {
    [["float64"; "int32"; "float32"]],
    [[S; "bool"; "uint8"; "uint64"; "float16"; "complex128"; "float32x3"; "void"
    "int8x16"; "float32*"; "const int32**"; "float32[0]"; "int8[3][2]"; "float64[4611686018427387904]"; "float32[,]"
    "local float32[4]"; "int32[2147483647][2147483647][9]"; S .. "*"; "float32x"; "boolx4"; "float32[][]"]],
  },
  node = {
    "SI; SF; SP[SI]; SI + 1; A.lt(SI, 2); A.assign(SI, 1)",
    [[SP; T; shut(T); A.block {}; A.label("l")
    A.barrier(); A.break_loop(); A.ret(); A.constant(math.mininteger); A.symbol("s", S); A.symbol("v", "float32x4")
    A.symbol("z", "complex64"); A.symbol("r", "float32[][]"); A.symbol("q", "int8[4]"); A.comment("c"); A.declare(SI, 0)
    A.func("g", { SI }, "int32", { A.ret(SI) }); A.for_range(SI, 0, 3, {}); A.table("b", "int32", { 1 })
    A.get_global_id(2); A.constant(0, "int8"); A.constant(-1); A.launch(T, 3, SP)]],
  },
  body = { "{ A.assign(SI, 1) }; { A.assign(SP[SI], SF) }; {}", "nest(100000, {}); { A.ret(1) }; { { SI } }" },
  sizes = { "3; { 3 }; { 3, 3 }", "0; { 0, 3 }; { 1, 1, 1 }; { 1 << 31, 1 << 31, 1 << 31 }; { 1, 1, 1, 1 }; 1 << 62" },
  device = { [[mk.device(); mk.device():selector()]], [["c:0"; "c:99999999999999999999"; "c:"; "none"; { "c", "c" }]] },
  dialect = { [["c"; "opencl"; "cuda"]], [["C"]] },
  ast_kernel = { "T", "shut(T); A.kernel('e', {}, {})" },
  lua_kernel = {
    "K",
    "shut(K); mk.kernel(function() end); mk.kernel(shut_all); mk.kernel(function(t) t.x[1] = #t end)",
  },
  parallel = {
    "mk.parallel(function(x, y) for i = 1, #x do x[i] = x[i] + y[i] end end)",
    "shut(mk.parallel(function() end)); mk.parallel(function(n, x) for i = n, 3 do x[i // 2] = n end return n end)",
  },
  event = { "keep(mk.event())", "shut(mk.event())" },
  scalar = { "C; C * 2", "C / 0; -C" },
  struct = { "S", "mk.struct { { 's', S } }" },
  local_memory = { "mk.local_memory('int8', 4)", "mk.local_memory(S, 1 << 40)" },
  recording = {
    "keep((mk.record(function() K:launch(3, V) W:assign(V * C) end)))",
    [[shut((mk.record(mk.stats)))
    (mk.record(mk.stats)); (mk.record(function() K:launch(4, V) end))]],
  },
  task = {
    "keep(mk.task(K, 3, V)); keep(mk.task(function() end))",
    [[shut(mk.task(K, 3, V)); mk.task(K, 4, V)
    mk.task(error); mk.task(shut_all, { inout = V }); mk.task(mk.wait); mk.task(coroutine.yield)]],
  },
  other = { "nil", "io.stdout; coroutine.create(print); debug.upvalueid(shut_all, 1)" },
}
local names = {}
for name, kind in pairs(KINDS) do
  names[#names + 1], kind[1], kind[2] = name, lines(kind[1]), lines(kind[2])
end
table.sort(names)

-- The alternatives of a type.
local function split(type)
  local masked, parts = type, {}
  for _, pair in ipairs { "%b()", "%b{}", "%b[]", "%b<>", [[%b""]] } do
    masked = masked:gsub(pair, function(part) return ("_"):rep(#part) end)
  end
  for first, after in masked:gmatch("()[^|]+()") do
    parts[#parts + 1] = type:sub(first, after - 1):gsub("%?$", "")
  end
  return parts
end

local function pick(list) return list[math.random(#list)] end

local function of_kind(name, oddness) return pick(KINDS[name][math.random() < oddness and 2 or 1]) end

local function fields_of(class, oddness)
  local members, fields = annotations.members(class), {}
  for name in pairs(members) do
    fields[#fields + 1] = name
  end
  table.sort(fields)
  for i, name in ipairs(fields) do
    local is_given = not members[name].name:find("%?$") or math.random(3) == 1
    fields[i] = ("[%q] = %s"):format(name, is_given and values.of(members[name].type or "any", oddness / 2) or "nil")
  end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

-- A value for an annotated type. `oddness` is the chance that it is at the type's edge, and half that of a wrong type.
function values.of(type, oddness)
  if math.random() < oddness / 2 then return of_kind(pick(names), 0.7) end
  type = pick(split(type))
  local short, known = type:gsub("^moonkern%.", ""), annotations.types()[type]
  local inner, item = type:match("^%((.*)%)$"), type:match("^(.*)%[%]$")
  if KINDS[short] then return of_kind(short, oddness) end
  if type:find("^fun%(") then return of_kind("function", oddness) end
  if type:find([[^".*"$]]) or tonumber(type) then return type end
  if inner then return values.of(inner, oddness) end
  if item then return ("{ %s, %s }"):format(values.of(item, oddness), values.of(item, oddness)) end
  if known and known.type then return values.of(known.type, oddness) end
  if known and type ~= "moonkern.program" then return fields_of(type, oddness) end
  local fields = {}
  for name, field in type:gmatch("([%w_]+)%??: ([%w_.]+)") do
    fields[#fields + 1] = math.random(2) == 1 and ("[%q] = %s"):format(name, values.of(field, oddness)) or nil
  end
  if type:find("^{") then return "{ " .. table.concat(fields, ", ") .. " }" end
  return of_kind(pick { "array", "array", "number", "table", "lua_kernel", pick(names) }, oddness)
end

return values
