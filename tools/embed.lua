--- Writes Lua files under lua/ as the C table that cblas/sources.h declares.
---
---     lua5.4 tools/embed.lua FILE...
local entries = {}

print('#include "sources.h"\n')
for k, path in ipairs(arg) do
  local file <close> = assert(io.open(path, "rb"))
  local bytes = file:read("a"):gsub(".", function(byte) return byte:byte() .. (byte == "\n" and ",\n" or ",") end)
  local module = path:match("^lua/(.*)%.lua$"):gsub("/init$", ""):gsub("/", ".")
  print(("static const unsigned char text%d[] = {\n%s};"):format(k, bytes))
  entries[k] = ('    {"%s", "@%s", text%d, sizeof text%d},\n'):format(module, path, k, k)
end
print(("const mk_lua_source mk_lua_sources[] = {\n%s    {NULL, NULL, NULL, 0}};"):format(table.concat(entries)))
