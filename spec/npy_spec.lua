-- mk.save and mk.load, against files that are built here byte by byte.
local mk = require "moonkern"
local support = require "spec.support"
local raises, quote, read_file = support.raises, support.quote, support.read_file

local function npy(literal, data, version, alignment)
  version = version or 1
  local before = version == 1 and 10 or 12
  local header = literal .. (" "):rep(-(before + #literal + 1) % (alignment or 64)) .. "\n"
  return "\x93NUMPY" .. string.char(version, 0) .. string.pack(version == 1 and "<s2" or "<s4", header) .. data
end

local function literal(descr, shape, fortran)
  return ("{'descr': %s, 'fortran_order': %s, 'shape': (%s), }"):format(descr, fortran and "True" or "False", shape)
end

local function pack(format, values)
  return table.concat(support.list(#values, function(k) return string.pack(format, values[k]) end))
end

local function data_of(file) return file:sub(11 + string.unpack("<I2", file, 9)) end

-- Each type's code, and the size of the units whose bytes are ordered.
local TYPES = {
  int8 = { "i1", 1 },
  int16 = { "i2", 2 },
  int32 = { "i4", 4 },
  int64 = { "i8", 8 },
  uint8 = { "u1", 1 },
  uint16 = { "u2", 2 },
  uint32 = { "u4", 4 },
  uint64 = { "u8", 8 },
  float16 = { "f2", 2 },
  float32 = { "f4", 4 },
  float64 = { "f8", 8 },
  complex64 = { "c8", 4 },
  complex128 = { "c16", 8 },
}

describe(".npy files", function()
  local folder, path
  before_each(function()
    folder = support.folder()
    path = folder.path .. "/données à voir.npy"
  end)
  after_each(function() local _ <close> = folder end)

  local function load(bytes, ...)
    support.write_file(path, bytes)
    return mk.load(path, ...)
  end
  local function saved(x)
    mk.save(path, x)
    return read_file(path)
  end
  local function listing() return (support.shell("ls -A " .. quote(folder.path) .. " | wc -l")) end

  support.each_device(function(device)
    it("carry every plain type's bits, in either byte order", function()
      local random = support.random(1)
      for name, info in pairs(TYPES) do
        local code, unit = info[1], info[2]
        local data = pack("B", support.list(6 * mk.sizeof(name), function() return random(0, 255) end))
        local file = npy(literal(("'%s%s'"):format(unit == 1 and "|" or "<", code), "2, 3"), data)
        local x = load(file)
        assert.same({ name, { 2, 3 }, data, device }, { x:dtype(), x:shape(), x:tobytes(), x:device() })
        assert.equal(file, saved(x))
        local swapped = data:gsub(("."):rep(unit), string.reverse)
        assert.equal(data, load(npy(literal("'>" .. code .. "'", "6,"), swapped)):tobytes())
      end
    end)

    it("turn any byte but 0 into true", function()
      local x = load(npy(literal("'|b1'", "11,"), "\0\1\2\128\255\0\127\64\0\9\1"))
      assert.equal(npy(literal("'|b1'", "11,"), "\0\1\1\1\1\0\1\1\0\1\1"), saved(x))
      assert.equal("\0\1\1\1\1\0\1\1\0\1\1", x:tobytes())
    end)

    it("load Fortran order as a row-major array", function()
      local x = load(npy(literal("'>i2'", "2, 3, 2", true), pack(">i2", support.counting(12))))
      assert.same({ 1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12 }, x:reshape(12):totable())
    end)

    it("hold single values and empty arrays", function()
      assert.same({ 2.5 }, load(npy(literal("'<f8'", ""), string.pack("<d", 2.5))):totable())
      for _, fortran in ipairs { false, true } do
        local empty = load(npy(literal("'<f4'", "3, 0, 2", fortran), ""))
        assert.same({ 3, 0, 2 }, empty:shape())
        assert.equal(npy(literal("'<f4'", "3, 0, 2"), ""), saved(empty))
      end
    end)

    it("take any view", function()
      local x = mk.array(support.counting(120), "int16"):reshape { 4, 5, 6 }
      for _, view in ipairs { x:transpose(), x[{ { -1, 1, -2 }, 3 }], x[2], x[{ {}, { 2, 2 }, { 6, 1, -1 } }] } do
        local file = saved(view)
        assert.same(view:totable(), load(file):totable())
        assert.equal(view:tobytes(), data_of(file))
      end
    end)

    it("take an expression", function() assert.same({ 2, 4 }, load(saved(mk.array { 1, 2 } * 2)):totable()) end)

    it("stream arrays of many blocks", function()
      local random = support.random(2)
      local noise = pack("i8", support.list(5003, function() return random(0) end))
      local data = noise:rep(300):sub(1, 3 * 701 * 1301 * 4)
      local x = mk.frombytes(data, { 3, 701, 1301 }, "uint32")
      assert(data_of(saved(x)) == data and mk.load(path):tobytes() == data)
      local transposed = x:transpose():tobytes()
      assert(data_of(saved(x:transpose())) == transposed)
      assert(load(npy(literal("'<u4'", "1301, 701, 3", true), data)):tobytes() == transposed)
      assert(load(npy(literal("'<u4'", "3, 701, 1301", true), transposed)):tobytes() == data)
      local backwards = x:reshape { 2103, 1301 }[{ { -1, 1, -1 }, { 2, -2 } }]
      assert(data_of(saved(backwards)) == backwards:tobytes())
    end)

    it("hold structs, packed or aligned", function()
      local inner = mk.struct { { "on", "bool" }, { "z", "complex64" } }
      local record = mk.struct { { "id", "uint8" }, { "grid", "int16[2][2]" }, { "parts", inner .. "[1]" } }
      local values = {
        { id = 1, grid = { { 2, 3 }, { 4, -5 } }, parts = { { on = true, z = { 6, 7 } } } },
        { id = 8, grid = { { 9, 10 }, { 11, 12 } }, parts = { { on = false, z = { 13, 14 } } } },
      }
      local function file(descr, format)
        local data = string.pack(format:rep(2), 1, 2, 3, 4, -5, 1, 6, 7, 8, 9, 10, 11, 12, 0, 13, 14)
        return npy(literal(descr, "2,"), data)
      end
      local packed =
        file("[('id', '|u1'), ('grid', '<i2', (2, 2)), ('parts', [('on', '|b1'), ('z', '<c8')], (1,))]", "<BhhhhBff")
      local aligned = file(
        "[('id', '|u1'), ('', '|V1'), ('grid', ('>i2', (2,)), (2,)), ('', '|V2'), "
          .. "('parts', [('on', '|b1'), ('', '|V3'), ('z', '>c8')], 1)]",
        ">BxhhhhxxBxxxff"
      )
      local x = mk.array(values, record)
      for _, bytes in ipairs { packed, aligned } do
        assert.same({ record, x:tobytes() }, { load(bytes):dtype(), load(bytes):tobytes() })
      end
      assert.equal(packed, saved(x))
    end)

    it("hold a vector's lanes as a dimension, which a type turns back", function()
      local points = mk.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32x3")
      assert.equal(npy(literal("'<f4'", "2, 3"), pack("<f", support.counting(6))), saved(points))
      assert.equal("float32", mk.load(path):dtype())
      assert.equal(points:tobytes(), mk.load(path, nil, "float32x3"):tobytes())
      raises("float32x4 needs a last dimension of 4, not 3", mk.load, path, nil, "float32x4")
      raises("it holds float32, not float64", mk.load, path, nil, "float64")
      local by_columns = npy(literal("'<f4'", "2, 3", true), pack("<f", { 1, 4, 2, 5, 3, 6 }))
      assert.same(points:totable(), load(by_columns, nil, "float32x3"):totable())

      local body = mk.struct { name = "body", { "mass", "int8" }, { "path", "float32x3[2]" } }
      local bodies = mk.array({ { 1, { { 2, 3, 4 }, { 5, 6, 7 } } } }, body)
      assert.matches("('path', '<f4', (2, 3))", saved(bodies), 1, true)
      assert.same(bodies:totable(), mk.load(path):totable())
      local back = mk.load(path, nil, body)
      assert.same({ body, bodies:tobytes() }, { back:dtype(), back:tobytes() })
      raises("it holds struct", mk.load, path, nil, mk.struct { { "weight", "int8" }, { "path", "float32x3[2]" } })
    end)

    it("keep the old file when a kernel has failed", function()
      local old, x = saved(mk.ones(3)), mk.zeros(2, "int32")
      mk.kernel(function(y) y[mk.global_id()] = 1 end):launch(3, x)
      raises("cannot save .*index 3 is out of range", mk.save, path, x)
      assert.same({ old, "1\n" }, { read_file(path), listing() })
    end)
  end)

  it("load to the device that is named", function()
    for _, device in ipairs(support.devices()) do
      assert.equal(device, load(npy(literal("'|u1'", "1,"), "a"), device:selector()):device())
    end
  end)

  it("have headers as any writer spells them", function()
    local data = pack("<i4", support.counting(6))
    for _, text in ipairs {
      "{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 3L), }",
      '{"shape":(2,3),"fortran_order":False,"descr":"<i4"}',
      " { u'fortran_order' : False ,\r\n\tu'descr' : u'=i4' , u'shape' : ( 2 , 3 , ) } ",
      "{'descr': 'int32', 'shape': (2, 3), 'fortran_order': False}",
      "{'descr': '<i', 'shape': (2, 3), 'fortran_order': False}",
    } do
      for version = 1, 3 do
        for _, alignment in ipairs { 1, 16, 64 } do
          assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, load(npy(text, data, version, alignment)):totable())
        end
      end
    end
  end)

  it("give fields names that kernels can use", function()
    local descr = "[('Δt', 'u1'), ('θt', 'u1'), ('2 b', 'u1'), (('A title', 'c'), 'u1'), ('it\\'s', 'u1')]"
    local x = load(npy(literal(descr, "1,"), "\1\2\3\4\5", 3))
    assert.same({ _t = 1, _t_2 = 2, _2_b = 3, c = 4, it__s = 5 }, x[1])
  end)

  it("leave room for the first size to grow, as NumPy does", function()
    local function header_size(name) return #saved(mk.zeros(0, mk.struct { { name, "int8" } })) end
    assert.same({ 128, 192 }, { header_size(("a"):rep(31)), header_size(("a"):rep(32)) })
  end)

  it("use version 2.0 for a header too long for 1.0", function()
    local wide = mk.struct(support.list(1000, function(k) return { ("f"):rep(60) .. k, "int8" } end))
    local file = saved(mk.zeros(2, wide))
    assert.same({ "\2\0", 0, wide }, { file:sub(7, 8), (#file - 2000) % 64, mk.load(path):dtype() })
  end)

  it("name their damage", function()
    local good = npy(literal("'<f4'", "2, 3"), ("\0"):rep(24))
    local function typed(descr) return npy(literal(descr, "0,"), "") end
    local function shaped(shape) return npy(literal("'<f4'", shape), "") end
    collectgarbage()
    local bytes = mk.stats().bytes
    for _, case in ipairs {
      { "the file is empty", "" },
      { "magic string", "1.0, 2.0\n" },
      { "%.npz archive", "PK\3\4" .. good },
      { "Python pickle", "\x80\4\x95" .. good },
      { "version is 4%.0", good:sub(1, 6) .. "\4" .. good:sub(8) },
      { "version is 1%.1", good:sub(1, 7) .. "\1" .. good:sub(9) },
      { "header is truncated: the file has 9 bytes", good:sub(1, 9) },
      { "header is truncated: it has 30 of its 118 bytes", good:sub(1, 40) },
      { "header's length is damaged", "\x93NUMPY\2\0\255\255\255\255{" },
      { "truncated: 2x3 elements of float32 take 24 bytes, and the file has 23", good:sub(1, -2) },
      { "trailing bytes: .* take 24 bytes, and the file has 26", good .. "\r\n" },
      { "truncated: .* take 4000000000000000 bytes, and the file has 0", shaped("1000000000000000,") },
      { "too large for any array", shaped("4294967296, 4294967296") },
      { "too large for any array", shaped("0, 4611686018427387904") },
      { "overflows 64 bits", shaped("9223372036854775808,") },
      { "negative size", shaped("-1,") },
      { "more than the 8 dimensions", shaped(("1, "):rep(9)) },
      { "syntax is damaged: expected a comma or a closing bracket at its byte 53", shaped("2.5,") },
      { "expected '{'", npy("[]", "") },
      { "expected a closing quote at its end", npy("{'descr", "") },
      { "expected True or False", npy("{'fortran_order': 0}", "") },
      { "only spaces after", npy(literal("'<f4'", "0,") .. "x", "") },
      { "lacks the key 'fortran_order'", npy("{'descr': '<f4', 'shape': ()}", "") },
      { "unknown key 'sh%?pe'", npy("{'sh\0pe': ()}", "") },
      { "key 'shape' twice", npy("{'shape': (), 'shape': ()}", "") },
      { "cannot hold strings %(dtype '<U5'%)", typed("'<U5'") },
      { "field 'name': an array cannot hold strings", typed("[('name', '|S8')]") },
      { "cannot hold pickled Python objects", typed("'|O'") },
      { "cannot hold datetimes", typed("'<M8[ns]'") },
      { "cannot hold timedeltas", typed("'<m8[s]'") },
      { "cannot hold long doubles", typed("'<f16'") },
      { "cannot hold raw bytes", typed("'|V4'") },
      { "dtype '<i3' is unknown", typed("'<i3'") },
      { "a struct has 1 to 1024 fields, not 0", typed("[]") },
      { "bytes at most", typed("[('a', '<f8', (1000000, 1000000))]") },
      { "nest 16 levels at most", typed(("[('a', "):rep(5000)) },
    } do
      raises("npy_spec.lua:%d+: cannot load '.*voir.npy': .*" .. case[1], load, case[2])
    end
    assert.equal(bytes, mk.stats().bytes)
  end)

  it("are loaded or refused, whichever bytes of the header change", function()
    local random = support.random(3)
    local good = npy(literal("[('a', '>i2', (2,)), ('', '|V2'), ('b', [('c', '|b1')])]", "2, 1", true), ("x"):rep(14))
    local alphabet = "()[]{},:'\"\\019LuV<> \0\255"
    for _ = 1, 1000 do
      local at, pick = random(7, 115), random(#alphabet)
      local ok, result = pcall(load, good:sub(1, at - 1) .. alphabet:sub(pick, pick) .. good:sub(at + 1))
      assert(ok and result:totable() or result:find("cannot load"))
    end
    for length = 0, #good - 1 do
      raises(length == 0 and "empty" or "truncated", load, good:sub(1, length))
    end
  end)

  it("refuse bad arguments and paths", function()
    local x, closed = mk.ones(1), mk.ones(1)
    closed:close()
    raises("a path must be a string, got a moonkern.array", mk.save, x, path)
    raises("a path holds a NUL byte", mk.load, "a\0b")
    raises("expected a moonkern.array, got a table", mk.save, path, {})
    raises("the array is closed", mk.save, path, closed)
    raises("cannot load '.*': No such file", mk.load, path)
    raises("cannot load '.*': Is a directory", mk.load, folder.path)
    raises("cannot save '.*': Is a directory", mk.save, folder.path, x)
    raises("cannot save '.*': No such file", mk.save, folder.path .. "/absent/x.npy", x)
    raises("cannot save '': No such file", mk.save, "", x)
    assert.equal("0\n", listing())
  end)

  describe("in the file system", function()
    local function mode() return (support.shell("stat -c %a " .. quote(path))) end
    local function save_in_child(setting, size)
      local script = ("mk.save(%q, mk.ones(%d, 'int8'))"):format(path, size)
      return support.shell(setting .. "; " .. support.lua_command(script, { MOONKERN_DEVICE = "c" }))
    end

    it("follow the umask, or keep the old file's permissions", function()
      assert(select(2, save_in_child("umask 027", 1)))
      assert.equal("640\n", mode())
      support.shell("chmod 606 " .. quote(path))
      mk.save(path, mk.ones(2))
      assert.equal("606\n", mode())
    end)

    it("are written through links, even to a new file", function()
      support.shell(
        ("cd %s && mkdir in && ln -s ../real in/link && ln -s in/link %s"):format(quote(folder.path), quote(path))
      )
      for size = 1, 2 do
        mk.save(path, mk.ones(size))
        assert.equal(size, #mk.load(folder.path .. "/real"))
      end
      assert(select(2, support.shell("test -L " .. quote(path))))
    end)

    it("leave the old file, and nothing else, when a write fails", function()
      local old = saved(mk.ones(3))
      assert.matches("cannot save .*File too large", (save_in_child("trap '' XFSZ; ulimit -f 64", 1 << 20)))
      assert.same({ old, "1\n" }, { read_file(path), listing() })
    end)

    it("pass through pipes", function()
      local env = { MOONKERN_DEVICE = "c" }
      local writer = support.lua_command("mk.save('/dev/stdout', mk.full(100000, 7, 'int32'))", env)
      local reader = support.lua_command("print(mk.load('/dev/stdin')[100000])", env)
      assert.equal("7\n", (support.shell(writer .. " | " .. reader)))
      assert.matches("truncated.* has 872", (support.shell(writer .. " | head -c 1000 | " .. reader)))
      assert.matches("trailing bytes", (support.shell(("(%s; echo) | %s"):format(writer, reader))))
    end)
  end)
end)
