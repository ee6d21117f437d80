--- Where results are kept: a file for each device and name, which only grows.
local arguments = require "moonkern.arguments"
local core = require "moonkern.core.tune"
local format = require "moonkern.tune.format"
local system = require "moonkern.core.system"

local variable = system.variable

local store = {
  --- Counts changes, so that whatever is derived from the records knows when it is stale.
  revision = 0,
}

---@return string?
local function default_folder()
  local named, data, home = variable "MOONKERN_TUNING", variable "XDG_DATA_HOME", variable "HOME"
  if named then return named ~= "off" and named or nil end
  if data and data:sub(1, 1) == "/" then return data .. "/moonkern/tuning" end
  return home and home .. "/.local/share/moonkern/tuning"
end

local own_folder = system.has_files() and default_folder() or nil
local shipped_folder = tostring(select(2, ...)):gsub("store%.lua$", "shipped")
local loaded = {} ---@type table<string, moonkern.tune.record[]> by the path within the user's folder
local complaints = {} ---@type table<string, string?> by the whole path, for files that could not be read

--- Changes the folders, and forgets what was read.
---@param own string? nil keeps new results in memory only
---@param shipped string?
---@return string? own what they were
---@return string shipped
function store.use(own, shipped)
  local old_own, old_shipped = own_folder, shipped_folder
  own_folder, shipped_folder, loaded = own, shipped or shipped_folder, {}
  store.revision = store.revision + 1
  return old_own, old_shipped
end

--- Such as "cuda-nvidia-h100-80gb-hbm3/gemm.txt".
---@param name string
---@param device moonkern.device
---@param class? string in place of the device's name
---@return string
local function place(name, device, class)
  local words = (class or device:name()):lower():gsub("^c with openmp on", ""):gsub("[^a-z0-9]+", "-")
  local folder = (device:backend() .. "-" .. words):gsub("%-+", "-"):gsub("%-$", "")
  return folder .. "/" .. format.escape(name, "[^A-Za-z0-9_.-]"):gsub("^%.", "%%2E") .. ".txt"
end
store.place = place

--- The user's file, whether or not it exists; nil if results are kept in memory.
---@param name string
---@param device moonkern.device
---@return string?
function store.path(name, device) return own_folder and own_folder .. "/" .. place(name, device) end

--- A file that does not exist has no records.
---@param path string
---@return moonkern.tune.record[]?
---@return string? complaint
function store.read(path)
  local text, failure = system.read_file(path)
  if failure then return nil, ("cannot read tuning results: %s: %s"):format(path, failure) end
  if not text then return {} end
  local records, flaw = format.parse(text)
  if records then return records end
  return nil, ("the file of tuning results '%s' %s; it is left as it is"):format(path, flaw)
end

--- An ordinary call must work without its results, but not become slower in silence.
---@param path string
---@return moonkern.tune.record[]
local function read_or_warn(path)
  local records, complaint = store.read(path)
  complaints[path] = complaint
  if not records then system.warn(complaint .. ", and not used") end
  return records or {}
end

--- The user's records, as the file was when first asked for, with this process's additions.
---@param name string
---@param device moonkern.device
---@return moonkern.tune.record[]
function store.own(name, device)
  local key, path = place(name, device), store.path(name, device)
  loaded[key] = loaded[key] or path and read_or_warn(path) or {}
  return loaded[key]
end

--- The same, read again. Raises if the file cannot be read.
---@param name string
---@param device moonkern.device
---@return moonkern.tune.record[]
function store.refresh(name, device)
  local path = store.path(name, device)
  if path then
    local records, complaint = store.read(path)
    if not records then arguments.fail("%s", complaint) end
    complaints[path] = nil
    loaded[place(name, device)], store.revision = records, store.revision + 1
  end
  return store.own(name, device)
end

--- The package's records for this device, or else for the narrowest class of processor that has any.
---@param name string
---@param device moonkern.device
---@return moonkern.tune.record[]
function store.shipped(name, device)
  local key = "shipped/" .. place(name, device)
  if loaded[key] then return loaded[key] end
  local records = read_or_warn(shipped_folder .. "/" .. place(name, device))
  for _, class in ipairs(device:info().is_cpu and { core.cpu_classes() } or {}) do
    if #records == 0 then records = read_or_warn(shipped_folder .. "/" .. place(name, device, class)) end
  end
  loaded[key] = records
  return records
end

--- They are on the disk when it returns. A later record of the same version, shape and parameters replaces an earlier.
---@param name string
---@param device moonkern.device
---@param records moonkern.tune.record[]
function store.add(name, device, records)
  local own, path, lines = store.own(name, device), store.path(name, device), {}
  if complaints[path] then own = store.refresh(name, device) end
  for k, record in ipairs(records) do
    lines[k] = format.line(record)
  end
  local text = table.concat(lines)
  if path then core.add_lines(path, format.HEADING, text) end
  -- Read back, so that this process sees exactly what the next one will.
  table.move(assert(format.parse(format.HEADING .. text)), 1, #records, #own + 1, own)
  store.revision = store.revision + 1
end

return store
