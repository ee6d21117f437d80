/* A host that tries moonkern.h, in C that is C++ too. Its argument names a check; `script` runs standard input in a
 * state without io, os, debug or package, under every limit but that on `c`, and `files` under none. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <fenv.h>
#include <locale.h>
#include <malloc.h>
#include <moonkern.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#ifdef __cplusplus
#include <lua.hpp>
#else
#include <lauxlib.h>
#include <lualib.h>
#endif

enum { BOTH = MOONKERN_READ | MOONKERN_WRITE };

static void fail(int line, const char *what) {
    printf("line %d: %s\n", line, what);
    exit(1);
}

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(status) ((status) == LUA_OK ? (void)0 : fail(__LINE__, lua_tostring(L, -1)))
#define RUN(text) OK(luaL_loadstring(L, text) || lua_pcall(L, 0, LUA_MULTRET, 0))
#define FAILS(status, words)    \
    (CHECK((status) != LUA_OK), \
     strstr(lua_tostring(L, -1), words) ? lua_pop(L, 1) : fail(__LINE__, lua_tostring(L, -1)))
#define REFUSES(text, words) FAILS(luaL_dostring(L, text), words)

static lua_State *open_state(void) {
    static const luaL_Reg libraries[] = {{LUA_GNAME, luaopen_base},        {"math", luaopen_math},
                                         {"string", luaopen_string},       {"table", luaopen_table},
                                         {"coroutine", luaopen_coroutine}, {"mk", luaopen_moonkern}};
    lua_State *L = luaL_newstate();
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        luaL_requiref(L, libraries[i].name, libraries[i].func, 1);
    lua_settop(L, 0);
    return L;
}

static moonkern_view matrix(void *data, const char *type, int64_t rows, int64_t columns, int64_t down, int64_t across) {
    moonkern_view view;
    memset(&view, 0, sizeof view);
    view.data = data, view.type = type, view.rank = 2;
    view.shape[0] = rows, view.shape[1] = columns, view.strides[0] = down, view.strides[1] = across;
    return view;
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void wrap_as(lua_State *L, const char *name, moonkern_view view, unsigned flags, int *releases) {
    OK(moonkern_wrap(L, &view, flags, releases ? count_release : NULL, releases));
    lua_pushvalue(L, -1);
    lua_setglobal(L, name);
}

static int is_true(lua_State *L, const char *text) {
    RUN(text);
    int truth = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return truth;
}

static void check_wrapping(void) {
    lua_State *L = open_state();
    int releases = 0, is_cpu = is_true(L, "return mk.device():info().is_cpu");
    static float memory[40][70];
    for (int i = 0; i < 40 * 70; i++) memory[i / 70][i % 70] = (float)i;
    /* Upside down, every other column, and aligned only as a float. */
    wrap_as(L, "x", matrix(&memory[39][1], "float32", 40, 33, -280, 8), BOTH, &releases);
    RUN("assert(x[1][2] == 39 * 70 + 3) before = x * 2 product = mk.matmul(x, x:transpose())");
    moonkern_view view;
    OK(moonkern_acquire(L, 1, BOTH, &view));
    CHECK(view.data == &memory[39][1] && view.strides[0] == -280 && !strcmp(view.type, "float32"));
    memory[39][3] = -1;
    OK(moonkern_release(L, &view));
    RUN("assert(x[1][2] == -1 and before[1][2] == 2 * (39 * 70 + 3)) "
        "assert(product[40][40] == 47905) x:assign(x[{ { -1, 1, -1 } }] + 1) x[2][2] = 5 mk.wait()");
    CHECK(!is_cpu || memory[0][3] == 0);
    RUN("row, later = x[1], x + 1");
    OK(moonkern_unwrap(L, 1));
    CHECK(releases == 1 && memory[0][3] == 0 && memory[38][3] == 5 && memory[39][1] == 2 &&
          memory[39][2] == 39 * 70 + 2);
    memset(memory, 0, sizeof memory);
    RUN("assert(row[1] == 2 and later[2][2] == 6) row[1] = 3 mk.wait()");
    CHECK(memory[39][1] == 0);
    REFUSES("return x[1]", "closed");

    wrap_as(L, "input", matrix(memory, "float32", 2, 70, 0, 0), MOONKERN_READ, &releases);
    REFUSES("input:assign(input:transpose():transpose() + 1)", "only to be read");
    REFUSES("input[1][1] = 1", "only to be read");
    REFUSES("mk.task(mk.kernel(function(y) y[1][1] = 1 end), 1, input)", "only to be read");
    OK(moonkern_acquire(L, -1, MOONKERN_WRITE, &view));
    memory[1][1] = 7;
    OK(moonkern_release(L, &view));
    RUN("assert(input:sum() == 7) input = nil");
    lua_settop(L, 0);
    lua_gc(L, LUA_GCCOLLECT);
    CHECK(releases == 2);

    wrap_as(L, "left", matrix(memory, "float32", 4, 35, 280, 4), BOTH, &releases);
    wrap_as(L, "right", matrix(&memory[0][35], "float32", 4, 35, 280, 4), BOTH, &releases);
    view = matrix(&memory[2][0], "float32", 4, 70, 0, 0);
    if (is_cpu) FAILS(moonkern_wrap(L, &view, BOTH, count_release, &releases), "another array has some");
    view = matrix(memory, "float32", 2, 2, 4, 4);
    FAILS(moonkern_wrap(L, &view, BOTH, NULL, NULL), "overlap");
    view = matrix((char *)memory + 1, "float32", 2, 2, 0, 0);
    FAILS(moonkern_wrap(L, &view, BOTH, NULL, NULL), "aligned");
    view = matrix(memory, "float33", 2, 2, 0, 0);
    FAILS(moonkern_wrap(L, &view, BOTH, NULL, NULL), "float33");
    FAILS(moonkern_acquire(L, 9, BOTH, &view), "expected a moonkern.array");

    RUN("return mk.range(6):reshape { 2, 3 }:transpose() * 10");
    OK(moonkern_acquire(L, -1, MOONKERN_READ, &view));
    CHECK(view.shape[0] == 3 && *(int64_t *)((char *)view.data + 2 * view.strides[0] + view.strides[1]) == 60);
    lua_close(L); /* with the view still out */
    CHECK(releases == 4);
}

/* A GPU gets such memory a megabyte at a time. */
static void check_gaps(void) {
    enum { ROWS = 200001 };
    static int32_t memory[ROWS][5];
    for (int i = 0; i < ROWS * 5; i++) memory[i / 5][i % 5] = i;
    lua_State *L = open_state();
    wrap_as(L, "x", matrix(&memory[ROWS - 1][1], "int32", ROWS, 3, -20, 4), BOTH, NULL);
    RUN("x:assign(x * 2 + mk.range(#x):reshape { #x, 1 })");
    OK(moonkern_unwrap(L, 1));
    for (int i = 0; i < ROWS * 5; i++) CHECK(memory[i / 5][i % 5] == (i % 5 % 4 ? 2 * i + ROWS - i / 5 : i));
    lua_close(L);
}

static void *delete_tensor(void *tensor) {
    ((DLManagedTensor *)tensor)->deleter((DLManagedTensor *)tensor);
    return NULL;
}

static void count_deletion(DLManagedTensor *tensor) {
    count_release(tensor->manager_ctx);
}

static void check_dlpack(void) {
    lua_State *L = open_state(), *other = open_state();
    int deletions = 0;
    int64_t shape[] = {2, 3};
    double values[] = {0, 1, 2, 3, 4, 5, 6};
    DLManagedTensor given = {{values, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape, NULL, 8}, &deletions, count_deletion};
    OK(moonkern_from_dlpack(L, &given));
    lua_setglobal(L, "x");
    RUN("x:assign(x * 2) mk.wait() y = x:transpose():to('c') x = nil collectgarbage() return y:transpose()");
    CHECK(values[6] == 12 && deletions == 1);
    given.dl_tensor.dtype.code = kDLBfloat;
    FAILS(moonkern_from_dlpack(L, &given), "type of code 4");

    DLManagedTensor *lent;
    OK(moonkern_to_dlpack(L, -1, &lent));
    const DLTensor *t = &lent->dl_tensor;
    double *element = (double *)((char *)t->data + t->byte_offset) + t->strides[0] + 2 * t->strides[1];
    CHECK(t->device.device_type == kDLCPU && t->dtype.code == kDLFloat && t->dtype.bits == 64 && *element == 12);
    RUN("assert(y[3][2] == 12)");
    *element = 13;
    RUN("assert(y[3][2] == 13) return mk.range(4):eval()");

    struct DLManagedTensorVersioned *versioned;
    OK(moonkern_to_dlpack_versioned(L, -1, &versioned));
    lua_close(L);
    CHECK(*element == 13);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, delete_tensor, lent));
    L = other;
    OK(moonkern_from_dlpack_versioned(L, versioned));
    lua_setglobal(L, "x");
    RUN("assert(x:sum() == 10)");
    lua_close(L);
    pthread_join(thread, NULL);
    CHECK(deletions == 1);
}

static const char on_own_device[] =
    "assert(mk.device():selector():find ':host1' and mk.device(mk.device():selector()) == x:device()) "
    "pending = x + 0 mk.task(mk.kernel(function(y) local i, j = mk.global_id() y[i][j] = y[i][j] * 2 end), x:shape(), "
    "x) "
    "local step <close> = mk.record(function() x:assign(x + 1) x:assign(x - 0.5) end) step:replay(2) "
    "assert(mk.matmul(mk.ones { 512, 512 }, mk.ones { 512, 512 }):sum() == 512 ^ 3)";

static void check_opencl(void) {
    cl_platform_id platforms[8];
    cl_uint count = 0;
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint i = 0; i < count; i++) {
        cl_device_id device;
        CHECK(!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
        cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
        float values[] = {9, 1, 2, 3, 4}, zero = 0;
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
        lua_State *L = open_state();
        OK(moonkern_use_opencl(L, queue));
        moonkern_view view = matrix(buffer, "float32", 2, 3, 0, 0);
        FAILS(moonkern_wrap(L, &view, BOTH | MOONKERN_ON_DEVICE, NULL, NULL), "the buffer has 20");
        view.shape[1] = 2, view.offset = sizeof(float);
        wrap_as(L, "x", view, BOTH | MOONKERN_ON_DEVICE, NULL);
        RUN(on_own_device);
        REFUSES("mk.time(print)", "CL_QUEUE_PROFILING_ENABLE");
        RUN("after = x + 0");
        OK(moonkern_acquire(L, -1, BOTH | MOONKERN_ON_DEVICE, &view));
        CHECK(view.data == buffer && view.offset == sizeof(float));
        CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
        CHECK(values[0] == 9 && values[4] == 9);
        CHECK(!clEnqueueFillBuffer(queue, buffer, &zero, sizeof zero, 0, sizeof values, 0, NULL, NULL));
        OK(moonkern_release(L, &view));
        RUN("assert(pending:sum() == 10 and after:sum() == 24 and x:sum() == 0)");
        lua_close(L);
        cl_uint references;
        clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof references, &references, NULL);
        CHECK(references == 1 && !clReleaseMemObject(buffer) && !clReleaseCommandQueue(queue) &&
              !clReleaseContext(context));
    }
}

static void *cuda;

/* Each of the driver's functions that is used here takes at most four arguments that fit a pointer. */
static int call_cuda(const char *name, const void *a, const void *b, const void *c, const void *d) {
    int (*function)(const void *, const void *, const void *, const void *);
    void *symbol = dlsym(cuda, name);
    memcpy(&function, &symbol, sizeof symbol);
    return function(a, b, c, d);
}

static void check_cuda(void) {
    void *context, *stream, *memory, *current;
    float values[] = {9, 1, 2, 3, 4};
    CHECK((cuda = dlopen("libcuda.so.1", RTLD_NOW)) && !call_cuda("cuInit", 0, 0, 0, 0));
    CHECK(!call_cuda("cuCtxCreate_v2", &context, 0, 0, 0) && !call_cuda("cuStreamCreate", &stream, (void *)1, 0, 0));
    CHECK(!call_cuda("cuMemAlloc_v2", &memory, (void *)sizeof values, 0, 0));
    CHECK(!call_cuda("cuMemcpyHtoDAsync_v2", memory, values, (void *)sizeof values, stream));
    lua_State *L = open_state();
    RUN("assert(mk.ones(4):sum() == 4)"); /* in the primary context */
    OK(moonkern_use_cuda(L, stream));
    moonkern_view view = matrix(values, "float32", 2, 2, 0, 0);
    FAILS(moonkern_wrap(L, &view, BOTH | MOONKERN_ON_DEVICE, NULL, NULL), "does not lie in CUDA's memory");
    view.data = (float *)memory + 1;
    wrap_as(L, "x", view, BOTH | MOONKERN_ON_DEVICE, NULL);
    RUN(on_own_device);
    OK(moonkern_acquire(L, -1, MOONKERN_READ | MOONKERN_ON_DEVICE, &view));
    CHECK(view.data == (float *)memory + 1);
    CHECK(!call_cuda("cuMemcpyDtoHAsync_v2", values, memory, (void *)sizeof values, stream));
    CHECK(!call_cuda("cuStreamSynchronize", stream, 0, 0, 0) && values[0] == 9 && values[4] == 9);
    OK(moonkern_release(L, &view));
    RUN("assert(pending:sum() == 10)");

    float *locked; /* the driver's copy from such memory would wait behind the product */
    CHECK(!call_cuda("cuMemAllocHost_v2", &locked, (void *)sizeof values, 0, 0));
    locked[0] = 1;
    RUN("big = mk.ones { 4096, 4096 } mk.matmul(big, big):eval()");
    wrap_as(L, "y", matrix(locked, "float32", 1, 1, 0, 0), MOONKERN_READ, NULL);
    RUN("y = y:copy()");
    OK(moonkern_unwrap(L, -1));
    locked[0] = 2;
    RUN("assert(y:sum() == 1)");
    lua_close(L);
    CHECK(!call_cuda("cuCtxGetCurrent", &current, 0, 0, 0) && current == context);
    CHECK(!call_cuda("cuStreamSynchronize", stream, 0, 0, 0) && !call_cuda("cuCtxDestroy_v2", context, 0, 0, 0));
}

static void count_launch(void *count, const char *message) {
    *(int *)count += !strncmp(message, "launch ", 7);
}

static void check_limits(void) {
    lua_State *L = luaL_newstate();
    FAILS(moonkern_set_limits(L, 0, 0), "not open");
    lua_close(L);
    L = open_state();
    int launches = 0, is_c = is_true(L, "return mk.device():backend() == 'c'");
    OK(moonkern_set_limits(L, MOONKERN_NO_UNSAFE & ~(is_c ? MOONKERN_NO_C_DEVICE : 0), 1 << 20));
    RUN("assert(not (io or os or debug or package or require)) A, x = mk.ast, mk.zeros(4, 'int32') "
        "p = A.symbol('p', 'int32*') function launch(body, options) A.kernel('k', { p }, body, options):launch(1, x) "
        "end");
    FAILS(moonkern_acquire(L, 1, BOTH, NULL), "the view is NULL");
    FAILS(moonkern_release(L, NULL), "the view is NULL");
    FAILS(moonkern_wrap(L, NULL, 64, NULL, NULL), "the flags are");
    FAILS(moonkern_from_dlpack(L, NULL), "the tensor is NULL");
    FAILS(moonkern_to_dlpack_versioned(L, 1, NULL), "is NULL");
    REFUSES("mk.program 'kernel void k() {}'", "forbids raw source");
    REFUSES("launch(A.verbatim { text = 'abort()' })", "forbids verbatim");
    REFUSES("local k = A.kernel('k', { p }, A.verbatim { text = 'abort()' }) A.func('f', { p }, 'void', A.launch(k, 1, "
            "p)):run(x)",
            "forbids verbatim");
    REFUSES("launch(A.assign((p + 9)[0], 1))", "forbids pointer arithmetic");
    REFUSES("local q = A.symbol('q', 'int32*') launch { A.declare(q, p), A.assign(q[9], 1) }", "forbids pointer");
    REFUSES("launch(A.assign(p[9], 1), { checked = false })", "forbids unchecked");
    REFUSES("mk.kernel(function() end, { checked = false })", "forbids unchecked");
    REFUSES("mk.save('x.npy', x)", "forbids file access");
    REFUSES("mk.load('x.npy')", "forbids file access");
    REFUSES("mk.image.load('x.png')", "forbids file access");
    REFUSES("mk.profile(function() end, { trace = 'x.json', print = false })", "forbids file access");
    REFUSES("mk.export(A.kernel('k', { p }, {}), { name = 'k', dialect = 'c', directory = '.' })", "forbids file");
    if (!is_c) REFUSES("assert(not mk.device 'c') mk.zeros(1, 'int32', 'c')", "forbids the `c` device");
    REFUSES("local a, b = mk.zeros(100000), mk.zeros(100000)", "quota of 1048576");
    RUN("for _ = 1, 20 do mk.zeros(100000) end launch(A.assign(p[3], 1)) "
        "A.assign, A.kernel, math.min = error, error, error assert(x:sort()[4] == 1)");
    OK(moonkern_set_log(L, count_launch, &launches));
    RUN("x:assign(x + 1)");
    CHECK(launches == 1);
    lua_close(L);
}

static void run_input(unsigned forbidden) {
    lua_State *L = open_state();
    OK(moonkern_set_limits(L, forbidden, 0));
    OK(luaL_loadfile(L, NULL) || lua_pcall(L, 0, 0, 0));
    lua_close(L);
}

static void run_script(void) {
    run_input(MOONKERN_NO_UNSAFE & ~MOONKERN_NO_C_DEVICE);
}

static void run_with_files(void) {
    run_input(0);
}

static void check_bare(void) {
    lua_State *L = luaL_newstate();
    luaL_requiref(L, "mk", luaopen_moonkern, 1);
    CHECK(is_true(L, "local x, m = mk.zeros(4), mk.ones { 200, 200 } "
                     "local multiply = mk.parallel(function(a, c) for i = 1, #a do for j = 1, #a do for k = 1, #a do "
                     "c[i][j] = c[i][j] + a[i][k] * a[k][j] end end end end) "
                     "multiply(mk.ones { 200, 200 }, m) "
                     "local best = mk.tune({ name = 'n', space = { k = { 1 } }, default = { k = 1 }, "
                     "run = function(_, y) y:assign(y + 1) end }, x) "
                     "return m:min() == 201 and best.k == 1"));
    lua_close(L);
}

/* Once an array is freed, any other userdata may get its address. */
static void check_resurrection(void) {
    lua_State *L = open_state();
    RUN("x = mk.ones(1) setmetatable({ mk.ones(1) }, { __gc = function(holder) late = holder[1] end }) "
        "collectgarbage()");
    REFUSES("return late + x", "closed");
    RUN("return mk.is_array, late");
    void *address = lua_touserdata(L, -1);
    lua_pop(L, 1);
    RUN("late = nil collectgarbage()");
    lua_pushlightuserdata(L, address);
    OK(lua_pcall(L, 1, 1, 0));
    CHECK(!lua_toboolean(L, -1));
    lua_close(L);
}

/* The child has none of the pool's threads. */
static void check_fork(void) {
    static const char work[] = "return mk.exp(mk.zeros(1 << 22)):sum() == 1 << 22";
    lua_State *L = open_state();
    CHECK(is_true(L, work));
    pid_t child = fork();
    alarm(60);
    CHECK(child >= 0 && is_true(L, work) && is_true(L, "return mk.ones(1 << 22):cumsum():max() == 1 << 22"));
    lua_close(L);
    if (!child) _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *open_and_close(void *rounds) {
    for (intptr_t round = 0; round < (intptr_t)rounds; round++) {
        lua_State *L = open_state();
        float memory[64] = {0};
        int releases = 0;
        wrap_as(L, "x", matrix(memory, "float32", 8, 8, 0, 0), BOTH, &releases);
        RUN("local add = mk.kernel(function(y) local i = mk.global_id() y[i] = y[i] + 1 end) "
            "y = mk.zeros(8, 'float32') for _ = 1, 20 do add:launch(8, y) end assert(y[8] == 20) "
            "for k = 1, 8 do add:launch(8, x[k]) end");
        if (round % 2)
            RUN("local add = mk.kernel(function(y) local i = mk.global_id() y[i] = y[i] + 1 end) "
                "for k = 1, 16 do task = mk.task(add, 8, y) end mk.task(tostring, nil, y) "
                "recording, pending, event = mk.record(add.launch, add, 8, x[1]), x + 1");
        lua_close(L);
        CHECK(releases == 1);
    }
    return NULL;
}

static void on_threads(intptr_t rounds) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, open_and_close, (void *)(rounds / 4)));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void check_closing(void) {
    on_threads(100);
    size_t before = mallinfo2().uordblks;
    on_threads(1000);
    size_t after = mallinfo2().uordblks;
    if (after > before + 200000) printf("%zu bytes are left\n", after - before), exit(1);
}

static void *use_every_core(void *number) {
    lua_State *L = open_state();
    lua_pushinteger(L, (intptr_t)number);
    lua_setglobal(L, "own");
    RUN("local n = 300007 local x = mk.full(n, own, 'int64') "
        "for turn = 1, 20 do x:assign(x + 1) "
        "assert(x:copy():sum() == n * (own + turn) and x:cumsum()[n - 1] == (n - 1) * (own + turn)) end");
    lua_close(L);
    return NULL;
}

/* More launches at once than the `c` device's threads can serve. */
static void check_sharing(void) {
    pthread_t threads[24];
    for (intptr_t i = 0; i < 24; i++) CHECK(!pthread_create(&threads[i], NULL, use_every_core, (void *)i));
    for (int i = 0; i < 24; i++) pthread_join(threads[i], NULL);
}

static void on_signal(int number) {
    (void)number;
}

static void check_process(void) {
    CHECK(setlocale(LC_ALL, "de_DE.UTF-8") || setlocale(LC_ALL, "C"));
    char *locale = strdup(setlocale(LC_ALL, NULL));
    static const int numbers[] = {SIGINT, SIGTERM, SIGSEGV, SIGFPE, SIGABRT, SIGPIPE, SIGUSR1, SIGUSR2, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) signal(numbers[i], on_signal);
    fesetround(FE_UPWARD);
    unsigned mode = _mm_getcsr() & ~0x3fU;
    lua_State *L = open_state();
    RUN("local x = mk.ones(100000, 'float32') mk.task(mk.kernel(function(y) y[1] = 2.5 end), 1, x) "
        "assert((mk.exp(x * 0) * 0.5 + x):sum() == 150001.5)");
    lua_close(L);
    CHECK(!strcmp(locale, setlocale(LC_ALL, NULL)) && fegetround() == FE_UPWARD && (_mm_getcsr() & ~0x3fU) == mode);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) CHECK(signal(numbers[i], SIG_DFL) == on_signal);
    free(locale);
}

static void check_unloading(void) {
    const char *path = getenv("PLUG_IN");
    for (int round = 0; round < 2; round++) {
        void *plug_in = dlopen(path, RTLD_NOW), *symbol = dlsym(plug_in, "luaopen_moonkern");
        lua_CFunction open;
        memcpy(&open, &symbol, sizeof open);
        CHECK(plug_in && open && open != luaopen_moonkern);
        lua_State *L = luaL_newstate();
        luaL_requiref(L, "mk", open, 1);
        CHECK(is_true(L, "return mk.exp(mk.zeros(1 << 22)):sum() == 1 << 22"));
        lua_close(L);
        CHECK(!dlclose(plug_in) && dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    }
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } checks[] = {{"wrapping", check_wrapping},   {"dlpack", check_dlpack},   {"opencl", check_opencl},
                  {"cuda", check_cuda},           {"limits", check_limits},   {"script", run_script},
                  {"files", run_with_files},      {"closing", check_closing}, {"process", check_process},
                  {"unloading", check_unloading}, {"bare", check_bare},       {"resurrection", check_resurrection},
                  {"fork", check_fork},           {"sharing", check_sharing}, {"gaps", check_gaps}};
    for (size_t i = 0; count == 2 && i < sizeof checks / sizeof *checks; i++) {
        if (strcmp(arguments[1], checks[i].name) != 0) continue;
        checks[i].run();
        return puts("passed"), 0;
    }
    return 2;
}
