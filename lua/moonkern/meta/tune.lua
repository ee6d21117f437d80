---@meta
-- Tuning. docs/tuning.md gives the meanings in full.

---@class moonkern.tune.problem
---@field name string under which results are stored
---@field space table<string, any[]>|moonkern.tune.values[] each parameter's values, or a list of candidates
---@field run? fun(parameters: table, ...): any does the work once
---@field build? fun(parameters: table, device: moonkern.device): function makes what is run, in place of `run`
---@field constraint? fun(parameters: table, shape: table, info: moonkern.device_info): any
---@field default? moonkern.tune.values used until there are results
---@field shape? moonkern.tune.values|fun(...): moonkern.tune.values by default the arrays' types and sizes
---@field reach? number how many doublings from a tuned shape its results count; by default any
---@field version? string|number by default a digest of the code
---@field device? moonkern.device|string by default that of the first array
---@field reference? function does the same work on the same arguments
---@field expected? table<integer, moonkern.array|table> in place of `reference`: the answers, by argument position
---@field outputs? integer[] the only arguments to compare with the reference's
---@field tolerance? number|{ relative: number?, absolute: number? }
---@field strategy? "guided"|"exhaustive"
---@field budget? number seconds
---@field timeout? number seconds for one candidate, after which the process ends; the next run goes on
---@field trials? integer the most candidates to try
---@field fresh? boolean measures again what is stored
---@field progress? boolean|fun(report: moonkern.tune.report)

---@class moonkern.tune.report
---@field name string
---@field device moonkern.device
---@field shape moonkern.tune.values
---@field results moonkern.tune.record[] the fastest first
---@field failures moonkern.tune.record[]
---@field tried integer candidates in this run
---@field reused integer candidates known from earlier runs
---@field elapsed number seconds
---@field is_complete boolean whether no candidate is left
---@field path? string the file of results

---@class moonkern
local mk = {}

--- Finds the fastest correct parameters for these arguments, working on copies of them, and stores what it measures.
---@param problem moonkern.tune.problem
---@param ... any the arguments of `run`
---@return table parameters
---@return moonkern.tune.report
function mk.tune(problem, ...) end

--- A function that runs the problem with the best parameters known for its arguments. It never tunes.
---@param problem moonkern.tune.problem
---@return function
function mk.tuned(problem) end
