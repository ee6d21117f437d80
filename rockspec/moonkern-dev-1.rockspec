rockspec_format = "3.0"
package = "moonkern"
version = "dev-1"
source = { url = "git+file://." }
description = {
  summary = "GPU programming for Lua 5.4",
  detailed = "Builds kernels as trees or from Lua functions, prints them as OpenCL C, CUDA C or C, and launches them.",
  license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
external_dependencies = {
  OPENCL = { header = "CL/cl.h" },
  XXHASH = { header = "xxhash.h" },
}
build = {
  type = "make",
  install_target = "install-module",
  variables = {
    BUILD = "build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    INST_LIBDIR = "$(LIBDIR)",
    INST_LUADIR = "$(LUADIR)",
  },
}
