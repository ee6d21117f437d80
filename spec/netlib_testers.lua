-- Runs the CBLAS testers of Debian's libblas-test against libmoonkern_cblas.so. As a script, all twelve or some:
--
--     lua5.4 spec/netlib_testers.lua [s1 z3 ...]
local FOLDER = "/usr/lib/x86_64-linux-gnu/blas"

local testers = { library = assert(package.searchpath("libmoonkern_cblas", package.cpath)) }

function testers.are_installed() return os.execute(("test -x %s/xscblat1"):format(FOLDER)) == true end

-- Raises unless the tester passes, with every routine that it calls bound to the library. Returns how many those are.
function testers.run(letter, level, device)
  local command = "OMP_NUM_THREADS=1 LD_BIND_NOW=1 LD_DEBUG=bindings "
    .. "LD_PRELOAD='%s' MOONKERN_DEVICE='%s' %s/x%scblat%s < %s 2>&1"
  local input = level == "1" and "/dev/null" or ("%s/%sin%s"):format(FOLDER, letter, level)
  local pipe, lines, served = io.popen(command:format(testers.library, device, FOLDER, letter, level, input)), {}, 0
  for line in pipe:lines() do
    local from, to, symbol = line:match("binding file (%S+) .- to (%S+) .-`(cblas_[%w_]+)'")
    if from and from:find("cblat") and symbol ~= "cblas_xerbla" then
      served = served + 1
      if to ~= testers.library then lines[#lines + 1] = "FAILED to serve " .. symbol end
    elseif not line:find("^ *%d+:\t") then
      lines[#lines + 1] = line
    end
  end
  local said, has_ended = table.concat(lines, "\n"), pipe:close()
  local is_clean = not (said:find("FAIL") or said:find("SUSPECT") or said:find("%*%*%*%*") or said:find("NOT TESTED"))
  assert(has_ended and is_clean and served > 0 and said:find(level == "1" and "PASS" or "END OF TESTS"), said)
  return served
end

if ... == "spec.netlib_testers" then return testers end

for name in (arg[1] and table.concat(arg, " ") or "s1 d1 c1 z1 s2 d2 c2 z2 s3 d3 c3 z3"):gmatch("%S+") do
  local served = testers.run(name:sub(1, 1), name:sub(2), os.getenv("MOONKERN_DEVICE") or "")
  print(("%s passed, with %d routines"):format(name, served))
end
