/* moonkern for programs that embed Lua 5.4. See docs/embedding.md.
 *
 * No function here raises a Lua error, but for luaopen_moonkern. One that returns an int gives LUA_OK, or else an error
 * status with a message pushed, as lua_pcall does. Each belongs to the thread that is using the state. */
#ifndef MOONKERN_H
#define MOONKERN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* For luaL_requiref. It needs none of Lua's libraries and no file, and gives scripts none. */
int luaopen_moonkern(struct lua_State *L);

/* ---- Limits and the log ---- */

enum {
    MOONKERN_NO_RAW_SOURCE = 1 << 0,
    MOONKERN_NO_VERBATIM = 1 << 1, /* OpenMP directives too */
    MOONKERN_NO_POINTER_ARITHMETIC = 1 << 2,
    MOONKERN_NO_UNCHECKED_KERNELS = 1 << 3,
    MOONKERN_NO_FILES = 1 << 4,
    MOONKERN_NO_C_DEVICE = 1 << 5,
    MOONKERN_NO_UNSAFE = (1 << 6) - 1 /* all of them */
};

/* Call it before any script runs. `memory_quota` is in bytes of arrays, or 0 for none. */
int moonkern_set_limits(struct lua_State *L, unsigned forbidden, uint64_t memory_quota);

/* `log` gets each compile, launch and warning, and must not use the state. Launches then wait. NULL ends it. */
int moonkern_set_log(struct lua_State *L, void (*log)(void *data, const char *message), void *data);

/* ---- Arrays ---- */

enum { MOONKERN_MAX_RANK = 8 };

typedef struct moonkern_view {
    void *data; /* the first element; or a cl_mem, in which that is at `offset` bytes */
    size_t offset;
    const char *type; /* such as "float32" */
    int rank;
    int64_t shape[MOONKERN_MAX_RANK];
    int64_t strides[MOONKERN_MAX_RANK]; /* in bytes. To moonkern_wrap, all zeros mean row by row with no gaps. */
    struct moonkern_lease *lease;       /* moonkern's own */
} moonkern_view;

enum {
    MOONKERN_READ = 1 << 0,
    MOONKERN_WRITE = 1 << 1,
    MOONKERN_ON_DEVICE = 1 << 2 /* `data` is a CUDA pointer or a cl_mem */
};

/* Pushes an array on the default device, over the host's memory. Without MOONKERN_WRITE scripts cannot write it. Host
 * memory is copied only if that device is no CPU. `release` may be NULL. It is called once nothing uses the memory any
 * more, or never if this fails, and must not use the state. */
int moonkern_wrap(struct lua_State *L, const moonkern_view *memory, unsigned flags, void (*release)(void *owner),
                  void *owner);
/* Takes the memory of the wrapped array at `index` back now, with all that was written, and closes the array. Whatever
 * else still needs its values gets a copy. */
int moonkern_unwrap(struct lua_State *L, int index);

/* Lets the host use any array or expression until moonkern_release. It waits for the work that comes before, and with
 * MOONKERN_WRITE first settles the expressions that read it. With MOONKERN_WRITE alone, write every element. For a
 * wrapped array, `view` is the host's own memory. */
int moonkern_acquire(struct lua_State *L, int index, unsigned flags, moonkern_view *view);
int moonkern_release(struct lua_State *L, moonkern_view *view);

/* ---- The host's own device ---- */

/* Each pushes a device that runs on the host's in-order cl_command_queue or its CUstream (a cudaStream_t), in that
 * context, and makes it the default. A CUDA stream and its context must outlive the state and all that it lent. */
int moonkern_use_opencl(struct lua_State *L, void *command_queue);
int moonkern_use_cuda(struct lua_State *L, void *stream);

/* ---- DLPack ---- */

/* Each pushes an array over the tensor's memory, and owns the tensor if it succeeds. */
int moonkern_from_dlpack(struct lua_State *L, struct DLManagedTensor *managed);
int moonkern_from_dlpack_versioned(struct lua_State *L, struct DLManagedTensorVersioned *managed);
/* Each waits for the array at `index`, and lends its memory. Any thread may call the deleter, after lua_close too. */
int moonkern_to_dlpack(struct lua_State *L, int index, struct DLManagedTensor **managed);
int moonkern_to_dlpack_versioned(struct lua_State *L, int index, struct DLManagedTensorVersioned **managed);

#ifdef __cplusplus
}
#endif

#endif
