-- The `moonkern` command: through pipes, and in a terminal that tmux provides.
local mk = require "moonkern"
local support = require "spec.support"

local quote = support.quote
local BUILT = package.searchpath("moonkern.core", package.cpath):gsub("moonkern/core%.so$", "bin/moonkern")
local COMMAND = quote(support.shell("realpath " .. quote(BUILT)):gsub("\n$", ""))

-- What it prints, and its exit status.
local function run(arguments, input, env)
  local line = "printf %%s %s | (cd / && env -u LUA_PATH_5_4 -u LUA_CPATH_5_4 MOONKERN_DEVICE=c %s %s %s); echo $?"
  local said, status =
    support.shell(line:format(quote(input or ""), env or "", COMMAND, arguments)):match("^(.-)(%d+)\n$")
  return said, tonumber(status)
end

describe("the command", function()
  it("gives its version and its usage, and refuses what it does not know", function()
    assert.same({ "moonkern " .. mk.version .. "\n", 0 }, { run "--version" })
    assert.matches("^usage: moonkern", (run "--help"))
    assert.equal(run "--help", (run "tune --help"))
    for _, arguments in ipairs { "--what", "-e", "devices all", "tune 3x4", "tune --budget x", "tune --type int8" } do
      local said, status = run(arguments)
      assert.matches("^moonkern: .*--help", said)
      assert.equal(2, status)
    end
  end)

  it("runs a script with its arguments", function()
    local folder <close> = support.folder()
    local path = folder.path .. "/a script.lua"
    support.write_file(path, "#!/usr/bin/env moonkern\nprint(mk.ones(3):sum(), arg[0], #arg, ...) done = 1")
    assert.same({ ("3.0\t%s\t2\t-v\ta b\n"):format(path), 0 }, { run(quote(path) .. " -v 'a b'") })
    assert.matches("\n2\n$", (run("-i " .. quote(path), "done + 1")))
    assert.same({ "x\n", 0 }, { run("- x", "local a =\n...\nprint(a)") })
    assert.same({ "", 7 }, { run "-e 'os.exit(7)'" })
    assert.same({ "3\n", 0 }, { run "-e 'local a = 1' -e 'a + 2'" })
  end)

  it("fails with the script's error and the lines that led to it", function()
    local said, status = run("-", "local function f()\n  mk.zeros(-1)\nend\nf()")
    assert.matches("^stdin:2: [^\n]*\n  at stdin:2, in 'f'\n  at stdin:4\n$", said)
    assert.equal(1, status)
    assert.same({ "{ code = 5 }\n", 1 }, { run("-", "error { code = 5 }") })
    assert.matches("cannot open none.lua", (run "none.lua"))
    assert.equal(1, select(2, run "-d nothing -e 1"))
  end)

  it("fails on a fault that nothing has read", function()
    local said, status = run("-", "mk.kernel(function(x) x[mk.global_id()] = 1 end):launch(3, mk.zeros(2))")
    assert.matches("^stdin:1: kernel 'stdin_1': index 3 is out of range", said)
    assert.equal(1, status)
  end)

  it("lists the devices, and explains those that are missing", function()
    local said, status = run("devices", "", "OCL_ICD_VENDORS=/none OCL_ICD_FILENAMES=")
    assert.matches("%* c:1 ", said)
    assert.matches("opencl +missing: [^\n]*install", said)
    assert.equal(0, status)
    said, status = run("devices", "", "OCL_ICD_VENDORS=/none MOONKERN_CC=none")
    assert.matches("c +missing: the C compiler 'none' was not found; install", said)
    assert.equal(1, status)
  end)

  it("shows the cache, and clears only its entries", function()
    local folder <close> = support.folder()
    local env = "MOONKERN_CACHE=" .. quote(folder.path)
    run("-e '(mk.ones(3) * 2):sum()'", "", env)
    local others = ("./0/%s\n./0/notes\n./tuning/gemm.txt\n"):format(("0"):rep(33))
    support.shell(("cd %s && mkdir -p 0 tuning && touch %s"):format(quote(folder.path), others:gsub("\n", " ")))
    assert.same({ folder.path .. ": 1 program, 0.0 MB\n", 0 }, { run("cache", "", env) })
    assert.matches(": removed 1 program", (run("cache clear", "", env)))
    assert.equal(others, (support.shell(("cd %s && find . -type f | sort"):format(quote(folder.path)))))
    assert.matches("is off", (run("cache clear", "", "MOONKERN_CACHE=off")))
    assert.equal(2, select(2, run("cache empty", "", env)))
  end)

  it("tunes, and stores the results", function()
    local folder <close> = support.folder()
    local said, status = run("tune 8x4x6 --budget 0.01", "", "MOONKERN_TUNING=" .. quote(folder.path))
    assert(status == 0, said)
    assert.matches(" k=6 ", (support.shell("cat " .. quote(folder.path) .. "/*/gemm.txt")))
  end)
end)

describe("entries from a pipe", function()
  local function assert_prints(expected, input) assert.same({ expected, 0 }, { run("", input) }) end

  it("print their values", function()
    assert_prints("3\nnil\ta\n{ 2, 3 }\n", "1 +\n2\nnil, 'a'\nx = mk.zeros { 2, 3 }\n\nx:shape()")
    assert_prints('{ "a\\n", [5] = {}, ["end"] = 1, t = {...} }\n', "t = { 'a\\n', [5] = {}, ['end'] = 1 }\nt.t = t\nt")
    assert_prints("2 array of int64 on c:1\n[2 4]\n", "2 * mk.array { 1, 2 }")
  end)

  it("share locals as the lines of a file do", function()
    assert_prints("2\t5\tnil\n", "local a = 1\nlocal function f() return a end\na = 2\nlocal a = 5\nf(), a, _G.a")
    assert_prints(
      "nil\tint8\n",
      "do local b = 1 end\nlocal type, print = 'int8'\nb, mk.ones(1, type):cumsum() and type"
    )
    assert_prints("8.0\t<close>\n", "local n <const> = 4\nlocal x <close>, s = mk.ones(n), '<close>'\n(x * 2):sum(), s")
    assert_prints("closed array\n", "do local x <close> = mk.ones(1) y = x end\ny")
    assert_prints("2.0\n", "x = mk.ones(1)\nlocal e = x + 1; y = e * 2 -- e's last use here\ne[1]")
    local many = table.concat(support.list(300, function(k) return ("local v%d = %d\n"):format(k, k) end))
    assert_prints("301\n", many .. "v1 + v300")
  end)

  it("make kernels, which read the locals at each launch", function()
    local lines = "local step, x = 2, mk.zeros(2, 'int32')\nlocal k = mk.kernel(function()\nlocal i = mk.global_id()\n"
    assert_prints("{ 3, 6 }\n", lines .. "x[i] = i * step\nend)\nk:launch(2)\nstep = 3\nk:launch(2)\nx:totable()")
  end)

  it("go on after an error, and then fail", function()
    assert.same({ "stdin:2: no\n2\n", 1 }, { run("", "a = 1\nerror('no')\na + 1") })
    assert.matches("^stdin:2: cannot load 'none'", (run("", "\u{feff}#!moonkern\r\nmk.image.load 'none'\r\n")))
    assert.same({ "stdin:1: syntax error near 'b'\n", 1 }, { run("", "a b") })
    assert.same({ "stdin:1: 'end' expected near <eof>\n", 1 }, { run("", "do") })
  end)
end)

describe("an object's text", function()
  it("says what it is and how it stands", function()
    local function assert_texts(pattern, object)
      assert.matches(pattern, tostring(object))
      object:close()
      assert.matches("^closed %a+$", tostring(object))
    end
    assert_texts("^event on c:1, done$", mk.event "c")
    assert.equal("local memory for 8 of int16", tostring(mk.local_memory("int16", 8)))
    assert_texts("^recording", (mk.record(function() end)))
    local task = mk.task(function() error("broken", 0) end)
    assert.matches("^task on the host from spec/command_spec.lua:%d+, not done$", tostring(task))
    support.raises("broken", task.wait, task)
    assert_texts("failed: broken$", task)
    if not mk.device "opencl" then return pending("a program needs OpenCL") end
    assert_texts("^program of 2 lines on opencl:%d$", mk.program("kernel void f(int n)\n{}", { device = "opencl" }))
  end)
end)

describe("the prompt, in a terminal,", function()
  if not select(2, support.shell("tmux -V")) then return pending("tmux is not installed") end
  local folder

  local function tmux(arguments)
    local said, succeeded =
      support.shell(("tmux -u -f /dev/null -S %s/socket %s"):format(quote(folder.path), arguments))
    assert(succeeded, said)
    return said
  end

  -- Waits until the screen, without its blank end, matches.
  local function expect(pattern)
    local screen
    for _ = 1, 2000 do
      screen = tmux("capture-pane -p -e"):gsub(" +\n", "\n"):gsub("%s+$", "")
      if screen:find(pattern) then return screen end
      os.execute("sleep 0.01")
    end
    error(("expected %q on this screen:\n%s"):format(pattern, screen), 2)
  end

  local function press(keys) tmux("send-keys " .. keys) end
  local function type_in(text) press("-l " .. quote(text)) end

  local function enter(text, pattern)
    type_in(text .. "\n")
    return expect(pattern)
  end

  local function start(env)
    local line = "cd %s; trap : INT; HOME=. MOONKERN_HISTORY= NO_COLOR= MOONKERN_DEVICE=c %s %s; echo status $?; read _"
    line = line:format(quote(folder.path), env or "", COMMAND)
    tmux("new-session -d -x 80 -y 24 sh -c " .. quote(line))
    expect("^moonkern .*\n>$")
  end

  before_each(function() folder = support.folder() end)
  after_each(function()
    tmux("kill-server")
    getmetatable(folder).__close()
  end)

  it("edits, continues and completes lines", function()
    start("LC_ALL=C")
    type_in("1 + 3")
    press("Left Left Left Left 0 End 0")
    enter("", "\n40\n>$")
    enter("#'é'", "\n2\n>$")
    enter("function f()", "\n>>$")
    enter("\treturn mk.linsp\t(0, 1, 3)", ">>   return mk.linspace%(0, 1, 3%)\n>>$")
    enter("end local samples = f()", "\n>$")
    enter("sampl\t:tota\t()", "{ 0.0, 0.5, 1.0 }\n>$")
    type_in("mk.blas.gem\t")
    expect("\ngemm +.*gemv.*\n> mk.blas.gem$")
    press("C-u C-d")
    expect("status 0$")
  end)

  it("recalls lines, in a later session too", function()
    start()
    enter("6 * 7, 'é'", "42%s+é\n>$")
    enter("exit", "status 0$")
    assert.equal("600\n", (support.shell("stat -c %a " .. quote(folder.path .. "/.moonkern_history"))))
    start()
    press("Up Up Enter")
    expect("^moonkern [^\n]*\n> 6 %* 7, 'é'\n42%s+é\n>$")
  end)

  it("comes back after Ctrl-C, with its variables", function()
    start()
    enter("local kept = 41 if", "\n>>$")
    press("C-c")
    expect("\n>$")
    enter("local kept = 41", "\n>$")
    for number, loop in ipairs {
      "f()",
      "coroutine.wrap(f)()",
      "while true do coroutine.resume(coroutine.create(f)) end",
      "mk.task(function() f() end):wait()",
      "print(n) io.read()",
    } do
      enter(("n = %d function f() print(n) while true do end end %s"):format(number, loop), "\n" .. number .. "$")
      press("C-c")
      expect("\ninterrupted\n>$")
    end
    enter("while true do pcall(f) n = n + 1 end", "\n5$")
    press("C-c")
    expect("6$")
    press("C-c")
    expect("\ninterrupted\n>$")
    enter("kept + mk.ones(1):sum()", "\n42.0\n>$")
  end)

  it("lets Ctrl-C reach the user's child processes, and not a compiler", function()
    local compiler = folder.path .. "/slow-cc"
    support.write_file(
      compiler,
      '#!/usr/bin/perl\n`echo compiling > /dev/tty`; select(undef, undef, undef, 0.3); exec "cc", @ARGV'
    )
    os.execute("chmod +x " .. quote(compiler))
    start("MOONKERN_CACHE=off MOONKERN_CC=./slow-cc")
    enter("x = mk.ones(2) * 2 x:eval()", "compiling$")
    press("C-c")
    expect("\ninterrupted\n>$")
    assert.not_matches("compiling.*compiling", enter("x[1]", "\n2.0\n>$"))
    enter("os.execute('echo ready; exec sleep 60')", "\nready$")
    press("C-c")
    expect("signal%s+2\n>$")
  end)

  it("gives up a wait for a device or a task, and leaves while its kernel runs", function()
    if not mk.device "opencl" then return pending("no device is asynchronous") end
    start("MOONKERN_DEVICE=opencl")
    local spin = "spin = mk.kernel(function(x, n) local s = 1 for _ = 1, n do s = s * s + 1 end x[1] = s end)"
    enter(spin .. " x = mk.zeros(1, 'int64') spin:launch(1, x, 3) return x[1]", "\n26\n>$")
    enter("y = mk.zeros(1, 'int64') mk.event() spin:launch(1, x, 1 << 40) after = mk.event()", "\n>$")
    enter("task = mk.task(spin, 1, y, 1 << 40)", "\n>$")
    for number, wait in ipairs {
      "mk.wait()",
      "return x[1]",
      "return x",
      "after:wait()",
      "mk.frombytes(('a'):rep(800))",
      "for _ = 1, 1e9 do spin:launch(1, x, 1) end",
      "task:wait()",
      "return y[1]",
    } do
      enter(("print(%d) %s"):format(number, wait), "\n" .. number .. "$")
      os.execute("sleep 0.05")
      press("C-c")
      expect("\ninterrupted\n>$")
    end
    enter("after, mk.ones(2, nil, 'c'):totable()", "not done%s+{ 1.0, 1.0 }\n>$")
    press("C-d")
    os.execute("sleep 0.2")
    press("C-c")
    expect("status 130$")
  end)

  it("offers to quit what cannot be stopped", function()
    start()
    enter("print(1) string.rep('a', 99):find(('a*'):rep(20) .. 'b')", "\n1$")
    press("C-c")
    expect("%^C$")
    press("C-c")
    expect("again to quit.$")
    press("C-c")
    expect("status 130$")
  end)

  it("draws to fit the screen, in colour unless that is turned off", function()
    start()
    assert.matches("\27%[38;.*▀", enter("mk.show(mk.eye(500))", "^> mk.show.*500x500 float64, from 0 to 1\n>$"))
    enter("mk.show(mk.range(500))", "\n500 | +\xe2[^\n]*\n.*500 int64, from 1 to 500\n>$")
    start("NO_COLOR=1")
    assert.not_matches("\27", enter("mk.show(mk.eye(500))", "from 0 to 1\n>$"))
  end)
end)
