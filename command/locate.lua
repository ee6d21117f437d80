--- Writes the command, so that it looks for its modules in the given folders first.
---
---     lua5.4 command/locate.lua MAKE_FOLDER LUA_FOLDER C_FOLDER < command/moonkern.lua
local here, lua_folder, c_folder = ...

---@param folder string
---@return string
local function absolute(folder) return folder:find("^/") and folder or here .. "/" .. folder end

lua_folder, c_folder = absolute(lua_folder), absolute(c_folder)
assert(not (lua_folder .. c_folder):find("[;?]"), "Lua's paths cannot hold a folder with ; or ?")
io.write(io.read("L", "L"))
print(("package.path = %q .. package.path"):format(("%s/?.lua;%s/?/init.lua;"):format(lua_folder, lua_folder)))
print(("package.cpath = %q .. package.cpath"):format(c_folder .. "/?.so;"))
io.write(io.read("a"))
