-- The package's tuning results still apply. If they do not, make them again with tools/tune_gemm.lua.
local mk = require "moonkern"

local choice = require "moonkern.tune.choice"
local choices = require "moonkern.blas.gemm_choice"
local format = require "moonkern.tune.format"
local store = require "moonkern.tune.store"

local H100 = "-nvidia-h100-80gb-hbm3"
local FOLDERS = { "cuda" .. H100, "opencl" .. H100, "c-avx2", "opencl-avx2", "c-avx512", "opencl-avx512" }

-- The tuning problem for a product of that shape, whose memory is never touched.
local function problem_for(shape)
  local function matrices(rows, columns, is_turned)
    local x = mk.empty(is_turned and { shape.count, columns, rows } or { shape.count, rows, columns }, shape.type, "c")
    return is_turned and x:transpose(1, 3, 2) or x
  end
  local a, b = matrices(shape.m, shape.k, shape.a == "outer"), matrices(shape.k, shape.n, shape.b == "depth")
  return choices.tuning_problem(a, b, matrices(shape.m, shape.n))
end

describe("the shipped results for gemm", function()
  for _, folder in ipairs(FOLDERS) do
    it("have today's version, shapes and candidates in " .. folder, function()
      local records = assert(store.read(("lua/moonkern/tune/shipped/%s/gemm.txt"):format(folder)))
      local known = { ['{kernel="default"}'] = true, ['{kernel="cublas"}'] = folder:find("^cuda") ~= nil }
      for _, p in ipairs(require("moonkern.blas.gemm_" .. (folder:find("avx") and "cpu" or "gpu")).candidates()) do
        known[format.spell(p)] = true
      end
      assert.is_true(#records >= 10)
      for _, record in ipairs(records) do
        assert.equal(tostring(choices.VERSION), record.version)
        assert.same(record.shape, problem_for(record.shape).shape)
        assert(known[format.spell(record.parameters)], format.line(record))
      end
    end)
  end

  it("decide this processor's products near a tuned shape, and no others", function()
    local records = store.shipped("gemm", mk.device("c"))
    if not records[1] then return pending("none are for this processor") end
    for _, record in ipairs(records) do
      local problem = problem_for(record.shape)
      assert.is_true(problem.constraint(record.parameters, record.shape, mk.device("c"):info()))
    end
    local problem = problem_for { type = "float32", m = 1000, n = 1100, k = 1200, count = 1 }
    assert.is_table(choice("gemm", "c", problem.shape, problem))
    problem = problem_for { type = "float32", m = 1000, n = 30, k = 9, count = 1 }
    assert.is_nil(choice("gemm", "c", problem.shape, problem))
  end)
end)
