--- Times Python libraries in the same run, through one process of peers/serve.py. MOONKERN_PYTHON names the
--- interpreter. MOONKERN_PEERS is `off`, or a list of the only peers to time.
local paths = require "bench.paths"
local report = require "bench.report"

local peer = {}

local SAMPLES <const> = 101 -- as in serve.py

---@class bench.peer_result: bench.timing
---@field name string
---@field samples number[] from all over what it computed

local requests, replies ---@type file*, file*

local quote = paths.quote

--- A pipe of Lua's runs one way, so replies come through a FIFO. Once Python has ended, `cat` takes the requests, which
--- would otherwise end this process with SIGPIPE.
local function start()
  local fifo = os.tmpname()
  assert(os.remove(fifo) and os.execute("mkfifo " .. quote(fifo)))
  local python, script = os.getenv("MOONKERN_PYTHON") or "python3", paths.root .. "/bench/peers/serve.py"
  requests = assert(io.popen(("(%s -B %s) >%s; cat >/dev/null"):format(quote(python), quote(script), quote(fifo)), "w"))
  replies = assert(io.open(fifo))
  os.remove(fifo)
end

local answers = {} ---@type table<string, string>

---@param request string
---@return string
local function ask(request)
  if not answers[request] then
    if not requests then start() end
    assert(requests:write(request, "\n")):flush()
    answers[request] = replies:read("l")
    if not answers[request] then -- a peer that crashes must not take the next one with it
      answers[request] = "skipped Python ended"
      replies:close()
      requests:close()
      requests = nil
    end
  end
  return answers[request]
end

---@param name string
---@return boolean
function peer.is_wanted(name)
  local only = os.getenv("MOONKERN_PEERS") or ""
  return only == "" or (" " .. only:gsub(",", " ") .. " "):find(" " .. name .. " ", 1, true) ~= nil
end

--- Times what `prepare(peer, case, ...)` in peers/SUITE.py returns. Asking again gives the same answer at no cost, so
--- two back ends on one processor share it.
---@param suite string
---@param name "numpy"|"numexpr"|"pyopencl"|"cupy"|"torch"|"torch.compile"
---@param case string
---@param ... string|integer
---@return bench.peer_result? result
---@return string? reason nil if the peer is switched off, or has no such case
function peer.time(suite, name, case, ...)
  if not peer.is_wanted(name) then return nil end
  local verdict, rest = ask(table.concat({ suite, name, case, ... }, "\t")):match("^(%S+) ?(.*)")
  if verdict ~= "timed" then return nil, verdict == "skipped" and rest or nil end
  local numbers = {}
  for word in rest:gmatch("%S+") do
    numbers[#numbers + 1] = tonumber(word) or 0 / 0
  end
  return { name = name, best = numbers[1], median = numbers[2], samples = table.move(numbers, 3, #numbers, 1, {}) }
end

--- The numbers that serve.py takes from a result: evenly spaced elements, row by row, with both parts of a complex one.
---@param result moonkern.array|moonkern.element_value
---@return number[]
function peer.samples(result)
  local is_array = type(result) == "userdata"
  local shape, last = is_array and result:shape() or {}, is_array and result:size() - 1 or 0
  local samples, gaps = {}, math.min(last, SAMPLES - 1)
  for k = 0, gaps do
    local position, index = last * k // math.max(gaps, 1), {}
    for d = #shape, 1, -1 do
      position, index[d] = position // shape[d], position % shape[d] + 1
    end
    local value = result
    if is_array then value = result[index] end
    if type(value) == "boolean" then value = value and 1 or 0 end
    for _, part in ipairs(type(value) == "table" and value or { value }) do
      samples[#samples + 1] = part
    end
  end
  return samples
end

---@param ours number[]
---@param theirs number[]
---@param tolerance number as a share of the largest sample
---@return string? difference
function peer.compare(ours, theirs, tolerance)
  if #ours ~= #theirs then return ("%d samples against %d"):format(#ours, #theirs) end
  local largest = 0
  for _, value in ipairs(theirs) do
    largest = math.max(largest, math.abs(value))
  end
  for k, value in ipairs(theirs) do
    local is_close = math.abs(ours[k] - value) <= tolerance * largest
    if not is_close then return ("sample %d is %s against %s"):format(k, ours[k], value) end
  end
end

local reported = {} ---@type table<string, boolean>

--- Times each of several peers, and reports those that are skipped, once for each reason.
---@param suite string
---@param names string[]
---@param case string
---@param ... string|integer
---@return bench.peer_result[] results the fastest first
function peer.time_all(suite, names, case, ...)
  local results = {}
  for _, name in ipairs(names) do
    local result, reason = peer.time(suite, name, case, ...)
    results[#results + 1] = result
    if reason and not reported[name .. reason] then
      reported[name .. reason] = true
      report.skip(("%s: %s"):format(case, name), reason)
    end
  end
  table.sort(results, function(a, b) return a.best < b.best end)
  return results
end

return peer
