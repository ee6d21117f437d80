--- `moonkern cache`.
local command = require "moonkern.command"
local console = require "moonkern.core.console"

---@param words string[]
return function(words)
  local clears = words[1] == "clear"
  if words[2] or words[1] and not clears and words[1] ~= "show" then
    command.misuse("cache takes 'show' or 'clear', got '%s'", table.concat(words, " "))
  end
  local folder, count, bytes = console.survey_cache(clears)
  if not folder then return print("The cache is off: MOONKERN_CACHE says so, or there is no home folder.") end
  local amount = ("%d %s, %.1f MB"):format(count, count == 1 and "program" or "programs", bytes / 2 ^ 20)
  print(("%s: %s%s"):format(folder, clears and "removed " or "", amount))
end
