local mk = require "moonkern"
local support = require "spec.support"
local raises = support.raises

local particle = mk.struct({ { "tag", "int8" }, { "mass", "float64" }, { "velocity", "float32x2" } })

local sources = {
  opencl = [[
typedef REAL real;
typedef float2 pair;
typedef struct { char tag; double mass; pair velocity; } particle;
kernel void saxpy(int n, float a, global const float *x, global float *y) {
  int i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
}
kernel void scale(real a, global real *x) { x[get_global_id(0)] *= a; }
kernel void push(particle kick, global particle *all) {
  global particle *own = all + get_global_id(0);
  own->tag += kick.tag, own->mass += kick.mass, own->velocity += kick.velocity;
}
kernel void reverse(global const int *from, global int *to) {
  local int held[4];
  held[get_local_id(0)] = from[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  to[get_global_id(0)] = held[3 - get_local_id(0)];
}
kernel void spill(int last, global int *out, local int *room) {
  room[last] = 7;
  barrier(CLK_LOCAL_MEM_FENCE);
  *out = room[last];
}]],
  cuda = [[
typedef REAL real;
struct particle { char tag; double mass; float2 velocity; };
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
  if (ID < n) y[ID] += a * x[ID];
}
__global__ void scale(real a, real *x) { x[ID] *= a; }
template <typename T> __global__ void twice(T *x) { x[ID] *= 2; }
extern "C" __global__ void push(particle kick, particle *all) {
  particle *own = all + ID;
  own->tag += kick.tag, own->mass += kick.mass;
  own->velocity.x += kick.velocity.x, own->velocity.y += kick.velocity.y;
}
extern "C" __global__ void reverse(const int *from, int *to) {
  __shared__ int held[4];
  held[threadIdx.x] = from[ID];
  __syncthreads();
  to[ID] = held[3 - threadIdx.x];
}
extern "C" __global__ void spill(int last, int *out) {
  extern __shared__ int room[];
  room[last] = 7;
  __syncthreads();
  *out = room[last];
}]],
}

local declarations = {
  saxpy = { "int32", "float32", "const float32*", "float32*" },
  scale = { "float64", "float64*" },
  reverse = { "const int32*", "int32*" },
  spill = { "int32", "int32*", "local int32*" },
}

describe("a raw program", function()
  support.each_device(function(device)
    local backend = device:backend()
    if backend == "c" then
      it("is refused", function() raises("OpenCL or CUDA device, not on c:1", mk.program, "") end)
      return
    end
    local is_cuda = backend == "cuda"
    local program
    local function kernel(name) return program:kernel(name, is_cuda and declarations[name] or nil) end
    -- A one-kernel program that stores `value` in an int32 array.
    local function storing(value, before)
      local head = is_cuda and 'extern "C" __global__ void store(int *x)' or "kernel void store(global int *x)"
      return ("%s\n%s { *x = %s; }"):format(before or "", head, value)
    end
    local function stored(text, options)
      local x = mk.zeros(1, "int32")
      mk.program(text, { options = options }):kernel("store", { "int32*" }):launch(1, x)
      return x[1]
    end
    setup(function() program = mk.program(sources[backend], { options = "-DREAL=double", device = device }) end)

    it("converts arguments by their types", function()
      local saxpy, x, y = kernel("saxpy"), mk.array({ 1, 2, 3 }, "float32"), mk.ones(3, "float32")
      saxpy:launch(3, 3.0, 2, x, y)
      saxpy:launch(3, 2, 0.5, y, y)
      assert.same({ 4.5, 7.5, 7 }, y:totable())
      raises("expected int32, got 2.5", saxpy.launch, saxpy, 3, 2.5, 2, x, y)
      raises("array of float32, got one of float64", saxpy.launch, saxpy, 3, 3, 2, mk.ones(3), y)
      raises("strided", saxpy.launch, saxpy, 2, 2, 2, x[{ { 1, 3, 2 } }], y)
      assert.equal(device, program:device())
    end)

    it("never masks work-items", function()
      local saxpy, y = kernel("saxpy"), mk.ones(3, "float32")
      raises("does not divide", saxpy.launch, saxpy, { global_size = 3, local_size = 2 }, 3, 1, y, y)
      saxpy:launch({ global_size = 3, local_size = 2, round = true }, 3, 1, y, y)
      saxpy:launch(0, 3, 1, y, y)
      saxpy:launch(1, 0, 1, mk.zeros(0, "float32"), y)
      assert.same({ 2, 2, 2 }, y:totable())
    end)

    it("takes a global offset where the language has one", function()
      local saxpy, y = kernel("saxpy"), mk.ones(3, "float32")
      local function launch() saxpy:launch({ global_size = 1, offset = 2 }, 3, 1, y, y) end
      if is_cuda then return raises("no global offset", launch) end
      launch()
      assert.same({ 1, 1, 2 }, y:totable())
    end)

    it("sees through typedefs and C++ names", function()
      local x = mk.array({ 1, 2 }, "float64")
      kernel("scale"):launch(2, 0.1, x)
      assert.same({ 0.1, 0.2 }, x:totable())
      if not is_cuda then return end
      program:kernel("twice<double>", { "float64*" }):launch(2, x)
      assert.same({ 0.2, 0.4 }, x:totable())
    end)

    it("takes declared structs, and checks their size", function()
      local all = mk.full(2, { 1, 2.5, { 3, 4 } }, particle)
      program
        :kernel("push", { particle, particle .. "*" })
        :launch(2, { tag = 1, mass = 0.25, velocity = { 1, 2 } }, all)
      assert.same({ tag = 2, mass = 2.75, velocity = { 4, 6 } }, all[2])
      local short = mk.struct({ { "tag", "int8" }, { "mass", "float32" } })
      raises("takes 24 bytes", program.kernel, program, "push", { short, particle .. "*" })
      raises(is_cuda and "list them" or "'kick'.*declare it with mk.struct", program.kernel, program, "push")
    end)

    it("refuses a wrong name or declaration", function()
      raises("kernel 'absent': the program has no such kernel", program.kernel, program, "absent", {})
      local five = { "int32", "float32", "float32*", "float32*", "int32" }
      raises("4 parameters, but 5 are declared", program.kernel, program, "saxpy", five)
      local wide = { "int32", "float64", "float32*", "float32*" }
      raises(is_cuda and "takes 4 bytes" or "declared as float64", program.kernel, program, "saxpy", wide)
      raises("expected a list of types", program.kernel, program, "saxpy", { n = "int32" })
      raises("unknown key 'option'", mk.program, "", { option = "-DN" })
    end)

    it("takes contiguous views that start anywhere", function()
      local m = mk.array({ { 1, 2, 3 }, { 10, 20, 30 }, { 0, 0, 0 } }, "float32")
      kernel("saxpy"):launch(2, 2, 2, m[1][{ { 2, 3 } }], m[2])
      assert.same({ { 1, 2, 3 }, { 14, 26, 30 }, { 0, 0, 0 } }, m:totable())
    end)

    it("takes such views in a kernel that declares local arrays", function()
      local reverse, space = kernel("reverse"), { global_size = 4, local_size = 4 }
      local x = mk.array({ 0, 1, 2, 3, 4, 0, 0, 0, 0, 9 }, "int32")
      reverse:launch(space, x[{ { 2, 5 } }], x[{ { 6, 10 } }])
      assert.same({ 0, 1, 2, 3, 4, 4, 3, 2, 1, 9 }, x:totable())
      reverse:launch(space, x[{ { 2, 5 } }], x[{ { 2, 5 } }])
      assert.same({ 0, 4, 3, 2, 1, 4, 3, 2, 1, 9 }, x:totable())
      local function overlapping() reverse:launch(space, x[{ { 2, 5 } }], x[{ { 3, 6 } }]) end
      if not is_cuda then return raises("'from' and 'to' overlap", overlapping) end
      overlapping()
      assert.same({ 0, 4, 1, 2, 3, 4, 3, 2, 1, 9 }, x:totable())
    end)

    it("gets nearly all of the device's local memory, and no more", function()
      local spill, out, count = kernel("spill"), mk.zeros(1, "int32"), device:info().local_memory // 4
      raises("local memory", spill.launch, spill, 1, 0, out, mk.local_memory("int32", count + 1))
      spill:launch(1, count - 257, out, mk.local_memory("int32", count - 256))
      assert.equal(7, out[1])
    end)

    it("passes a buffer that has the handle of a freed one", function()
      local scale, info = kernel("scale"), device:info()
      local unpooled = math.min(info.memory // 8, info.is_cpu and 1 << 30 or math.huge) + 8
      if unpooled > info.largest_allocation then return pending("this device pools every array") end
      for round = 1, 2 do
        local x <close> = mk.zeros(unpooled // 8)
        x[1] = round
        scale:launch(1, 2, x)
        assert.equal(2 * round, x[1])
      end
    end)

    it("refuses arrays on another device", function()
      local scale = kernel("scale")
      raises("compiled for " .. device:selector() .. ".*is on c:1", scale.launch, scale, 1, 2, mk.ones(1, nil, "c"))
    end)

    it("returns all of the compiler's messages, with their lines", function()
      local message = raises("does not compile", mk.program, storing("first_unknown;\n*x = second_unknown", "\n"))
      assert.matches("[:(]3[:)][^\n]*first_unknown", message)
      assert.matches("[:(]4[:)][^\n]*second_unknown", message)
    end)

    it("reads text as editors save it", function()
      local text = "\u{FEFF}// déjà vu\r\n#define SUM 1 + \\\r\n 2\r\n" .. storing("SUM") .. " // no newline"
      assert.equal(3, stored(text))
    end)

    it("never serves text that includes a file from a cache", function()
      local folder <close> = support.folder()
      for value = 1, 2 do
        support.write_file(folder.path .. "/value.h", "#define VALUE " .. value)
        assert.equal(value, stored(storing("VALUE", '#include "value.h"'), "-I" .. folder.path))
      end
    end)

    it("compiles once, and its kernels outlive it", function()
      local compiles = mk.stats().compiles
      local again = mk.program(sources[backend], { options = "-DREAL=double" })
      assert.equal(compiles, mk.stats().compiles)
      local saxpy, y = again:kernel("saxpy", declarations.saxpy), mk.ones(1, "float32")
      again:close()
      again:close()
      raises("the program is closed", again.kernel, again, "saxpy")
      saxpy:launch(1, 1, 2, y, y)
      saxpy:close()
      assert.equal(3, y[1])
    end)
  end)
end)
