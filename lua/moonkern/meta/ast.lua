---@meta
-- `mk.ast` and its kernels. docs/ast.md gives the meanings in full.

---@alias moonkern.type string|moonkern.struct
---@alias moonkern.operand moonkern.node|number|boolean|table
---@alias moonkern.body moonkern.node|moonkern.body[]
---@alias moonkern.dialect "opencl"|"cuda"|"c"
---@alias moonkern.sizes integer|integer[]
---@alias moonkern.space moonkern.sizes|moonkern.named_space

---@class moonkern.named_space
---@field global_size moonkern.sizes
---@field local_size? moonkern.sizes left out or 0, it is chosen for the device
---@field offset? moonkern.sizes
---@field round? boolean rounds the global size up where work-items cannot be masked
---@field learn? boolean learns the local size that is left out

---@class moonkern.struct
---@operator concat(string): string
---@field fields fun(self: moonkern.struct): { [1]: string, [2]: moonkern.type, offset: integer }[]

---@class moonkern.local_memory

---@class moonkern
---@field ast moonkern.ast
---@field random moonkern.random
local mk = {}

--- A struct type, from `{name, type}` pairs and perhaps a `name` for printed code.
---@param fields { name: string?, [integer]: { [1]: string, [2]: moonkern.type } }
---@return moonkern.struct
function mk.struct(fields) end

--- The bytes that a value of this type takes, on the host and on every device.
---@param type moonkern.type
---@return integer
function mk.sizeof(type) end

--- The argument for a `local` pointer parameter.
---@param type moonkern.type
---@param count integer
---@return moonkern.local_memory
function mk.local_memory(type, count) end

---@class moonkern.compiled_kernel
local kernel = {}

--- Queues the kernel on its arrays' device.
---@param space moonkern.space
---@param ... any
function kernel:launch(space, ...) end

function kernel:close() end

---@class moonkern.ast_kernel: moonkern.node, moonkern.compiled_kernel

--- Indexing a node subscripts it or names a field, and each function of `mk.ast` is a method.
---@class moonkern.node: moonkern.ast
---@field [integer|string|moonkern.node] moonkern.node
---@operator add(moonkern.operand): moonkern.node
---@operator sub(moonkern.operand): moonkern.node
---@operator mul(moonkern.operand): moonkern.node
---@operator div(moonkern.operand): moonkern.node
---@operator idiv(moonkern.operand): moonkern.node
---@operator mod(moonkern.operand): moonkern.node
---@operator pow(moonkern.operand): moonkern.node
---@operator band(moonkern.operand): moonkern.node
---@operator bor(moonkern.operand): moonkern.node
---@operator bxor(moonkern.operand): moonkern.node
---@operator shl(moonkern.operand): moonkern.node
---@operator shr(moonkern.operand): moonkern.node
---@operator unm: moonkern.node
---@operator bnot: moonkern.node
---@operator len: moonkern.node
---@overload fun(...: moonkern.operand): moonkern.node

--- A node for the operation of this name.
---@alias moonkern.nullary fun(): moonkern.node
--- A node for the operation of this name.
---@alias moonkern.unary fun(a: moonkern.operand): moonkern.node
--- A node for the operation of this name.
---@alias moonkern.binary fun(a: moonkern.operand, b: moonkern.operand): moonkern.node
--- A node for the operation of this name.
---@alias moonkern.ternary fun(a: moonkern.operand, b: moonkern.operand, c: moonkern.operand): moonkern.node
--- A node for the operation of this name.
---@alias moonkern.variadic fun(a: moonkern.operand, b: moonkern.operand, ...: moonkern.operand): moonkern.node
--- As in OpenCL C: counted from 0, and dimension 0 varies fastest.
---@alias moonkern.by_dimension fun(dimension: 0|1|2): moonkern.node

--- Builds kernels as trees: C, with pointers and ids that count from 0.
---@class moonkern.ast
---@field break_loop moonkern.nullary
---@field continue_loop moonkern.nullary
---@field barrier moonkern.nullary A barrier over local and global memory.
---@field fence moonkern.nullary A memory fence.
---@field get_sub_group_local_id moonkern.nullary
---@field get_sub_group_size moonkern.nullary
---@field get_sub_group_id moonkern.nullary
---@field get_num_sub_groups moonkern.nullary
---@field neg moonkern.unary
---@field bnot moonkern.unary
---@field lnot moonkern.unary `!a`
---@field abs moonkern.unary
---@field fabs moonkern.unary
---@field popcount moonkern.unary
---@field clz moonkern.unary
---@field conj moonkern.unary
---@field arg moonkern.unary
---@field floor moonkern.unary
---@field ceil moonkern.unary
---@field trunc moonkern.unary
---@field round moonkern.unary
---@field rint moonkern.unary
---@field sqrt moonkern.unary
---@field rsqrt moonkern.unary
---@field exp moonkern.unary
---@field log moonkern.unary
---@field sin moonkern.unary
---@field cos moonkern.unary
---@field tan moonkern.unary
---@field sinh moonkern.unary
---@field cosh moonkern.unary
---@field tanh moonkern.unary
---@field asin moonkern.unary
---@field acos moonkern.unary
---@field atan moonkern.unary
---@field asinh moonkern.unary
---@field acosh moonkern.unary
---@field atanh moonkern.unary
---@field exp2 moonkern.unary
---@field expm1 moonkern.unary
---@field log2 moonkern.unary
---@field log10 moonkern.unary
---@field log1p moonkern.unary
---@field cbrt moonkern.unary
---@field erf moonkern.unary
---@field erfc moonkern.unary
---@field tgamma moonkern.unary
---@field lgamma moonkern.unary
---@field isnan moonkern.unary
---@field isinf moonkern.unary
---@field isfinite moonkern.unary
---@field signbit moonkern.unary
---@field any moonkern.unary
---@field all moonkern.unary
---@field length moonkern.unary
---@field normalize moonkern.unary
---@field address moonkern.unary `&a`
---@field simplify moonkern.unary
---@field sub_group_reduce_add moonkern.unary
---@field sub_group_reduce_min moonkern.unary
---@field sub_group_reduce_max moonkern.unary
---@field sub_group_match moonkern.binary
---@field add moonkern.binary
---@field sub moonkern.binary
---@field mul moonkern.binary
---@field div moonkern.binary Lua's `/`, which gives a float.
---@field idiv moonkern.binary Lua's `//`, which floors.
---@field mod moonkern.binary Lua's `%`, with the sign of `b`.
---@field quot moonkern.binary C's `/`, which truncates.
---@field rem moonkern.binary C's `%`, with the sign of `a`.
---@field band moonkern.binary
---@field bor moonkern.binary
---@field bxor moonkern.binary
---@field shl moonkern.binary
---@field shr moonkern.binary
---@field sar moonkern.binary C's signed `>>`.
---@field lt moonkern.binary
---@field le moonkern.binary
---@field gt moonkern.binary
---@field ge moonkern.binary
---@field eq moonkern.binary
---@field ne moonkern.binary
---@field mul_hi moonkern.binary The high half of the whole product.
---@field fmin moonkern.binary
---@field fmax moonkern.binary
---@field copysign moonkern.binary
---@field pow moonkern.binary
---@field atan2 moonkern.binary
---@field hypot moonkern.binary
---@field fmod moonkern.binary
---@field remainder moonkern.binary
---@field dot moonkern.binary
---@field cross moonkern.binary
---@field complex moonkern.binary
---@field assign moonkern.binary The statement `a = b`.
---@field atomic_add moonkern.binary
---@field atomic_sub moonkern.binary
---@field atomic_min moonkern.binary
---@field atomic_max moonkern.binary
---@field atomic_and moonkern.binary
---@field atomic_or moonkern.binary
---@field atomic_xor moonkern.binary
---@field atomic_exchange moonkern.binary
---@field sub_group_shuffle moonkern.binary
---@field sub_group_shuffle_xor moonkern.binary
---@field sub_group_shuffle_up moonkern.binary
---@field sub_group_shuffle_down moonkern.binary
---@field select moonkern.ternary `a ? b : c`, lane by lane if `a` is a vector.
---@field fma moonkern.ternary
---@field clamp moonkern.ternary
---@field mix moonkern.ternary
---@field atomic_compare_exchange moonkern.ternary Stores `c` in the place `a` if it holds `b`, and gives the old value.
---@field land moonkern.variadic `a && b && ...`
---@field lor moonkern.variadic `a || b || ...`
---@field min moonkern.variadic
---@field max moonkern.variadic
---@field get_global_id moonkern.by_dimension
---@field get_global_size moonkern.by_dimension
---@field get_group_id moonkern.by_dimension
---@field get_num_groups moonkern.by_dimension
---@field get_local_id moonkern.by_dimension
---@field get_local_size moonkern.by_dimension
---@field omp_get_thread_num moonkern.nullary
---@field omp_get_num_threads moonkern.nullary
---@field omp_get_max_threads moonkern.nullary
---@field omp_get_num_procs moonkern.nullary
---@field omp_get_wtime moonkern.nullary
---@field opencl moonkern.opencl_calls
---@field cuda moonkern.cuda_calls
local A = {}

--- A variable or parameter.
---@param name string
---@param type moonkern.type
---@return moonkern.node
function A.symbol(name, type) end

--- The name of a block that `leave` can end.
---@param name string
---@return moonkern.node
function A.label(name) end

--- A literal: weak without a type.
---@param value moonkern.operand
---@param type? moonkern.type
---@return moonkern.node
function A.constant(value, type) end

--- An array in constant memory.
---@param name string
---@param element moonkern.type
---@param values table
---@return moonkern.node
function A.table(name, element, values) end

--- Converts; a float truncates and saturates to an integer, and NaN gives 0.
---@param value moonkern.operand
---@param type moonkern.type
---@return moonkern.node
function A.cast(value, type) end

--- The same bits as another type.
---@param value moonkern.operand
---@param type moonkern.type
---@return moonkern.node
function A.bitcast(value, type) end

--- A vector, struct, complex number or fixed array from its parts.
---@param type moonkern.type
---@param ... moonkern.operand
---@return moonkern.node
function A.compose(type, ...) end

--- Calls a helper function, or a built-in by name.
---@param callee string|moonkern.node
---@param ... moonkern.operand
---@return moonkern.node
function A.call(callee, ...) end

--- An array's size in a dimension, counted from 0.
---@param array moonkern.node
---@param dimension integer
---@return moonkern.node
function A.extent(array, dimension) end

--- A field or a swizzle.
---@param value moonkern.node
---@param name string
---@return moonkern.node
function A.field(value, name) end

--- The bytes of a type or of a value.
---@param subject moonkern.node|moonkern.type
---@return moonkern.node
function A.sizeof(subject) end

--- Runs statements, then gives a value.
---@param statements moonkern.body
---@param value moonkern.operand
---@return moonkern.node
function A.comma(statements, value) end

--- Text of your own, in which `$1`, `$2`... are the operands.
---@param text string|{ opencl: string?, cuda: string?, c: string?, text: string?, type: moonkern.type? }
---@param ... moonkern.operand
---@return moonkern.node
function A.verbatim(text, ...) end

--- A scope.
---@param statements moonkern.body
---@return moonkern.node
function A.block(statements) end

--- Declares a variable: zero without a value, except in local memory.
---@param symbol moonkern.node
---@param value? moonkern.operand
---@return moonkern.node
function A.declare(symbol, value) end

--- `if`: more conditions and bodies may follow, and last a body for `else`.
---@param condition moonkern.operand
---@param body moonkern.body
---@param ... moonkern.body
---@return moonkern.node
function A.when(condition, body, ...) end

--- C's `for`.
---@param start moonkern.body?
---@param condition moonkern.operand?
---@param step moonkern.body?
---@param body moonkern.body
---@return moonkern.node
function A.for_loop(start, condition, step, body) end

--- C's `while`.
---@param condition moonkern.operand
---@param body moonkern.body
---@return moonkern.node
function A.while_loop(condition, body) end

--- C's `do`.
---@param body moonkern.body
---@param condition moonkern.operand
---@return moonkern.node
function A.do_while(body, condition) end

--- Counts from `first` to just before `limit`. The step may be left out.
---@param counter moonkern.node
---@param first moonkern.operand
---@param limit moonkern.operand
---@param step moonkern.operand|moonkern.body
---@param body? moonkern.body
---@return moonkern.node
function A.for_range(counter, first, limit, step, body) end

--- The loop with a hint to unroll it, fully without a count.
---@param loop moonkern.node
---@param count? integer
---@return moonkern.node
function A.unroll(loop, count) end

--- A block that `leave` can end.
---@param label moonkern.node
---@param body moonkern.body
---@return moonkern.node
function A.labeled(label, body) end

--- Goes to the end of a labeled block.
---@param label moonkern.node
---@return moonkern.node
function A.leave(label) end

--- `return`
---@param value? moonkern.operand
---@return moonkern.node
function A.ret(value) end

--- A comment in the printed source.
---@param text string
---@return moonkern.node
function A.comment(text) end

--- A fault unless the condition holds.
---@param condition moonkern.operand
---@param message? string
---@return moonkern.node
function A.assert(condition, message) end

--- Prints from the device.
---@param format string
---@param ... moonkern.operand|string
---@return moonkern.node
function A.printf(format, ...) end

--- `#pragma omp`, with operands as in verbatim text.
---@param directive string
---@param body moonkern.body
---@param ... moonkern.operand
---@return moonkern.node
function A.omp(directive, body, ...) end

--- A helper function, or a plain C function.
---@param name string
---@param parameters moonkern.node[]
---@param result moonkern.type
---@param body moonkern.body
---@return moonkern.node
function A.func(name, parameters, result, body) end

--- A kernel.
---@param name string
---@param parameters moonkern.node[]
---@param body moonkern.body
---@param options? { checked: boolean? }
---@return moonkern.ast_kernel
function A.kernel(name, parameters, body, options) end

---@alias moonkern.node_sizes moonkern.operand|moonkern.operand[]

---@class moonkern.node_space
---@field global_size moonkern.node_sizes
---@field local_size? moonkern.node_sizes
---@field offset? moonkern.node_sizes
---@field round? boolean

--- In a host function: launches a kernel. Local memory is given as a number of elements.
---@param launched moonkern.ast_kernel
---@param space moonkern.node_sizes|moonkern.node_space
---@param ... moonkern.operand
---@return moonkern.node
function A.launch(launched, space, ...) end

--- In a host function: declares an array reference as zeros on the device, for the rest of the block.
---@param symbol moonkern.node
---@param ... moonkern.operand its extents
---@return moonkern.node
function A.temporary(symbol, ...) end

--- The name of the builder that makes such a node.
---@param node moonkern.node
---@return string
function A.kind(node) end

--- The node's type; `void` for a statement.
---@param node moonkern.node
---@return moonkern.type
function A.type(node) end

--- The name of a symbol, field, table or function.
---@param node moonkern.node
---@return string?
function A.name(node) end

--- A constant's value, or the dimension of an id or extent.
---@param node moonkern.node
---@return number|boolean|nil
function A.value(node) end

--- The line and the file where the node was built.
---@param node moonkern.node
---@return integer?, string?
function A.line(node) end

--- Whether evaluating the node may change anything.
---@param node moonkern.node
---@return boolean
function A.has_effect(node) end

--- The node's operands or statements.
---@param node moonkern.node
---@return moonkern.node[]
function A.children(node) end

--- Each distinct node of a tree.
---@param root moonkern.node
---@param order? "parents_first"|"children_first"
---@return moonkern.node[]
function A.nodes(root, order) end

--- The same kind of node over other children.
---@param node moonkern.node
---@param children moonkern.operand[]
---@return moonkern.node
function A.with_children(node, children) end

--- The tree with some nodes replaced.
---@param root moonkern.node
---@param replacements table<moonkern.node, moonkern.operand>
---@return moonkern.node
function A.substitute(root, replacements) end

--- Structural equality.
---@param left moonkern.operand
---@param right moonkern.operand
---@return boolean
function A.equal(left, right) end

--- The tree as a graph for `dot`.
---@param root moonkern.node
---@return string
function A.graphviz(root) end

--- A kernel's or function's complete source text.
---@param root moonkern.node
---@param dialect moonkern.dialect
---@param options? { checked: boolean? }
---@return string
function A.source(root, dialect, options) end
