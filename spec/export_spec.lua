-- mk.export. spec/export_sweep.lua has more kinds of kernel, and clang.
local cases = require "spec.export_cases"
local exporting = require "spec.export_support"
local mk = require "moonkern"
local support = require "spec.support"

local A, raises = mk.ast, support.raises

describe("mk.export", function()
  local previous
  setup(function() previous = mk.use("c") end)
  teardown(function() mk.use(previous or "c") end)

  exporting.each_target(function(dialect, number)
    it(("gives what Lua gives, from several exports in one program, on %s %d"):format(dialect, number), function()
      local chosen = dialect == "c" and { cases.stencil(), cases.groups() } or { cases.driver_calls(dialect) }
      table.move({ cases.saxpy(), cases.host() }, 1, 2, #chosen + 1, chosen)
      exporting.check(dialect, number, chosen)
    end)
  end, function() pending("runs the CUDA form: skipped, since there is no CUDA device") end)

  local x = mk.zeros(4, "float32", "c")
  local double = mk.kernel(function(from, to) to[mk.global_id()] = 2 * from[mk.global_id()] end, { name = "twice" })
  local function text_of(subject, dialect, ...)
    local folder <close> = support.folder()
    local header, source = mk.export(subject, { name = "f", dialect = dialect, directory = folder.path }, ...)
    return support.read_file(source), support.read_file(header):gsub("%s+", " ")
  end

  it("declares the fixed signature, and leaves out what is not a number or an array", function()
    local kernel = mk.kernel(function(a, n, f, s, b, flag)
      local i, j = mk.global_id()
      if flag then b[i] = f(a[i][j]) * s + n end
    end)
    local _, header = text_of(kernel, "cuda", x:reshape({ 2, 2 }), 1, math.sin, 0.5, x, true)
    local sizes = "int64_t global_size1, int64_t global_size2, const float *a, int64_t a_size1, int64_t a_size2"
    assert.truthy(header:find("int f(" .. sizes .. ", int64_t n, double s, float *b, int64_t b_size);", 1, true))
  end)

  it("is called from C++ and from threads, and starts again after a close", function()
    local folder <close> = support.folder()
    exporting.compile(folder.path, "c", { name = "dot", subject = double, { x, x } }, { "gcc" })
    support.write_file(
      folder.path .. "/main.cc",
      [[
      #include "dot.h"
      int main() {
        int wrong = dot(1, nullptr, 1, nullptr, 1) != 1 || dot(0, nullptr, 0, nullptr, 0) || dot_open(1) != 1;
        #pragma omp parallel for num_threads(4) reduction(+ : wrong)
        for (int k = 0; k < 400; k++) {
          float from[] = {1, float(k)}, to[2];
          if (k % 50 == 0) dot_close();
          wrong += k % 3 ? dot(2, from, 2, to, 2) || to[1] != 2 * k || *dot_error() : dot(3, from, 2, to, 2) != 2;
        }
        return wrong;
      }]]
    )
    exporting.quietly(folder.path, "g++ -Wall -Wextra -Wpedantic -fopenmp main.cc dot.o && ./a.out")
  end)

  it("copies in no array that every work-item overwrites", function()
    local function may_skip(fn) return text_of(mk.kernel(fn), "cuda", x):find("%? MK_OVERWRITES") ~= nil end
    assert.is_true(may_skip(function(y) y[mk.global_id()] = 1 end))
    assert.is_false(may_skip(function(y) y[mk.global_id() + 1] = 1 end))
    assert.is_false(may_skip(function(y) y[mk.global_id()] = y[1] end))
    assert.is_false(may_skip(function(y)
      if mk.global_id() == 2 then return end
      y[mk.global_id()] = 1
    end))
  end)

  it("takes any object that gives a host function, with another for CPUs", function()
    local y = A.symbol("y", "float32[]")
    local function host(name)
      return A.func("f", { y }, "void", A.launch(A.kernel(name, { y }, A.assign(y[0], #name)), 1, y))
    end
    local source = text_of({ host_function = function() return host("wide"), host("small") end }, "opencl")
    assert.truthy(source:find("mk_wide_gpu") and source:find("mk_small_cpu"))
    assert.falsy(source:find("mk_wide_cpu") or source:find("mk_small_gpu"))
    assert.matches("int f%(float %*y, int64_t y_size%) {", host("wide"):source("cuda"))
  end)

  it("refuses bad options at the caller's line, and leaves existing files whole", function()
    local folder <close> = support.folder()
    local function export(options, subject, ...)
      options.dialect, options.directory = options.dialect or "c", options.directory or folder.path
      mk.export(subject or double, options, table.unpack(subject and { ... } or { x, x }))
    end
    for _, name in ipairs({ "", "2x", "a b", "../f", "f\0", "_f", ("f"):rep(101) }) do
      raises("^spec/export_spec.lua:%d+: mk.export: the name must be a C identifier", export, { name = name })
    end
    for _, name in ipairs({ "int", "class", "main", "malloc", "sqrtf", "size_t", "mk_open", "mk", "clFinish" }) do
      raises("is taken by C", export, { name = name })
    end
    raises('the dialect must be "opencl", "cuda" or "c", got metal', export, { dialect = "metal" })
    raises("no option 'folder'", export, { folder = "." })
    raises("cannot write .*/none/twice.h: No such file", export, { directory = folder.path .. "/none" })
    raises("local_size has 2", export, { local_size = { 2, 2 } })
    raises("takes a kernel, a parallel function or a host function", export, {}, print)
    raises("the example for 'x' does not fit", export, {}, cases.saxpy().subject, 1, 1, 1, x)
    raises("'x' is written, so it must be an argument", export, {}, mk.kernel(function() x[1] = 1 end))
    raises('uses A.cuda is exported only as "cuda"', export, { dialect = "opencl" }, cases.driver_calls("cuda").subject)

    support.write_file(folder.path .. "/twice.h", "old")
    support.shell("mkdir " .. support.quote(folder.path .. "/twice.c"))
    raises("cannot write .*twice.c: Is a directory", export, {})
    assert.equal("old", support.read_file(folder.path .. "/twice.h"))
    assert.equal("twice.c\ntwice.h\n", (support.shell("ls -A " .. support.quote(folder.path))))
  end)

  it("checks the drivers' calls as they are built", function()
    local buffer, y = A.symbol("buffer", "cl_mem"), A.symbol("y", "const float32[]")
    local kernel = cases.saxpy().subject
    raises("expected a symbol of type cuda_memory, got a cl_mem", A.cuda.write, buffer, y)
    raises("read: the array is const", A.opencl.read, buffer, y)
    raises("write has no option 'events'", A.opencl.write, buffer, y, { events = {} })
    raises("expected a symbol of type cl_event", A.opencl.write, buffer, y, { wait = { buffer } })
    raises("'saxpy' has no argument 4", A.opencl.set_argument, kernel, 4, 1)
    raises("2.5 is not a value of type int32", A.opencl.set_argument, kernel, 0, 2.5)
    raises("but offset has 2", A.opencl.ndrange, kernel, { global_size = 1, offset = { 0, 0 } })
    raises("takes 4 arguments, got 0", A.cuda.launch, kernel, { grid = 1, block = 1 })
    raises("holds host code", A.kernel, "k", {}, A.opencl.finish())
    raises("can only be exported", A.run, A.func("f", {}, "void", A.opencl.finish()))
  end)
end)
