-- The annotations against the interface as it exists, and the help that is made of them.
local annotations = require "moonkern.annotations"
local interface = require "moonkern.interface"
local mk = require "moonkern"
local support = require "spec.support"

local function help(...) return support.printed(mk.help, ...) end

-- No user gets one of these: mk.profile returns a plain table.
local INTERNAL = { ["moonkern.profile"] = true }

local function each_owner(visit)
  for _, owners in ipairs { interface.modules, interface.classes() } do
    for class, live in pairs(owners) do
      if not INTERNAL[class] then visit(class, live) end
    end
  end
end

describe("the annotations", function()
  it("cover every function and method, and declare none that is missing", function()
    local unannotated, missing, count = {}, {}, 0
    each_owner(function(class, live)
      local members = annotations.members(class)
      for name in pairs(live) do
        unannotated[#unannotated + 1], count =
          not members[name] and not name:find("^__") and class .. "." .. name or nil, count + 1
      end
      for name in pairs(members) do
        missing[#missing + 1] = name:find("^%a") and not live[name] and class .. "." .. name or nil
      end
    end)
    assert.same({}, unannotated)
    assert.same({}, missing)
    assert.is_true(count > 500)
  end)

  it("give a type to every parameter", function()
    local untyped = {}
    each_owner(function(class)
      for name, member in pairs(annotations.members(class)) do
        local typed = {}
        for _, tag in ipairs(member.tags) do
          typed[(tag.name or ""):gsub("%?$", "")] = true
        end
        for parameter in (member.parameters or ""):gmatch("[^, ]+") do
          untyped[#untyped + 1] = not typed[parameter] and ("%s.%s: %s"):format(class, name, parameter) or nil
        end
      end
    end)
    assert.same({}, untyped)
  end)
end)

describe("mk.help", function()
  it("has words for each function of mk", function()
    for name, value in pairs(mk) do
      if type(value) == "function" then assert.matches("^mk%." .. name .. "%(.*\n  %S", help(value)) end
    end
  end)

  it("gives parameters, results and the keys of options", function()
    local text = help(mk.sort)
    assert.matches("^mk.sort%(x, dimension, options%)\n  A new array", text)
    assert.matches("\n  dimension%? +integer|sort_options +the last by default\n", text)
    assert.matches("\n  returns +array\n", text)
    assert.matches("\n  descending%? +boolean", text)
    assert.matches("`c = alpha a b %+ beta c`", help(mk.blas.gemm))
    assert.matches("The generator itself", help(mk.random.philox))
  end)

  it("describes methods, objects and modules", function()
    local x, kernel = mk.zeros(1, "int32", "c"), mk.kernel(function() end)
    assert.matches("^array:reshape%(shape%)", help(x.reshape))
    assert.matches("^array:sqrt%(%)\n  The square root", help "array:sqrt")
    assert.matches("^lua_kernel:launch%(space, ...%)", help(kernel.launch))
    assert.matches("^array\n.*totable", help(x))
    assert.matches("interpret", help(kernel))
    local parallel = mk.parallel(function() end)
    assert.matches("^parallel_function\n.*explain", help(parallel))
    assert.matches("^parallel_function:explain%(...%)\n  A line for each loop", help(parallel.explain))
    assert.matches("selector", help(x:device()))
    assert.matches("^mk.blas\n.*gemm", help(mk.blas))
    assert.matches("help%(mk%)", help())
  end)

  it("finds names and words", function()
    assert.equal(help(mk.blas.gemm), help "mk.blas.gemm")
    assert.equal(help(mk.image), help "mk.image")
    assert.matches("mk.save", help "numpy")
    assert.matches("Nothing in moonkern mentions '%%%['", help "%[")
  end)

  it("reads the comment above a user's function, and copes with anything else", function()
    local folder <close> = support.folder()
    local path = folder.path .. "/own.lua"
    support.write_file(path, "--- Doubles it.\n---@param n integer\nreturn function(n) return 2 * n end")
    assert.matches("^function%(n%)\n  Doubles it.\n\n  n  integer\n\nDefined at .*own.lua:3", help(dofile(path)))
    assert.matches("That is nil", help(nil))
    assert.matches("outside moonkern", help(print))
    assert.matches("rep", help(string))
    assert.matches("A number", help(1))
  end)
end)
