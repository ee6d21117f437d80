--- Trains a network of two layers to tell three spirals apart, by gradient descent with backpropagation written out.
---
---     lua5.4 examples/network.lua [points] [steps]
local mk = require "moonkern"

local CLASSES <const> = 3

---@alias network table<"w1"|"b1"|"w2"|"b2", moonkern.array>

--- The matrix product, as a sum over a broadcast one that is never stored.
---@param a moonkern.array
---@param b moonkern.array
---@return moonkern.array
local function times(a, b) return (a:reshape { a:size(1), a:size(2), 1 } * b):sum(2, { keep = false }) end

---@param hidden integer
---@return network
local function new(hidden)
  return {
    w1 = 2 * mk.randn({ 2, hidden }, 1),
    b1 = mk.randn({ 1, hidden }, 2),
    w2 = mk.randn({ hidden, CLASSES }, 3) / math.sqrt(hidden),
    b2 = mk.zeros { 1, CLASSES },
  }
end

---@param net network
---@param points moonkern.array a row for each
---@return moonkern.array chances of each class, for each point
---@return moonkern.array hidden
local function forward(net, points)
  local hidden = mk.tanh(times(points, net.w1) + net.b1)
  local scores = times(hidden, net.w2) + net.b2
  local e = mk.exp(scores - scores:max(2))
  return e / e:sum(2), hidden
end

---@param net network
---@param points moonkern.array
---@param labels moonkern.array a column of classes
---@return number loss the mean cross-entropy
---@return network gradients
local function gradients(net, points, labels)
  local chances, hidden = forward(net, points)
  local is_right = labels:eq(mk.range(CLASSES))
  local loss = -(is_right * mk.log(chances)):sum() / #points
  local d_scores = (chances - is_right) / #points
  local d_hidden = times(d_scores, net.w2:transpose()) * (1 - hidden ^ 2)
  return loss,
    {
      w1 = times(points:transpose(), d_hidden),
      b1 = d_hidden:sum(1),
      w2 = times(hidden:transpose(), d_scores),
      b2 = d_scores:sum(1),
    }
end

--- One step. Each gradient stands for the weights as they were, so the order of the updates does not matter.
---@param net network
---@param points moonkern.array
---@param labels moonkern.array
---@param rate number
---@return number loss before the step
local function learn(net, points, labels, rate)
  local loss, slopes = gradients(net, points, labels)
  for _, name in ipairs { "w1", "b1", "w2", "b2" } do
    net[name]:assign(net[name] - rate * slopes[name])
  end
  return loss
end

---@param count integer
---@return number[][] points
---@return integer[][] labels
local function spirals(count)
  local points, labels = {}, {}
  for i = 1, count do
    local class, radius = i % CLASSES + 1, 0.1 + i / count
    local angle = 2 * math.pi * class / CLASSES + 4 * radius + 0.15 * mk.random.normal(4, i)
    points[i], labels[i] = { radius * math.cos(angle), radius * math.sin(angle) }, { class }
  end
  return points, labels
end

---@param net table<string, number[][]>
---@param points number[][]
---@param labels integer[][]
---@return number
local function loss_in_lua(net, points, labels)
  local loss = 0
  for i, point in ipairs(points) do
    local scores, total = { table.unpack(net.b2[1]) }, 0
    for unit, bias in ipairs(net.b1[1]) do
      local input = point[1] * net.w1[1][unit] + point[2] * net.w1[2][unit] + bias
      for class = 1, CLASSES do
        scores[class] = scores[class] + (1 - 2 / (math.exp(2 * input) + 1)) * net.w2[unit][class]
      end
    end
    for _, score in ipairs(scores) do
      total = total + math.exp(score)
    end
    loss = loss + (math.log(total) - scores[labels[i][1]]) / #points
  end
  return loss
end

if ... == "examples.network" then
  return { new = new, gradients = gradients, learn = learn, spirals = spirals, loss_in_lua = loss_in_lua }
end

local count, steps = tonumber(arg[1]) or 600, tonumber(arg[2]) or 1000
local point_list, label_list = spirals(count)
local points, labels, net = mk.array(point_list), mk.array(label_list), new(32)
for step = 1, steps do
  local loss = learn(net, points, labels, 0.5)
  if step % 100 == 1 then print(("step %4d: loss %.4f"):format(step, loss)) end
end

local accuracy = forward(net, points):argmax(2):eq(labels):mean()
print(("%.1f%% right after %d steps, with %d kernels compiled"):format(100 * accuracy, steps, mk.stats().compiles))
assert(steps < 300 or accuracy > 0.9, "the network did not learn")

local plain = {}
for name, weights in pairs(net) do
  plain[name] = weights:totable()
end
local difference = math.abs(gradients(net, points, labels) - loss_in_lua(plain, point_list, label_list))
assert(difference < 1e-12, "the loss and plain Lua disagree")
print(("agrees with plain Lua to %.1e"):format(difference))
