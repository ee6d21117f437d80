--- Selection by a mask. One launch counts the true elements of each span, a running sum of the counts places the spans,
--- and a second launch writes what each one keeps. The host waits in between, to learn the result's size.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local mk = require "moonkern"

local divide_up, fail, max, min = axis.divide_up, element.fail, math.max, math.min

local GROUP <const> = 128
local RUN <const> = 32 -- the flags of a work-item, as the bits of a word
local TILE <const> = GROUP * RUN
local CPU_BLOCK <const> = 1024
local LEAST_CPU_SPAN <const> = 1 << 16
local SPANS_PER_CORE <const> = 4

local function kernel(name, body) return mk.kernel(host.vouch(body), { name = name, checked = false }) end

--- With no `x`, the position itself.
local function pick(x, position)
  if x then return x[position] end
  return position
end

local count_span = kernel("mask_count", function(mask, span, counts)
  local id, count = mk.global_id(), 0
  for i = (id - 1) * span + 1, min(id * span, #mask) do
    count = count + mk.cast(mask[i], "int32")
  end
  counts[id] = count
end)

--- Lists a block's positions without branching on the mask, which no predictor could follow.
local keep_span = kernel("mask_keep", function(mask, span, ends, x, out)
  local id, kept = mk.global_id(), mk.private("int32", CPU_BLOCK)
  local done, last = id > 1 and ends[id - 1] or 0, min(id * span, #mask)
  for start = (id - 1) * span, last - 1, CPU_BLOCK do
    local count = 0
    for k = 1, min(CPU_BLOCK, last - start) do
      kept[count + 1] = k
      count = count + mk.cast(mask[start + k], "int32")
    end
    for k = 1, count do
      out[done + k] = pick(x, start + kept[k])
    end
    done = done + count
  end
end)

--- Calls `visit(position in the tile, flag)` for this work-item's share, which interleaves with its neighbours'.
local function each_flag(mask, start, item, visit)
  if start + TILE <= #mask then
    for k = 0, RUN - 1 do
      visit(k * GROUP + item, mask[start + k * GROUP + item])
    end
  else
    for at = item, TILE, GROUP do
      visit(at, start + at <= #mask and mask[start + at])
    end
  end
end

local count_tile = kernel("mask_count", function(mask, _, counts)
  local item, tile, total, mine = mk.local_id(), mk.group_id(), mk.shared("int32", 1), { count = 0 }
  if item == 1 then total[1] = 0 end
  mk.barrier()
  each_flag(mask, (tile - 1) * TILE, item, function(_, flag) mine.count = mine.count + mk.cast(flag, "int32") end)
  local count = mk.sub_group_reduce_add(mine.count)
  if mk.sub_group_local_id() == 1 then mk.atomic_add(total, 1, count) end
  mk.barrier()
  if item == 1 then counts[tile] = total[1] end
end)

--- Each work-item lists the true positions of one run in shared memory, so that the group can write them in order.
local keep_tile = kernel("mask_keep", function(mask, _, ends, x, out)
  local item, tile = mk.local_id(), mk.group_id()
  local flags, sums = mk.shared("bool", GROUP, RUN + 4), mk.shared("int32", 2, GROUP)
  local kept, start = mk.shared("uint16", TILE), (tile - 1) * TILE
  each_flag(mask, start, item, function(at, flag) flags[(at - 1) // RUN + 1][(at - 1) % RUN + 1] = flag end)
  mk.barrier()
  local bits = 0
  for k = 1, RUN do
    bits = bits | mk.cast(flags[item][k], "int32") << k - 1
  end
  local count, side, distance = mk.popcount(bits), 1, 1
  while distance < GROUP do
    sums[side][item] = count
    mk.barrier()
    if item > distance then count = count + sums[side][item - distance] end
    side, distance = 3 - side, distance * 2
  end
  for k = RUN, 1, -1 do
    if bits >> k - 1 & 1 == 1 then
      kept[count], count = (item - 1) * RUN + k, count - 1
    end
  end
  mk.barrier()
  local done = tile > 1 and ends[tile - 1] or 0
  for k = item, min(ends[tile] - done, TILE), GROUP do
    out[done + k] = pick(x, start + kept[k])
  end
end)

local copy_rows = kernel("mask_rows", function(positions, x, out)
  local row, column = mk.global_id()
  out[row][column] = x[positions[row]][column]
end)

--- For masks like `model`. The function gives the elements of the flat array `x` where the mask is true, or their
--- positions if there is no `x`.
---@param model moonkern.array
---@param type moonkern.type of the result
---@return fun(mask: moonkern.array, x?: moonkern.array): moonkern.array
local function plan_compaction(model, type)
  local device, size, flatten = model:device(), model:size(), axis.flattener(model)
  local info = axis.info(device)
  local span, group, count, keep = TILE, GROUP, count_tile, keep_tile
  if info.is_cpu then
    span = max(divide_up(size, info.compute_units * SPANS_PER_CORE), LEAST_CPU_SPAN)
    group, count, keep = 1, count_span, keep_span
  end
  local spans = divide_up(size, span)
  local space = axis.groups(spans, group)
  return function(mask, x)
    if size == 0 then return mk.empty(0, type, device) end
    local flags <close> = flatten(mask)
    local counts <close> = mk.empty(spans, "int64", device)
    count:launch(space, flags or mask, span, counts)
    local sums <close> = spans > 1 and mk.cumsum(counts)
    local total = (sums or counts)[spans]
    local out = mk.empty(total, type, device)
    if total > 0 then keep:launch(space, flags or mask, span, sums or counts, x, out) end
    return out
  end
end

---@param name string
---@param mask any
local function check_mask(name, mask)
  arguments.array(mask, "a mask")
  local type = mask:dtype()
  if type ~= "bool" then
    fail("%s: a mask is an array of bool, got one of %s; compare it, as in x:ne(0)", name, element.of(type).name)
  end
end

local nonzero = host.planned(function(model)
  check_mask("nonzero", model)
  local compact = plan_compaction(model, "int64")
  return function(mask) return compact(mask) end
end)

local select_where = host.planned(function(model, model_mask)
  local shape = arguments.array(model, "select's first argument")
  check_mask("select", model_mask)
  local leading, device = model_mask:shape(), model:device()
  for d, size in ipairs(leading) do
    if size ~= shape[d] then
      local form = "select: a mask of shape %s does not match the leading dimensions of %s"
      fail(form, arguments.spell(leading), arguments.spell(shape))
    end
  end
  if model_mask:device() ~= device then
    fail("select: the array is on %s, but the mask is on %s", device:selector(), model_mask:device():selector())
  end
  if #leading == #shape then
    local compact, flatten = plan_compaction(model_mask, model:dtype()), axis.flattener(model)
    return function(x, mask)
      local flat <close> = flatten(x)
      return compact(mask, flat or x)
    end
  end
  local _, width = axis.around(shape, #leading)
  return function(x, mask)
    local positions <close> = nonzero(mask)
    local flat <close> = axis.flatten(x)
    local rows <close> = flat:reshape { mask:size(), width }
    local out <close> = mk.empty({ #positions, width }, x:dtype(), device)
    copy_rows:launch(out:shape(), positions, rows, out)
    return out:reshape { #positions, table.unpack(shape, #leading + 1) }
  end
end)

return { select = select_where, nonzero = nonzero }
