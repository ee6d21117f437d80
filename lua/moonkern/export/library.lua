--- Picks the paragraphs of the C library (csrc/export/library.h) that a file needs.
local core = require "moonkern.core.export" ---@type moonkern.core.export

local library = {}

local NAME = "%f[%w_][mM][kK]_[%w_]+"

---@class moonkern.export.paragraph
---@field text string
---@field uses moonkern.export.paragraph[]

---@class moonkern.export.index
---@field names string[]
---@field defining table<string, moonkern.export.paragraph>
---@field [integer] moonkern.export.paragraph

---@type table<string, moonkern.export.index>
local indexes = {}

---@param dialect moonkern.dialect
---@return moonkern.export.index
local function index_of(dialect)
  if indexes[dialect] then return indexes[dialect] end
  local index = { names = {}, defining = {} }
  for _, file in ipairs(core.library(dialect)) do
    for text in (file .. "\n"):gmatch("(.-\n)\n") do
      local paragraph = { text = text, uses = {} }
      for name in text:gsub("/%*.-%*/", ""):gmatch(NAME) do
        if not index.defining[name] then
          index.defining[name], index.names[#index.names + 1] = paragraph, name
        end
        paragraph.uses[#paragraph.uses + 1] = index.defining[name]
      end
      index[#index + 1] = paragraph
    end
  end
  indexes[dialect] = index
  return index
end

--- Every name that the library may define.
---@param dialect moonkern.dialect
---@return string[]
function library.names(dialect) return index_of(dialect).names end

--- The system headers, and then the definitions that the code needs.
---@param dialect moonkern.dialect
---@param code string
---@return string, string
function library.link(dialect, code)
  local index, is_needed, headers, definitions = index_of(dialect), {}, {}, {}
  local function need(paragraph)
    if not paragraph or is_needed[paragraph] then return end
    is_needed[paragraph] = true
    for _, other in ipairs(paragraph.uses) do
      need(other)
    end
  end
  for name in code:gsub("\\.", ""):gsub('"[^"\n]*"', ""):gsub("//[^\n]*", ""):gmatch(NAME) do
    need(index.defining[name])
  end
  for _, paragraph in ipairs(index) do
    if paragraph.text:find("#include <") then
      headers[#headers + 1] = paragraph.text
    elseif is_needed[paragraph] then
      definitions[#definitions + 1] = paragraph.text
    end
  end
  return table.concat(headers), table.concat(definitions, "\n")
end

return library
