-- mk.blas. Compiling takes most of the time, so a CPU runs each kernel in few precisions: blas_sweep.lua runs them all.
local cases = require "spec.blas_cases"
local extremes = require "spec.blas_extremes"
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local routines = require "moonkern.blas.routines"
local support = require "spec.support"

local blas, raises, NAN = mk.blas, support.raises, 0 / 0

local function floats(values) return mk.array(values, "float64") end

-- Runs the routines whose names, with the precision in front, match one of some patterns.
local function compare_with_openblas(patterns, fixed)
  for number, case in ipairs(cases.list()) do
    local name, is_chosen = case.letter .. case.routine.name, false
    for pattern in patterns:gmatch("%S+") do
      is_chosen = is_chosen or name:find("^" .. pattern .. "$") ~= nil
    end
    local sizes = name:find("t.sv") and { 0, 1, 37, 90, 720 }
      or name == "sgemv" and { 0, 1, 37, 350 }
      or { 0, 1, 37, 90 }
    if is_chosen then
      it(name .. " agrees with OpenBLAS", function()
        for _, size in ipairs(sizes) do
          for repetition = 1, size < 100 and 4 or 2 do
            cases.check(case, size, number * 100 + repetition + size, fixed)
          end
        end
      end)
    end
  end
end

-- Its diagonal blocks' inverses reach 2^62 or more, and substitution is exact.
local function solves_ill_conditioned()
  it("solves a triangle whose inverse would lose every digit", function()
    local size, random = 700, support.random(3)
    local wanted, total = support.list(size, function() return random(-3, 3) end), 0
    local x = mk.array(
      support.list(size, function(i)
        total = total + wanted[i]
        return 2 * wanted[i] - total
      end),
      "complex64"
    )
    blas.trsv(mk.full({ size, size }, -1, "complex64"), x, { unit = true })
    assert.same(support.list(size, function(i) return { wanted[i], 0 } end), x:totable())
  end)
end

local function takes_extremes(type, names)
  it("keeps a NaN to the results that it is a term of", function()
    for name in names:gmatch("%S+") do
      extremes.level2(name, type, 90, {})
      if name:find("^t") then extremes.level2(name, type, 90, { transpose = true }) end
    end
  end)

  it("solves with a diagonal whose reciprocals are out of range", function() extremes.trsv(type, 600) end)
end

if os.getenv("MOONKERN_EMULATE") then
  return support.each_device(function(device)
    local info = require("moonkern.axis").info(device)
    info.is_cpu = false
    compare_with_openblas("ch.mv ct.mv ct.sv cgbmv cher2? chpr2?", { inc = 1 })
    solves_ill_conditioned()
    takes_extremes("complex64", "gbmv hbmv trmv tbmv tpmv trsv tbsv")
    it("solves with a group for each block", function()
      info.has_warps = true
      local fixed = { inc = 1, layout = netlib.ROW_MAJOR, uplo = netlib.LOWER, trans = netlib.NO_TRANSPOSE }
      for _, case in ipairs(cases.list()) do
        if case.symbol.name == "ctpsv" then cases.check(case, 720, 1, fixed) end
      end
    end)
  end)
end

support.each_device(function(device)
  local info = device:info()
  if not info.is_cpu then
    compare_with_openblas(".*")
    solves_ill_conditioned()
  elseif info.backend == "opencl" then
    compare_with_openblas("haxpy chpmv cher2 strsv", { inc = 1 })
  else
    compare_with_openblas("s.*[^mk] sasum srotm sgemm ssyr2k ct.sv", { inc = 1 })
    compare_with_openblas("cdotc ciamax hgbmv", { inc = 2 })

    it("runs a GPU's kernels", function()
      local folder <close> = support.folder()
      support.write_file(folder.path .. "/cc", '#!/bin/sh\nexec cc "$@" -O0\n')
      local command = "chmod +x %s && MOONKERN_CC=%s MOONKERN_DEVICE=c MOONKERN_EMULATE=1 lua5.4 spec/run.lua %s"
      local compiler = support.quote(folder.path .. "/cc")
      local said, succeeded = support.shell(command:format(compiler, compiler, "spec/blas_spec.lua"))
      assert(succeeded, said)
    end)
  end

  if info.backend == "opencl" and info.is_cpu then return end

  takes_extremes("float32", "gbmv sbmv trmv tbmv tpmv trsv tbsv")

  it("agrees with OpenBLAS on long bands of a few diagonals", function()
    for _, case in ipairs(cases.list()) do
      for seed = 1, case.symbol.name:find("^s[gs]bmv") and case.letter == "s" and 4 or 0 do
        cases.check(case, seed == 1 and 50000 or 1500, seed, { k = 2, kl = 2, ku = 1, inc = 1 })
      end
    end
  end)

  it("moves patches to columns and back", function()
    local random, options =
      support.random(5), { kernel = { 2, 3 }, padding = 1, stride = { 2, 1 }, dilation = { 1, 2 } }
    local image = support.list(2, function()
      return support.list(5, function()
        return support.list(6, function() return random(9) end)
      end)
    end)
    for _, flip in ipairs { false, true } do
      local columns, sums = {}, floats(image):totable()
      for row = 0, 11 do
        local channel, u, v = row // 6 + 1, row // 3 % 2, row % 3
        columns[row + 1] = support.list(12, function(place)
          local i, j = (place - 1) // 4 * 2 + (flip and 1 - u or u), (place - 1) % 4 + (flip and 2 - v or v) * 2
          local value = image[channel][i] and image[channel][i][j]
          if value then sums[channel][i][j] = sums[channel][i][j] + value end
          return value or 0
        end)
      end
      options.flip = flip
      assert.same(columns, blas.im2col(floats(image), mk.full({ 12, 12 }, NAN), options):totable())
      assert.same(sums, blas.col2im(floats(columns), floats(image), options):totable())
    end
  end)

  it("has the routines beyond BLAS", function()
    local x = floats { 3, -7, 1, 7, -1 }
    assert.same({ 3, 2, 3, 4, 2 }, { blas.sum(x), blas.amax(x), blas.amin(x), blas.max(x), blas.min(x) })
    assert.equal(0, blas.imin(mk.zeros(0)))
    assert.same({ 18, 98, 2, 98, 2 }, blas.had(2, x, x, 0, mk.full(5, NAN)):totable())
    assert.same({ 12, 52, 4, 52, 4 }, blas.had(1, x, x, 3, mk.ones(5)):totable())
    local batch = floats { { 1, 2 }, { NAN, 4 }, { 5, 6 } }
    assert.same({ { 3, 5 }, { 1, 1 }, { -4, -5 } }, blas.axpy_batched({ 2, 0, -1 }, batch, mk.ones { 3, 2 }):totable())
    local z = mk.array({ { { 1, 2 }, { 3, 4 } } }, "complex64")
    local copied = blas.omatcopy({ 0, 1 }, z, mk.empty({ 2, 1 }, "complex64"), { transpose = true, conjugate = true })
    assert.same({ { { 2, 1 } }, { { 4, 3 } } }, copied:totable())
  end)

  it("multiplies batches, which may be lists or share a factor", function()
    local function singles(values) return mk.array(values, "float32") end
    local a, b = singles { { { 1, 2 } }, { { 3, 4 } } }, singles { { { 1, 0 }, { 1, 2 } } }
    local c = mk.full({ 2, 1, 2 }, NAN, "float32")
    assert.same({ { { 6, 8 } }, { { 14, 16 } } }, blas.gemm_strided_batched(2, a, b, 0, c):totable())
    local list = { singles { { NAN, NAN } }, singles { { 1, 1 } } }
    assert.equal(list, blas.gemm_batched({ 1, -1 }, { a[1], a[2] }, b, { 0, 10 }, list))
    assert.same({ { { 3, 4 } }, { { 3, 2 } } }, { list[1]:totable(), list[2]:totable() })
  end)

  it("convolves as a product with im2col's columns does", function()
    local images, filters = (mk.range(40) % 7):astype("float64"), mk.range(24):astype("float64")
    images, filters = images:reshape { 1, 2, 5, 4 }, filters:reshape { 2, 2, 2, 3 }
    local options = { padding = 1, stride = { 2, 1 }, flip = true }
    local result = blas.convgemm(images, filters, mk.empty { 1, 2, 3, 4 }, options)
    options.kernel = { 2, 3 }
    local columns = blas.im2col(images[1], mk.empty { 12, 12 }, options)
    assert.same((filters:reshape { 2, 12, 1 } * columns):sum(2):tobytes(), result:tobytes())
  end)

  it("sums float16 in float32", function()
    local x = mk.full(5000, 100, "float16")
    assert.equal(5e7, blas.dot(x, x))
  end)

  it("gives the out-of-place answer where operands overlap", function()
    local x = mk.array({ 1, 2, 3, 4 }, "float32")
    blas.axpy(10, x[{ { 1, 3 } }], x[{ { 2, 4 } }])
    assert.same({ 1, 12, 23, 34 }, x:totable())
    local a, y = mk.array({ { 1, 0, 0 }, { 2, 3, 0 }, { 4, 5, 6 } }, "float32"), mk.ones(3, "float32")
    assert.same({ 7, 10, 15 }, blas.symv(1, a, y, 0, y):totable())
    assert.same({ 4, 23, 77 }, blas.trmv(a, a[3]):totable())
    blas.syr(1, a[2], a)
    assert.same({ { 5, 0, 0 }, { 8, 12, 0 }, { 4, 23, 77 } }, a:totable())
    assert.same({ { 5, 8, 4 }, { 0, 12, 23 }, { 0, 0, 77 } }, blas.omatcopy(1, a, a, { transpose = true }):totable())
    local square = mk.array({ { 1, 2 }, { 3, 4 } }, "float32")
    assert.same({ { 8, 12 }, { 18, 26 } }, blas.gemm(1, square, square, 1, square):totable())
  end)

  it("takes expressions, and matrices with gaps in both dimensions", function()
    local whole = mk.ones({ 3, 4 }, "float32")
    local a, x = whole[{ { 1, 3, 2 }, { 4, 1, -2 } }], mk.array({ 1, 2 }, "float32")
    assert.equal(a, blas.syr(1, x, a, { upper = true }))
    assert.same({ { 1, 3, 1, 2 }, { 1, 1, 1, 1 }, { 1, 5, 1, 1 } }, whole:totable())
    assert.same({ 16, 26 }, blas.symv(1, a, x + x, 0, x, { upper = true }):totable())
  end)

  it("takes a band to be centred", function()
    local a, x = mk.array({ { NAN, 2, -1 }, { -1, 2, -1 }, { -1, 2, NAN } }, "float32"), mk.ones(3, "float32")
    assert.same({ 1, 0, 1 }, blas.gbmv(1, a, x, 0, x:copy()):totable())
  end)

  it(
    "scales the result when there is nothing to sum",
    function() assert.same({ 3, 3 }, blas.gemv(1, mk.zeros { 2, 0 }, mk.zeros(0), 3, mk.ones(2)):totable()) end
  )

  it("compiles nothing for new sizes, and keeps no memory", function()
    local function run(n)
      local a <close> = mk.ones({ n, n }, "float32")
      local y <close> = mk.ones(n, "float32")
      blas.axpy(n, a[1], blas.trsv(a, blas.symv(n, a, y, 0.5, y)))
    end
    run(100)
    collectgarbage()
    local before = mk.stats()
    run(123)
    collectgarbage()
    assert.same({ before.compiles, before.bytes }, { mk.stats().compiles, mk.stats().bytes })
  end)
end)

describe("rotations", function()
  local function buffer(...) return cases.openblas.buffer(("d"):rep(select("#", ...)):pack(...)) end
  local function assert_holds(expected, ...)
    for k, value in ipairs { ... } do
      assert.near(("d"):unpack(cases.openblas.bytes(expected), 8 * k - 7), value, 1e-14 * math.abs(value) + 1e-300)
    end
  end

  it("are OpenBLAS's", function()
    for _, pair in ipairs { { 3, 4 }, { -4, 3 }, { 1, -9 }, { 0, 2 }, { 2, 0 }, { 0, 0 }, { 1e20, -3e20 } } do
      local cells = { buffer(pair[1]), buffer(pair[2]), buffer(0), buffer(0) }
      cases.openblas.drotg(table.unpack(cells))
      for k, value in ipairs { blas.rotg(pair[1], pair[2]) } do
        assert_holds(cells[k], value)
      end
    end
  end)

  it("do not overflow", function() assert.near(5e200, blas.rotg(3e200, 4e200), 1e186) end)

  it("zero a complex number", function()
    assert.same({ 5, 0 }, (blas.rotg({ 3, 0 }, { 4, 0 })))
    local r, _, c, s = blas.rotg({ 3, 4 }, { 0, 12 })
    assert.near(13, math.sqrt(r[1] ^ 2 + r[2] ^ 2), 1e-14)
    assert.near(r[1], c * 3 - s[2] * 12, 1e-14)
    assert.near(r[2], c * 4 + s[1] * 12, 1e-14)
    assert.near(0, c * 12 - (s[1] * 4 - s[2] * 3), 1e-14)
  end)

  it("keep the weighted norm when they are modified, at any scale", function()
    for _, given in ipairs { { 2, 3, 5, 1 }, { 2, 3, 1, 5 }, { 1e-20, 1e-22, 3, 2 }, { 4e20, 2e-9, 1e-16, 7 } } do
      local d1, d2, x1, h = blas.rotmg(table.unpack(given))
      local x, y = given[3], given[4]
      assert.near(1, (h[2] * x + h[4] * y) / x1, 1e-14)
      assert.near(0, h[3] * x + h[5] * y, 1e-14 * math.abs(h[5] * y))
      assert.near(1, d1 * x1 ^ 2 / (given[1] * x ^ 2 + given[2] * y ^ 2), 1e-14)
      assert.is_true(d1 > 2 ^ -24 and d1 < 2 ^ 24 and d2 > 2 ^ -24 and d2 < 2 ^ 24)
    end
    assert.equal(-2, select(4, blas.rotmg(1, 1, 1, 0))[1])
    assert.same({ 0, 0, 0, { -1, 0, 0, 0, 0 } }, { blas.rotmg(-1, 1, 1, 1) })
  end)
end)

describe("a call of mk.blas", function()
  local x, a = mk.zeros(3), mk.zeros { 2, 3 }

  it("is refused at the caller's line, with the cause", function()
    raises("blas_spec.lua:%d+: axpy: 'y' must be an array, got nil", function() blas.axpy(1, x) end)
    raises(
      "gemv: the sizes do not fit: 'a' is 2x3, 'x' is 3, 'y' is 3 %(expected m by n, n, m%)",
      blas.gemv,
      1,
      a,
      x,
      0,
      x
    )
    raises("'a' is 3, 'x' is 3 %(expected n%(n%+1%)/2, n%)", blas.tpmv, x, x)
    raises("dot: 'y' must be a vector, got 2x3 elements", blas.dot, x, a)
    raises("'y' holds float32, but 'x' holds float64", blas.dot, x, mk.zeros(3, "float32"))
    raises("imax takes arrays of float16, float32, float64, got complex64", blas.max, mk.zeros(3, "complex64"))
    raises("scal takes arrays of .*, got int32", blas.scal, 2, mk.zeros(3, "int32"))
    raises("scal: 'alpha' must be a real number, got", blas.scal, { 1, 2 }, x)
    raises("scal: 'alpha' must be a real number, got", blas.scal, "2", x)
    raises("scal takes 2 arguments, got more", blas.scal, 2, x, 1)
    raises("trsv has no option 'lower' %(expected upper, unit, ", blas.trsv, a, x, { lower = true })
    raises("the option 'upper' must be true or false", blas.trsv, a, x, { upper = "U" })
    raises("a band of 3 diagonals cannot have 3 below", blas.gbmv, 1, a, x, 0, mk.zeros(2), { below = 3 })
    raises("needs a column for the main diagonal", blas.tbmv, mk.zeros { 3, 0 }, x)
    raises("the flag 'h%[1%]' must be %-2, %-1, 0 or 1", blas.rotm, x, x, { 2, 0, 0, 0, 0 })
    raises("'alphas' is 3, 'x' is 2x3", blas.axpy_batched, { 1, 2, 3 }, a, a)
    raises("the list 'y' holds both float64 and float32", blas.axpy_batched, { 1 }, a, { x, mk.zeros(3, "float32") })
    local image = mk.zeros { 1, 4, 4 }
    local images = image:reshape { 1, 1, 4, 4 }
    raises("has 1x1 places in an image, but 'result' is 1x1x4x4", blas.convgemm, images, images, images)
    raises("symm: .* %(expected n by n, m by n, m by n%)", blas.symm, 1, a, a, 0, a, { right = true })
    raises("im2col needs the option 'kernel'", blas.im2col, image, a)
    raises("the stride must be in 1%.%.", blas.im2col, image, a, { kernel = 2, stride = 0 })
    raises("fill 4x9, but 'columns' is 2x3", blas.im2col, image, a, { kernel = 2 })
  end)

  it("refuses arrays on two devices", function()
    local devices = mk.devices()
    if #devices < 2 then return pending("there is one device") end
    raises("dot: 'y' is on .*, but 'x' is on ", blas.dot, x:to(devices[1]), x:to(devices[2]))
  end)
end)

describe("libmoonkern_cblas.so", function()
  local testers = require "spec.netlib_testers"

  it("passes Netlib's testers of levels 1 and 2 in float32", function()
    if not testers.are_installed() then return pending("libblas-test is not installed") end
    assert.same({ 12, 16 }, { testers.run("s", "1", "c"), testers.run("s", "2", "c") })
  end)

  it("agrees with OpenBLAS, and serves several threads", function()
    local script = [[
      local cases = require "spec.blas_cases"
      local library = require("cblas").open(require("spec.netlib_testers").library)
      for k, case in ipairs(cases.list()) do
        local is_chosen = case.letter == "s" and (case.routine.name == "gemm" or not case.routine.group.title:find("3"))
        if is_chosen then
          cases.check(case, 37, k, {}, library)
          -- A small call that repeats is replayed, until its scalars change; a larger one works in place.
          for turn = 1, 8 do cases.check(case, 9, k, { alpha = turn < 8 and 0.5 or 3, s = turn // 8 }, library) end
          if case.routine.name:find("^ge") then cases.check(case, 150, k, {}, library) end
        end
      end
      local c = library.buffer(("ff"):pack(3, 4))
      library.sgemv(101, 111, 2, 2, 0, library.buffer(""), 2, library.buffer(""), 1, 2, c, 1)
      assert(library.bytes(c) == ("ff"):pack(6, 8))
      local x, y = library.buffer(("fff"):pack(1, 2, 4)), library.buffer(("f"):pack(100))
      library.saxpy(3, 2, x, -1, y, 0)
      assert(("f"):unpack(library.bytes(y)) == 114)
      assert(library.sdot(3, x, 1, x, -1) == 12 and library.sdot(2, x, 2, x, 1) == 9)
      library.saxpy(3, 2, x, -1, x, 1)
      assert(library.bytes(x) == ("fff"):pack(9, 6, 6))
      library.sswap(2, x, 1, x, 1)
      assert(library.bytes(x) == ("fff"):pack(9, 6, 6))
      -- An operand that overlaps another is copied, as all are for a GPU; a long one with gaps goes in pieces.
      local n, before, after = 300001, {}, {}
      for i = 1, n do before[i], after[i] = ("ff"):pack(i, -1), ("ff"):pack(i + 2 * (n + 1 - i), -1) end
      x = library.buffer(table.concat(before))
      library.saxpy(n, 2, x, 2, x, -2)
      assert(library.bytes(x) == table.concat(after))]]
    local said, succeeded = support.run_lua(script, { MOONKERN_DEVICE = "" })
    assert(succeeded, said)
    local folder <close> = support.folder()
    local command = 'cc -D_GNU_SOURCE -o %s spec/tools/cblas_user.c %s -Wl,-rpath,"$(dirname %s)" -pthread -lm'
      .. " && MOONKERN_DEVICE=c %s"
    local program, library = support.quote(folder.path .. "/user"), support.quote(testers.library)
    said, succeeded = support.shell(command:format(program, library, library, program))
    assert(succeeded, said)
    assert.equal("moonkern: parameter 7 of cblas_sgemv is wrong\n", said)
  end)

  it("sends a large product to a GPU only in a precision that it has", function()
    local said = support.run_lua [[
      local prepare = require("moonkern.blas.serve")({ borrow = function() error("c", 0) end }, false)
      function mk.device() return { info = function() return { is_cpu = false, has_float64 = false } end } end
      function mk.use() error("gpu", 0) end
      local n = 1 << 20
      local given = { 101, 111, 111, n, n, n, 1, "a", n, "b", n, 0, "c", n }
      for letter in ("sdcz"):gmatch(".") do
        local plan = prepare(letter, "gemm", letter, table.unpack(given))
        io.write(select(2, pcall(plan[1], table.unpack(given))), " ")
      end]]
    assert.equal("gpu c gpu c ", said)
  end)
end)

describe("the table of routines", function()
  it("gives every function of mk.blas", function()
    local count = 0
    for name, routine in pairs(blas) do
      count = count + 1
      assert(routines.named[name] and type(routine) == "function", name)
    end
    assert.is_true(count > #routines.list)
  end)

  for kind, path in pairs { annotations = "lua/moonkern/meta/blas.lua", reference = "docs/blas_routines.md" } do
    it("is what " .. path .. " says", function()
      local current = table.concat(require("tools.blas_manual")[kind](), "\n") .. "\n"
      assert(current == support.read_file(path), "run make generate")
    end)
  end
end)
