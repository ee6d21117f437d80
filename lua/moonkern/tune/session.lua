--- One run of the tuner: takes up what is stored, tries candidates until the budget is spent, and confirms the winner.
local arguments = require "moonkern.arguments"
local core = require "moonkern.core.tune"
local fingerprint = require "moonkern.tune.fingerprint"
local format = require "moonkern.tune.format"
local mk = require "moonkern"
local model = require "moonkern.tune.model"
local new_check = require "moonkern.tune.check"
local new_marker = require "moonkern.tune.marker"
local new_sandbox = require "moonkern.tune.sandbox"
local problem = require "moonkern.tune.problem"
local reports = require "moonkern.tune.report"
local search = require "moonkern.tune.search"
local store = require "moonkern.tune.store"
local timing = require "moonkern.tune.timing"

local fail = arguments.fail

local DEFAULT_BUDGET <const> = 60
local SEARCH_SHARE <const> = 0.95 -- of the budget; the rest is for the final
local HINTS <const> = 4
local FINALISTS <const>, CLOSE <const> = 4, 1.2
local LONGEST_REASON <const> = 600
local ENDED_ONCE <const> = "the process ended while it ran"
local ENDED_TWICE <const> = "the process ended twice while it ran"

---@class moonkern.tune.session: moonkern.tune.search
---@field problem moonkern.tune.checked
---@field report moonkern.tune.report
---@field sandbox moonkern.tune.sandbox
---@field marker moonkern.tune.marker
---@field check fun(returned: table): string?
---@field known table<integer, moonkern.tune.record> by the candidate's index
---@field runs table<integer, function> the leading candidates that have passed their check in this run
local Session = {}
Session.__index = Session

--- Takes a candidate's latest record into the report.
---@param index integer
---@param record moonkern.tune.record
function Session:note(index, record)
  local old, report = self.known[index], self.report
  for _, list in ipairs(old and { report.results, report.failures } or {}) do
    for k = #list, 1, -1 do
      if list[k] == old then table.remove(list, k) end
    end
  end
  local list = record.seconds and report.results or report.failures
  local position = #list + 1
  while record.seconds and position > 1 and model.is_faster(record, list[position - 1]) do
    position = position - 1
  end
  table.insert(list, position, record)
  self.known[index], self.is_taken[index] = record, true
end

--- Notes and stores the outcomes, which are by index, all at once.
---@param outcomes table<integer, table>
function Session:keep(outcomes)
  local news = {}
  for index, record in pairs(outcomes) do
    local old = self.known[index]
    record.version, record.shape, record.parameters = self.problem.version, self.report.shape, self.space.at(index)
    record.seconds = record.seconds and format.round(record.seconds)
    local is_repeat = old and old.failure and old.failure == record.failure and record.failure ~= "crash"
    if not is_repeat then news[#news + 1] = record end
    self:note(index, record)
  end
  if news[1] then store.add(self.problem.name, self.report.device, news) end
end

--- Takes in the stored results that still apply, and returns the candidates that other results speak for.
---@return moonkern.tune.values[]
function Session:recall()
  local checked, report, space = self.problem, self.report, self.space
  local own, key, latest = store.refresh(checked.name, report.device), format.spell(report.shape), {}
  local is_here = {}
  for _, record in ipairs(checked.given.fresh and {} or own) do
    if is_here[record.shape] == nil then is_here[record.shape] = format.spell(record.shape) == key end
    local index = is_here[record.shape] and record.version == checked.version and space.index_of(record.parameters)
    if index and self.accepts(space.at(index)) then latest[index] = record end
  end
  for index, record in pairs(latest) do
    local copy = { version = record.version, shape = report.shape, parameters = space.at(index) }
    copy.seconds, copy.failure, copy.reason = record.seconds, record.failure, record.reason
    self:note(index, copy)
    report.reused = report.reused + 1
  end

  local unfinished = self.marker:take()
  local suspect = unfinished and space.index_of(unfinished)
  local old = self.known[suspect] or {}
  if suspect and not old.seconds and not checked.given.fresh then
    self:keep { [suspect] = { failure = "crash", reason = old.failure == "crash" and ENDED_TWICE or ENDED_ONCE } }
  end

  -- Other versions of the code count here, since a hint is checked and timed like any candidate.
  local function is_in_space(parameters) return space.index_of(parameters) ~= nil and self.accepts(parameters) end
  local hints = {}
  for _, records in ipairs { store.shipped(checked.name, report.device), own } do
    local ranked = model.rank(model.new({ records }, function() return true end), report.shape, is_in_space, HINTS)
    table.move(ranked, 1, #ranked, #hints + 1, hints)
  end
  return hints
end

--- Ctrl-C reaches Lua as an error, and is no fault of the candidate's.
local function is_interruption(message) return type(message) == "string" and message:find("interrupted!$") ~= nil end

--- Calls a function, and turns what it raises into a record's failure.
---@param kind "error"|"fault"
---@return table? failure
---@return any result
local function attempt(kind, fn, ...)
  local ok, result = pcall(fn, ...)
  if ok then return nil, result end
  pcall(mk.wait) -- a fault that is still pending would be blamed on the next candidate
  if is_interruption(result) then error(result, 0) end
  return { failure = kind, reason = tostring(result):sub(1, LONGEST_REASON) }
end

--- Calls `undo` when the result is closed.
---@param undo function
local function on_close(undo) return setmetatable({}, { __close = undo }) end

--- Builds a candidate, runs it once and checks what it did.
---@param index integer
---@return table? failure
function Session:verify(index)
  local run, returned = self.runs[index], nil
  self.runs[index] = nil
  self.sandbox:reset() -- outside the attempt: a device that is lost must end the run, not fail every candidate
  local was_spoiling = core.spoil_new_memory(true)
  local _ <close> = on_close(function() core.spoil_new_memory(was_spoiling) end)
  local failure = attempt("error", function()
    run = run or self.problem:instantiate(self.space.at(index), self.report.device)
    returned = table.pack(self.sandbox:call(run))
  end) or attempt("fault", mk.wait)
  if failure then return failure end
  local unreadable, complaint = attempt("error", self.check, returned)
  if unreadable or complaint then return unreadable or { failure = "wrong", reason = complaint } end
  self.runs[index] = run
end

---@param record moonkern.tune.record
---@return integer
function Session:index_of(record)
  return self.space.index_of(record.parameters) --[[@as integer]]
end

---@param index integer
function Session:try(index)
  local best, seconds = self.ranking[1] and self.ranking[1].seconds or math.huge, nil
  local _ <close> = self.marker:set(self.space.at(index))
  local failure = self:verify(index)
  if not failure then
    failure, seconds = attempt("fault", timing.measure, self.runs[index], self.sandbox, self.report.device, best)
  end
  -- A race, or state that is left over from one call to the next, may not show the first time.
  if not failure and seconds <= best * CLOSE then failure = self:verify(index) end
  self:keep { [index] = failure or { seconds = seconds } }
  self.report.tried = self.report.tried + 1
  local beaten = self.ranking[FINALISTS + 1]
  if beaten then self.runs[self:index_of(beaten)] = nil end
  if failure or beaten and seconds >= beaten.seconds then self.runs[index] = nil end
end

--- The candidates in order: the default, so that no short run ends worse off, the hints, the strategy's, and last those
--- that failed in an earlier run, whose cause may have passed.
---@param strategy fun(state: moonkern.tune.search): fun(): integer?
---@return fun(): integer?
function Session:candidates(strategy)
  local first, last = self:recall(), {}
  local fallback = self.problem:fallback(self.accepts)
  if fallback then table.insert(first, self.problem.given.default and 1 or #first + 1, fallback) end
  for _, record in ipairs(self.report.failures) do
    if record.reason ~= ENDED_TWICE then
      table.insert(last, record.failure == "crash" and 1 or #last + 1, self:index_of(record))
    end
  end
  local next_of_strategy = strategy(self)
  return function()
    while first[1] do
      local index = self.space.index_of(table.remove(first, 1))
      if not self.is_taken[index] then return index end
    end
    return next_of_strategy() or table.remove(last)
  end
end

--- A stored time says nothing of today's data and reference, so the winner must pass a check in this run.
function Session:confirm()
  while self.ranking[1] and not self.runs[self:index_of(self.ranking[1])] do
    local index = self:index_of(self.ranking[1])
    local failure = self:verify(index)
    if failure then self:keep { [index] = failure } end
  end
end

--- Times the closest rivals again, in turns.
---@param deadline number
function Session:final(deadline)
  local indices, runs, best = {}, {}, self.ranking[1] and self.ranking[1].seconds
  for k = 1, math.min(#self.ranking, FINALISTS) do
    if self.ranking[k].seconds <= best * CLOSE then indices[k] = self:index_of(self.ranking[k]) end
  end
  for k, index in ipairs(indices) do
    if not self.runs[index] and core.now() > deadline then return end
    local failure = not self.runs[index] and self:verify(index)
    if failure then return self:keep { [index] = failure } end
    runs[k] = self.runs[index]
  end
  if #runs < 2 then return end
  local _, times = attempt("fault", timing.race, runs, self.sandbox, self.report.device, best, deadline)
  if not times then return end
  -- If the machine has slowed meanwhile, the finalists must not fall behind those that they beat.
  local scale, outcomes = math.min(1, best / math.min(table.unpack(times))), {}
  for k, index in ipairs(indices) do
    outcomes[index] = { seconds = times[k] * scale }
  end
  self:keep(outcomes)
end

---@return function? reference nil if the answers are given
function Session:reference()
  local given = self.problem.given
  if given.reference and given.expected then fail("give the tuner either 'reference' or 'expected', not both") end
  if given.outputs and given.expected then fail("'outputs' goes with 'reference'; 'expected' names its own") end
  if given.reference or given.expected then return given.reference end
  if not given.default then
    fail("the tuner needs 'reference', 'expected' or a 'default' to check candidates against")
  end
  if not self.accepts(given.default) then fail("the default breaks the constraint, so it cannot be the reference") end
  return self.problem:instantiate(given.default, self.report.device)
end

--- Saves the arrays that the functions and kernels among some values capture. Closing the result puts them back.
local function preserve_captured(...)
  local saved = {}
  for _, code in pairs { ... } do
    local is_code = type(code) == "function" or type(code) == "userdata" and not mk.is_array(code)
    for _, array in ipairs(is_code and fingerprint.arrays(code) or {}) do
      local is_open, whole, key = pcall(core.whole, array)
      if is_open and saved[key] then whole:close() end
      if is_open then saved[key] = saved[key] or { whole = whole, copy = whole:copy() } end
    end
  end
  return on_close(function()
    for _, block in pairs(saved) do
      local whole <close> = block.whole
      local copy <close> = block.copy
      whole:assign(copy)
    end
  end)
end

--- Makes a device the default until the result is closed.
---@param device moonkern.device
local function using(device)
  local previous = mk.device() or device
  mk.use(device)
  return on_close(function() mk.use(previous) end)
end

---@param given moonkern.tune.problem
---@return function strategy
---@return number budget
---@return number trials
local function read_limits(given)
  local name = given.strategy or "guided"
  if not search[name] then fail('the strategy must be "guided" or "exhaustive", got "%s"', name) end
  local budget, trials = given.budget or name == "guided" and DEFAULT_BUDGET or math.huge, given.trials or math.huge
  if budget < 0 or budget ~= budget then fail("the budget must be a number of seconds from 0 up, got %s", budget) end
  if trials < 1 or trials ~= trials then fail("'trials' must be 1 or more, got %s", trials) end
  local timeout = given.timeout or math.huge
  if timeout <= 0 or timeout ~= timeout then fail("the timeout must be more than 0 seconds, got %s", timeout) end
  return search[name], budget, trials
end

---@param checked moonkern.tune.checked
---@param ... any the kernel's arguments
---@return moonkern.tune.report
return function(checked, ...)
  local given, start = checked.given, core.now()
  local strategy, budget, trials = read_limits(given)
  local device, shape = checked:device_for(...), problem.check_shape(checked:shape_for(...))
  local report = reports.new(checked.name, device, shape)
  report.path = store.path(checked.name, device)
  if given.timeout and not report.path then fail("'timeout' ends the process, so it needs results to be stored") end
  local marker = new_marker(report.path, checked.version, shape, given.timeout)
  local _ <close> = marker.seat
  mk.wait() -- a fault of earlier work is the caller's

  local _ <close> = using(device)
  local _ <close> = preserve_captured(given.run or given.build, given.reference, ...)
  local sandbox <close> = new_sandbox()
  local session = setmetatable({
    problem = checked,
    space = checked.space,
    accepts = checked:constraint_at(shape, device),
    report = report,
    ranking = report.results,
    sandbox = sandbox,
    marker = marker,
    deadline = start + budget * SEARCH_SHARE,
    is_taken = {},
    known = {},
    runs = {},
  }, Session)
  local next_candidate = session:candidates(strategy)
  sandbox:copy_arguments(...)
  session.check = new_check(given, session:reference(), sandbox)

  local show_progress <close> = reports.watcher(report, given.progress)
  local index = next_candidate()
  while index and report.tried < trials and (core.now() < session.deadline or report.tried + #report.results == 0) do
    session:try(index)
    report.elapsed = core.now() - start
    show_progress()
    index = next_candidate()
  end
  report.is_complete = not index and not session.is_cut_short
  if report.tried > 0 then session:final(start + budget) end
  session:confirm()
  report.elapsed = core.now() - start
  return report
end
