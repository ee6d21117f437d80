--- Writes files as the C table that csrc/bind/embedded.h declares.
---
---     lua5.4 tools/embed.lua FILE...
local entries = {}

print('#include "bind/embedded.h"\n')
for k, path in ipairs(arg) do
  local file <close> = assert(io.open(path, "rb"))
  local bytes = file:read("a"):gsub(".", function(byte) return byte:byte() .. (byte == "\n" and ",\n" or ",") end)
  print(("static const unsigned char text%d[] = {\n%s};"):format(k, bytes))
  entries[k] = ('    {"%s", text%d, sizeof text%d},\n'):format(path, k, k)
end
print(("const mk_embedded_file mk_embedded_files[] = {\n%s    {NULL, NULL, 0}};"):format(table.concat(entries)))
