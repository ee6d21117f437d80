local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, symbols = mk.ast, trees.symbols

local n, i = symbols("int32", "n", "i")
local a, x, y = A.symbol("a", "float32"), A.symbol("x", "const float32*"), A.symbol("y", "float32*")
local saxpy = A.kernel("saxpy", { n, a, x, y }, {
  A.declare(i, A.get_global_id(0)),
  A.when(A.lt(i, n), { A.assign(y[i], a * x[i] + y[i]) }),
})

describe("printed source", function()
  for _, dialect in ipairs { "opencl", "cuda", "c" } do
    it("is checked by an independent " .. dialect .. " compiler", function()
      if not trees.has_compiler(dialect) then return pending("no compiler for " .. dialect) end
      trees.assert_compiles(saxpy, { dialect })
      assert.has_error(function() trees.kernel("bad", {}, A.verbatim("int unused = 1;")) end)
    end)
  end

  it("reads as a person would write it", function()
    local body = "\n    if (i < n) {\n        y[i] = a * x[i] + y[i];\n    }\n}\n"
    assert.equal(
      "__kernel void saxpy(int n, float a, __global const float *x, __global float *y) {\n"
        .. "    int i = get_global_id(0);"
        .. body,
      saxpy:source("opencl")
    )
    assert.equal(
      'extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {\n'
        .. "    int i = blockIdx.x * blockDim.x + threadIdx.x;"
        .. body,
      saxpy:source("cuda")
    )
    assert.matches("#pragma omp parallel for\n", saxpy:source("c"))
  end)

  it("draws no warning from plain outcomes, hints, tables or odd text", function()
    local out, byte, real = A.symbol("out", "int8*"), A.symbol("byte", "uint8"), A.symbol("real", "float32")
    local row = A.symbol("row", "constant int32*")
    trees.kernel("isdigit", { out, n, byte, real }, {
      A.unroll(A.while_loop(A.gt(out[0], 0), A.update(out[0], "-", 1))),
      A.unroll(A.for_range(i, 0, 8, n, A.assign(out[i], 1)), 2),
      A.assign(out[0], A.lt(byte, 300) + A.ge(byte, 0) + A.eq(A.lt(n, 1), 5)),
      A.assign(out[1], A.constant(0x7fffffff, "int32") + 300),
      A.assign(real, real // 0),
      A.assign(out[2], A.func("first", { row }, "int32", A.ret(row[0]))(A.table("list", "int32", { 1 }))),
      A.printf(""),
      A.comment("\xff \xe9 é"),
    })
  end)

  it("copies volatile vectors and structs", function()
    local record = mk.struct { { "list", "int32[2]" }, { "z", "complex64" } }
    local v, r = A.symbol("v", "volatile float32x4*"), A.symbol("r", "volatile " .. record .. "*")
    local own = A.symbol("own", "volatile float32x4")
    trees.kernel("copies", { v, r }, {
      A.declare(own, v[3]),
      A.assign(v[0], v[1] + own),
      A.assign(v[0].xy, v[1].zw),
      A.assign(r[0], r[1]),
      A.assign(r[0].z, r[1].z * v[0].x),
    })
  end)

  it("holds only the helpers and pragmas that it uses", function()
    local wide = A.symbol("wide", "float64*")
    local text = A.kernel("k", { n, i, wide }, A.assign(wide[n // i], 1)):source("opencl")
    assert.matches("^#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n\nstatic int floor_div_int32", text)
    assert.is_nil(text:find("floor_mod"))
    assert.is_nil(saxpy:source("c"):find("math.h"))
  end)

  it(
    "shows the checks on request",
    function() assert.matches("if %(%(ulong%)i >= %(ulong%)x_size%)", saxpy:source("opencl", { checked = true })) end
  )

  it("is the same in a locale with a decimal comma", function()
    local kernel = A.kernel("k", { y }, A.assign(y[0], y[1] * 0.1 + 1e-30))
    local plain = kernel:source("c")
    if not os.setlocale("de_DE.UTF-8") then return pending("the de_DE locale is not installed") end
    finally(function() os.setlocale("C") end)
    assert.equal(plain, A.kernel("k", { y }, A.assign(y[0], y[1] * 0.1 + 1e-30)):source("c"))
    assert.matches("0.1f + 1e-30f", plain, 1, true)
  end)

  it("needs no device", function()
    local script = [[
      local A = mk.ast
      print(A.kernel("k", {}, {}):source("cuda"))
      print(select(2, mk.device("opencl")))]]
    local said = support.run_lua(script, { OCL_ICD_VENDORS = "/nonexistent", OCL_ICD_FILENAMES = "" })
    assert.matches("__global__ void k.*pocl%-opencl%-icd", said)
  end)

  it(
    "names the dialects",
    function() support.raises('"opencl", "cuda" or "c", got the string "metal"', A.source, saxpy, "metal") end
  )
end)

support.each_device(function()
  it("keeps literals exact", function()
    local reals = { 0.1, 1 / 3, -0.0, 5e-324, 1.7976931348623157e308, 2 ^ 53 + 2, 1e22, math.huge, -math.huge, 0 / 0 }
    local singles = { 0.1, 16777216, 3.4028234663852886e38, 1.401298464324817e-45, 1 / 3, -math.huge }
    local integers = { math.mininteger, math.maxinteger, -2147483648, 2147483648, -1 }
    local lists, types = { reals, singles, integers, integers }, { "float64", "float32", "int64", "uint64" }
    local parameters, body, arrays = {}, {}, {}
    for k, list in ipairs(lists) do
      parameters[k], arrays[k] = A.symbol("out", types[k] .. "*"), mk.zeros(2 * #list, types[k])
      local constants = A.table("constants", types[k], list)
      for at, value in ipairs(list) do
        body[#body + 1] =
          { A.assign(parameters[k][at - 1], value), A.assign(parameters[k][#list + at - 1], constants[at - 1]) }
      end
    end
    trees.kernel("literals", parameters, body):launch(1, table.unpack(arrays))
    for k, list in ipairs(lists) do
      for at, got in ipairs(arrays[k]:totable()) do
        local value, format = list[(at - 1) % #list + 1], ({ "d", "f", "j", "j" })[k]
        assert(value ~= value and got ~= got or format:pack(value) == format:pack(got), ("%s: %s"):format(value, got))
      end
    end
  end)

  it("renames what clashes, and keeps users' text as text", function()
    local names = [[float int kernel global local half class new this min sqrt sqrtf float4 uint threadIdx M_PI NAN NULL
      int32_t get_global_id barrier restrict linux y1 step x x x_2 __x _X 2x é a-b floor_div_int32 item0 group0 my_int
      fault_record ]]
    local record = mk.struct { name = "select", { "int", "int32" }, { "my_int", "int32" }, { "NAN", "int32" } }
    local out, value = A.symbol('out"; */ \\', "int32*"), A.symbol("union", record)
    local body, total, count = { A.comment("ends in \\\n*/ and ??/\r\n#error"), A.declare(value, { 1, 2, 3 }) }, 0, 0
    for name in names:gmatch("%S+") do
      local symbol = A.symbol(name, "int32")
      count = count + 1
      body[#body + 1], total = A.declare(symbol, A.min(out[0] + count, 100)), total + symbol
    end
    local twice = A.func("exp", { n }, "int32", A.ret(2 * n // 6))
    body[#body + 1] = A.assign(out[0], twice(total) + value.int + value.my_int * value.NAN)
    for _, name in ipairs { "main", "dot product", "step" } do
      local kernel, result = trees.kernel(name, { out }, body), mk.zeros(1, "int32")
      if name == "main" then
        kernel:launch(1, result)
        assert.equal(count * (count + 1) // 6 + 7, result[1])
      end
    end
  end)

  it("prints from a kernel", function()
    local script = [[
      local A = mk.ast
      local n, x = A.symbol("n", "int64"), A.symbol("x", "float32")
      local format = "%s|%d|%5.2f|%lx|%d|%c|100%% \"??/\" é\n"
      A.kernel("hello", { n, x }, A.printf(format, "50% %d", n, x, 255, A.gt(x, 0), 65)):launch(1, -1 << 40, 2.5)
      mk.wait()]]
    local said = support.run_lua(script, { MOONKERN_DEVICE = mk.zeros(1):device():selector() })
    assert.equal('50% %d|-1099511627776| 2.50|ff|1|A|100% "??/" é\n', said)
  end)
end)
