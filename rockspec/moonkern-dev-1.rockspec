rockspec_format = "3.0"
package = "moonkern"
version = "dev-1"
-- `luarocks make` needs no source. `make rock` puts the checkout's own address here, in a copy.
source = { url = "git+file://." }
description = {
  summary = "GPU programming for Lua 5.4",
  detailed = "Builds kernels as trees or from Lua functions, prints them as OpenCL C, CUDA C or C, and launches them.",
  license = "MIT",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
external_dependencies = {
  ISL = { header = "isl/ctx.h" },
  OPENCL = { header = "CL/cl.h" },
  EDIT = { header = "histedit.h" },
  JPEG = { header = "jpeglib.h" },
  PNG = { header = "png.h" },
  XXHASH = { header = "xxhash.h" },
}
build = {
  type = "make",
  build_target = "module",
  install_target = "install-module",
  install = { bin = { moonkern = "command/moonkern.lua" } },
  variables = {
    LUA = "$(LUA)",
    BUILD = "build/rock",
    CFLAGS = "$(CFLAGS)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    INST_LIBDIR = "$(LIBDIR)",
    INST_LUADIR = "$(LUADIR)",
  },
}
