-- Control flow, variables and calls in Lua kernels.
local lifting = require "spec.lift_support"
local support = require "spec.support"

-- luacheck: ignore 311 312 511 512 542 (the cases have dead code and empty branches on purpose)
local compare = lifting.compare_stripped_too

describe("a Lua kernel", function()
  support.each_device(function()
    it("keeps `and`, `or` and `not` as conditions and as values", function()
      compare {
        function(a, b) return a < b and a or b end,
        function(a, b) return a < 0 and -1 or a > b and 1 or b == 3 and 7 or 0 end,
        function(a, b) return a > 0 and (b > 0 and 1 or 2) or 3 end,
        function(a, b) return a < b end,
        function(a, b) return not (a < b or a == 3) and b ~= 0 end,
        function(a, b) return a > 0 and b end,
        function(a, b) return a > 0 or b end,
        function(a, b) return (a > 0 or nil) and b end,
        function(a, b) return a > 0 and b > 0 or a end,
        function(a, b) return a > 0 and nil or b end,
        function(a, b) return (a > 0) == (b > 0) end,
        function(a, b) return not a or not not b end,
        function(a, b) return b ~= 0 and a // b > 1 end,
        function(a, b) return 1 + (a > b and a - b or b - a) * (a == 0 and 2 or 3) end,
        function(a, b)
          a = b > 0 and b or a
          b = a > 2 and b or -b
          return a * 100 + b
        end,
        function(a, b)
          local positive, found = a > 0, b > 2 and b
          found = found or positive and a
          if found == false then return 99 end
          return found
        end,
      }
    end)

    it("follows branches, loops and jumps", function()
      compare {
        function(a, b)
          local r
          if a < 0 then
            r = 1
          elseif a == 0 or b == 0 then
            r = 2
          elseif a > b then
            if b > 1 then r = 3 end
          else
            r = 4
          end
          return r
        end,
        function(a, b)
          local s = 0
          for k = a, b do
            if k % 3 == 0 then goto continue end
            if k == 4 then break end
            s = s * 3 + k
            ::continue::
          end
          return s
        end,
        function(a, b)
          local s = 0
          for k = a, b do
            s = s + math.abs(k)
            if k % 3 == 0 then
              local held = k * 2
              local function twice() return held * 2 end
              s = s + twice()
              goto continue
            end
            local last = s * 3
            s = last + k
            ::continue::
          end
          return s
        end,
        function(a, b)
          local s = 0
          for k = 9, a, b ~= 0 and b or -4 do
            k = k * 2
            s = s * 5 + k
          end
          return s
        end,
        function(a, b)
          local n = 0
          while a < b do
            while true do
              a, n = a + 1, n + 1
              if a % 3 == 0 then break end
            end
          end
          return n
        end,
        function(a, b)
          repeat
            local gap = b - a
            repeat
              a = a + 1
            until a % 2 == 0
          until gap < 3 or a == 4
          return a
        end,
        function(a, b)
          for x = 1, 6 do
            for y = 1, x do
              if x * y == a then return x * 10 + y end
              if x + y == b then goto next_row end
              if y > 3 and a > 3 then goto done end
            end
            b = b + 1
            ::next_row::
          end
          ::done::
          return -b
        end,
        function(a, b)
          ::again::
          a = a + 3
          if a < b then goto again end
          if a % 2 == 0 then
            b = b + 2
            goto again
          end
          return a
        end,
        function(a, b)
          local last
          goto test
          ::body::
          a = a + last
          ::test::
          last = a % 3 + 1
          if a < b then goto body end
          return a
        end,
        function(a, b)
          while true do
            if a > b then
              if a > 2 then break end
            else
              break
            end
            a = a + 2
          end
          while false do
            a = 0
          end
          return a
        end,
      }
    end)

    it("counts to the ends of the integers, and with floats", function()
      compare({
        function(a, b)
          local s = 0
          for k = a, b, math.maxinteger // 3 do
            s = s * 31 + k
          end
          for k = b, a, math.mininteger do
            s = s * 31 + k
          end
          return s
        end,
        function(a, b)
          local n = 0
          for k = a % 5, b / 3, a < 0 and -1 or 2 do
            n = n * 7 + k
            if math.abs(k) > 9 then break end
          end
          for _ = 1, math.huge do
            n = n + 1
            if n % 4 == 0 then break end
          end
          return n
        end,
        function(a, b)
          local n = 0
          for x = 0, 1, 0.1 do
            n = n + math.floor(x * 100)
          end
          for x = a % 7 + 0.5, b % 9, b < 0 and -0.75 or 1.25 do
            n = n * 3 + math.floor(x * 4)
          end
          for _ = 1.0, (a - a) / 0 do
            n = n + 1000
          end
          return n
        end,
        function(a)
          local sum = 0
          for k = a, -5, 1 << 61 do
            sum = sum * 7 + k
          end
          return sum
        end,
      }, { first = lifting.EDGES })
    end)

    it("assigns several values at once, and lets a variable be nil or false", function()
      compare {
        function(a, b)
          for _ = 1, 5 do
            a, b = b, a + b
          end
          return a - b
        end,
        function(a, b)
          local best, at
          for k = 1, a do
            local score = k * b % 7
            if not best or score > best then
              best, at = score, k
            end
          end
          return at and at * 10 + best
        end,
        function(a, b)
          local previous, s = false, 0
          for k = a, b do
            if k > a then s = s + previous * k end
            previous = k + 1
          end
          return s
        end,
        function(a, b)
          local state = "idle"
          for k = a, b do
            state = state == "idle" and k % 2 == 0 and "busy" or state == "busy" and "done" or "idle"
          end
          return state == "done" and 2 or state == "busy"
        end,
      }
    end)

    it("calls captured, local and passed functions", function()
      local function divide(a, b) return a // b, a % b end
      local function sign(x)
        if x < 0 then return -1 end
        if x > 0 then return 1 end
        return 0
      end
      local function scaled(x, factor) return x * (factor or 10) end
      local function twice(f, x) return f(f(x)) end
      local function compose(f, g)
        return function(x) return f(g(x)) end
      end
      local function total(...)
        local s = 0
        for k = 1, select("#", ...) do
          s = s * 2 + select(k, ...)
        end
        return s
      end
      local function root(x)
        for k = 0, 5 do
          if k * k == x then return k, true end
        end
      end
      local function evens(limit)
        return function(_, k)
          if k + 2 <= limit then return k + 2, k * k end
        end, nil, 0
      end
      local host_made = compose(sign, compose(math.abs, scaled))
      compare {
        function(a, b) return total(a, divide(a, b | 1)) + total() + total((divide(b, 5))) end,
        function(a, b) return sign(a) * scaled(b) + scaled(a, b) + host_made(a) end,
        function(a, b)
          return twice(function(x)
            return twice(function(y) return y * 2 + b end, x) + 1
          end, a)
        end,
        function(a, b)
          return compose(sign, function(x) return x - b end)(a)
        end,
        function(a, b)
          local k, is_square = root(a + b)
          return is_square and k
        end,
        function(a, b)
          local count = a
          local function bump(by)
            count = count + by
            return count
          end
          local sum = count * 2 + bump(1) * bump(2)
          sum = sum + (count + bump(3))
          for k = 1, b do
            if k % 2 == 0 and bump(k) > 9 then break end
          end
          return sum * 100 + count
        end,
        function(a, b)
          local f = a < b and sign or a > 3 and math.abs or scaled
          for k = 1, 2 do
            local g = f
            b = g(b)
            if a > k then g = function(x) return x + k end end
            b = g(b)
          end
          return b
        end,
        function(a, b)
          local getters = { false, false }
          for k = 1, 2 do
            local own = k
            if a > k then own = b end
            getters[k] = function() return own end
          end
          return getters[1]() * 100 + getters[2]()
        end,
        function(a, b)
          for k, square in evens(a) do
            b = b * 3 + k + square
          end
          return b
        end,
      }
    end)

    it("uses small tables as records and lists", function()
      local Point = {}
      Point.__index = Point
      local function point(x, y) return setmetatable({ x = x, y = y }, Point) end
      function Point.__add(p, q) return point(p.x + q.x, p.y + q.y) end
      function Point.__unm(p) return point(-p.x, -p.y) end
      function Point.__eq(p, q) return p.x == q.x and p.y == q.y end
      function Point.__lt(p, q) return p:norm() < q:norm() end
      function Point:norm() return self.x * self.x + self.y * self.y end
      local origin = point(1, 2)
      local function ordered(a, b)
        if a < b then return { low = a, high = b } end
        return { high = a, low = b }
      end
      local function three(a) return a, a + 1, a + 2 end
      compare {
        function(a, b)
          local p = { x = a, y = b, inner = { a + b, 2 } }
          local alias = p
          if a > b then alias.x = p.inner[1] end
          p.inner[2], p.z = p.x, 5
          if b > 0 then p.extra = b end
          p[a > 1 and "x" or "y"] = tonumber(p[b > 1 and "z" or "y"])
          return p.x + p.y * 10 + alias.inner[2] * 100 + alias.z + (p.extra or -1)
        end,
        function(a, b)
          local v, s = { b, three(a) }, 0
          for k = 1, #v do
            v[k] = v[k] * k
          end
          for k, item in ipairs(v) do
            s = s * 3 + item - k
          end
          return s + math.max(table.unpack(v))
        end,
        function(a, b)
          local counts, primes = { 0, 0, 0 }, { 2, 3, 5, 7, 11 }
          for k = a, b do
            counts[k % 3 + 1] = counts[k % 3 + 1] + primes[k % 5 + 1]
          end
          return counts[1] * 10000 + counts[2] * 100 + counts[a % 3 + 1]
        end,
        function(a, b)
          local steps = { { 1, 0 }, { 0, a }, { -1, b } }
          local chosen = a > b and steps[1] or steps[b % 3 + 1]
          chosen[2] = chosen[2] + 10
          return steps[a % 3 + 1][2] + steps[b % 3 + 1][a % 2 + 1]
        end,
        function(a, b)
          local sum, before = point(0, 0), nil
          for k = a, b do
            before = sum
            sum = sum + point(sum.y, k) + -origin
          end
          return before and (sum > origin or sum == before) and sum:norm() + before.x
        end,
        function(a, b)
          local range, other = ordered(a, b), a > 0 and { 1, b } or { 2, a }
          range.low = range.low - 1
          if b > 1 then other[1] = 9 end
          return range.high * 100 + range.low * other[1] + other[2]
        end,
        function(a, b)
          local row = { a, b }
          local function swap()
            row = { row[2], a + 1 }
            return 2
          end
          local function walk()
            local pair = { p = b, q = row[swap()] }
            for k = 1, b do
              pair = { p = pair.q, q = pair.p + k }
            end
            return pair.p * 100 + pair.q
          end
          return walk()
        end,
        function(a, b)
          local v = { p = 0, q = 0, r = 0 }
          local function first() return v.p end
          v = { p = a, q = b, r = 1 }
          v.s = first()
          return v.s
        end,
        function(a, b)
          local pair = {}
          pair.p = a * 2
          pair.q = math.abs(b)
          local function turn() pair = { p = pair.q, q = pair.p + 1 } end
          for _ = 1, b do
            turn()
          end
          return pair.p * 100 + pair.q
        end,
      }
    end)
  end)
end)
