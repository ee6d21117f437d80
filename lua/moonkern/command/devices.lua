--- `moonkern devices`.
local command = require "moonkern.command"
local mk = require "moonkern"

---@param words string[]
return function(words)
  if words[1] then command.misuse("devices takes no arguments, got '%s'", words[1]) end
  local default, no_default = mk.device()
  for _, device in ipairs(mk.devices()) do
    local info = device:info()
    print(("%s %-9s %s"):format(device == default and "*" or " ", info.selector, info.name))
    local traits = "            %s, %d compute units, %.1f GB%s"
    local lack = info.has_float64 and "" or ", no float64"
    print(traits:format(info.is_cpu and "CPU" or "GPU", info.compute_units, info.memory / 2 ^ 30, lack))
  end
  for _, backend in ipairs { "cuda", "opencl", "c" } do
    local _, reason = mk.device(backend)
    if reason then print(("  %-9s missing: %s"):format(backend, reason:match("\n%s*%a+: (.*)"))) end
  end
  if no_default then error(no_default:match("^[^\n]*"):gsub(":$", ""), 0) end
  print("* is the default. MOONKERN_DEVICE, --device or mk.use chooses another.")
end
