--- Compiles the prompt's entries as if they were one chunk, so that a `local` lasts.
---
--- An entry becomes a function inside a block that declares the earlier locals that it names, and its upvalues are then
--- joined to theirs. It ends by handing over a closure for each name in its text, and those that hold a local are kept.
local debug, load, pairs, table = debug, load, pairs, table -- an entry may assign to any global

local KEYWORDS = {}
for word in
  ([[and break do else elseif end false for function goto if in local nil not or repeat return then true
  until while]]):gmatch("%a+")
do
  KEYWORDS[word] = true
end

local scope = { KEYWORDS = KEYWORDS }

local holders = {} ---@type table<string, function> by a local's name, a function whose one upvalue it is

---@param closures table<string, function>
local function keep(closures)
  for name, closure in pairs(closures) do
    if debug.getupvalue(closure, 1) == name then holders[name] = closure end
  end
end

--- The value of each local.
---@return table<string, any>
function scope.locals()
  local values = {}
  for name, holder in pairs(holders) do
    values[name] = holder()
  end
  return values
end

--- Outside every block, `<close>` would close at the entry's end, and a `<const>` may leave no variable to keep.
---@param text string
---@return string
local function without_outer_attributes(text)
  local function blank(at, attribute, word)
    local is_outer = (word == "close" or word == "const")
      and load(text:sub(1, at - 1) .. attribute .. " = nil", "", "t")
    return is_outer and attribute:gsub("%S", " ") or nil
  end
  return (text:gsub("()(<%s*(%a+)%s*>)", blank))
end

--- For text that compiles by itself.
---@param text string
---@param chunk_name string
---@return function?
---@return string? reason
local function compile(text, chunk_name)
  local seen, earlier, closures = { _ENV = true }, { "keep_locals" }, {}
  for name in text:gmatch("%f[%w_][%a_][%w_]*") do
    if not KEYWORDS[name] and not seen[name] then
      earlier[#earlier + 1] = holders[name] and name or nil
      closures[#closures + 1] = ("%s = function() return %s end"):format(name, name)
    end
    seen[name] = true
  end
  -- A variable to close rules out a tail call, after which an error could not name the entry's line.
  local opening = ("local %s = ... return function(...) local no_tail_call <close> = nil; "):format(
    table.concat(earlier, ",")
  )
  local function enclose(body) return load(opening .. body .. "\nend", chunk_name, "t") end
  -- Nothing can follow a `return`, and then the entry's locals end with it.
  local keeping = without_outer_attributes(text) .. ("\n;keep_locals{%s}"):format(table.concat(closures, ","))
  local outer, reason = text:find("%f[%w_]local%f[^%w_]") and enclose(keeping), nil
  if not outer then
    outer, reason = enclose(text)
  end
  if not outer then return nil, reason end
  local entry = outer(keep)
  for index = 1, debug.getinfo(entry, "u").nups do
    local holder = holders[debug.getupvalue(entry, index)]
    if holder then debug.upvaluejoin(entry, index, holder, 1) end
  end
  return entry
end

--- An entry is an expression, whose values its function returns, or statements.
---@param text string
---@param chunk_name string
---@return function?
---@return string? reason
---@return boolean? is_unfinished whether more lines could mend it
function scope.compile(text, chunk_name)
  local is_expression, as_expression = load("return " .. text, chunk_name, "t")
  if is_expression then return compile("return " .. text, chunk_name) end
  local is_statement, as_statement = load(text, chunk_name, "t")
  if is_statement then return compile(text, chunk_name) end
  local function is_unfinished(reason) return reason:sub(-5) == "<eof>" end
  if is_unfinished(as_expression) and not is_unfinished(as_statement) then return nil, as_expression, true end
  return nil, as_statement, is_unfinished(as_statement)
end

return scope
