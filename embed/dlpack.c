/* DLPack. Its structures are declared here, by their layout in version 1, so that no header is needed to build. */
#include <string.h>

#include "embed.h"
#include "runtime/backend.h"

enum { ON_CPU = 1, ON_CUDA = 2, IN_PINNED_MEMORY = 3, ON_OPENCL = 4, IN_MANAGED_MEMORY = 13 };
enum { MAJOR_VERSION = 1, READ_ONLY_FLAG = 1 };

typedef struct {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements; NULL strides are row by row */
    uint64_t byte_offset;
} tensor;

struct DLManagedTensor {
    tensor tensor;
    void *manager;
    void (*deleter)(struct DLManagedTensor *self);
};

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    tensor tensor;
};

static const struct {
    uint8_t code;
    const mk_type *type;
} types[] = {{0, &mk_int8},    {0, &mk_int16},     {0, &mk_int32},      {0, &mk_int64},   {1, &mk_uint8},
             {1, &mk_uint16},  {1, &mk_uint32},    {1, &mk_uint64},     {2, &mk_float16}, {2, &mk_float32},
             {2, &mk_float64}, {5, &mk_complex64}, {5, &mk_complex128}, {6, &mk_bool}};

static const mk_type *type_of(lua_State *L, const tensor *t) {
    for (size_t i = 0; i < MK_COUNT(types); i++)
        if (types[i].code == t->code && types[i].type->size * 8 == t->bits && t->lanes == 1) return types[i].type;
    mk_raise_format(L, "no array has DLPack's type of code %d, with %d bits and %d lanes", t->code, t->bits, t->lanes);
    return NULL;
}

static mk_queue *named_queue(lua_State *L, mk_state *state) {
    mk_queue *queue = mk_check_queue(L, state, lua_gettop(L));
    lua_pop(L, 1);
    return queue;
}

/* The default device if it can use the memory where it is. */
static mk_queue *queue_for(lua_State *L, mk_state *state, const tensor *t) {
    mk_queue *usual = mk_default_queue(L, state);
    const mk_device *device = usual->device;
    if (t->device_type == ON_CPU || t->device_type == IN_PINNED_MEMORY) {
        if (device->target.is_cpu) return usual;
        lua_pushliteral(L, "c");
    } else if (t->device_type == ON_CUDA || t->device_type == IN_MANAGED_MEMORY) {
        if (device->backend == &mk_cuda_backend && device->ordinal == t->device_id) return usual;
        lua_pushfstring(L, "cuda:%I", (lua_Integer)t->device_id + 1);
    } else if (t->device_type == ON_OPENCL && device->backend == &mk_opencl_backend) {
        return usual;
    } else {
        mk_raise_format(L, "%s cannot use a tensor of DLPack's device type %d", device->selector, t->device_type);
    }
    return named_queue(L, state);
}

static void push_tensor(lua_State *L, mk_state *state, const tensor *t, bool is_read_only, mk_owner owner) {
    if (t->rank < 0 || t->rank > MK_MAX_RANK)
        mk_raise_format(L, "an array has %d dimensions at most, not %d", MK_MAX_RANK, t->rank);
    mk_array layout = {.type = type_of(L, t), .rank = MK_MAX(t->rank, 1), .shape = {1}, .strides = {1}};
    for (int i = 0; i < t->rank; i++) {
        layout.shape[i] = t->shape[i];
        layout.strides[i] = t->strides ? t->strides[i] : 0;
        if (t->shape[i] < 0 || layout.strides[i] == INT64_MIN) mk_raise_format(L, "the tensor's shape is not valid");
    }
    size_t size;
    if (!mk_shape_size(layout.type, layout.rank, layout.shape, &size, &state->error)) mk_raise(L);
    if (!t->strides) mk_array_pack_strides(&layout);
    bool is_on_device = t->device_type != ON_CPU && t->device_type != IN_PINNED_MEMORY;
    mk_push_wrapped(L, state, queue_for(L, state, t), &layout,
                    &(mk_loan){t->data, t->byte_offset, is_on_device, is_read_only, owner});
}

static void delete_plain(void *data) {
    struct DLManagedTensor *managed = data;
    if (managed->deleter) managed->deleter(managed);
}

static void delete_versioned(void *data) {
    struct DLManagedTensorVersioned *managed = data;
    if (managed->deleter) managed->deleter(managed);
}

static void from_plain(lua_State *L, mk_state *state, void *data) {
    const struct DLManagedTensor *managed = mk_check_pointer(L, data, "the tensor");
    push_tensor(L, state, &managed->tensor, false, (mk_owner){delete_plain, data});
}

static void from_versioned(lua_State *L, mk_state *state, void *data) {
    const struct DLManagedTensorVersioned *managed = mk_check_pointer(L, data, "the tensor");
    if (managed->major != MAJOR_VERSION)
        mk_raise_format(L, "the tensor is of DLPack %u, not of %d", managed->major, MAJOR_VERSION);
    push_tensor(L, state, &managed->tensor, managed->flags & READ_ONLY_FLAG, (mk_owner){delete_versioned, data});
}

int moonkern_from_dlpack(lua_State *L, struct DLManagedTensor *managed) {
    return mk_call_for_host(L, from_plain, managed, 0, 1);
}

int moonkern_from_dlpack_versioned(lua_State *L, struct DLManagedTensorVersioned *managed) {
    return mk_call_for_host(L, from_versioned, managed, 0, 1);
}

/* One block, which the lease's end frees. */
typedef struct {
    mk_lease lease;
    struct DLManagedTensor plain;
    struct DLManagedTensorVersioned versioned;
    int64_t shape[MK_MAX_RANK], strides[MK_MAX_RANK];
} lent;

static void return_plain(struct DLManagedTensor *self) {
    mk_return_tensor(self->manager);
}

static void return_versioned(struct DLManagedTensorVersioned *self) {
    mk_return_tensor(self->manager);
}

static lent *lend(lua_State *L, mk_state *state, bool tells_read_only) {
    const mk_array *array = mk_check_array(L, state, 1);
    size_t which = 0;
    while (which < MK_COUNT(types) && types[which].type != array->type) which++;
    if (which == MK_COUNT(types)) mk_raise_format(L, "DLPack has no type for %s", array->type->name);
    bool is_read_only = array->storage->is_read_only;
    if (is_read_only && !tells_read_only) mk_raise_format(L, "a read-only array needs DLPack's versioned tensor");
    lent *own = mk_allocate(sizeof *own, &state->error);
    if (!own) mk_raise(L);
    assert(own && which < MK_COUNT(types));
    own->lease.flags = MOONKERN_ON_DEVICE | MOONKERN_READ | (is_read_only ? 0 : MOONKERN_WRITE);
    mk_lend_on_device(L, state, &own->lease, array, true);
    array = &own->lease.array;
    array->storage->is_shared = true;
    mk_lend_tensor(state->lender, &own->lease);

    const mk_device *device = array->storage->queue->device;
    int kind = device->backend == &mk_cuda_backend ? ON_CUDA : device->backend == &mk_c_backend ? ON_CPU : ON_OPENCL;
    tensor t = {NULL,
                kind,
                device->ordinal,
                array->rank,
                types[which].code,
                (uint8_t)(8 * array->type->size),
                1,
                memcpy(own->shape, array->shape, sizeof own->shape),
                memcpy(own->strides, array->strides, sizeof own->strides),
                0};
    size_t offset;
    mk_describe_on_device(array, &t.data, &offset);
    t.byte_offset = offset;
    own->plain = (struct DLManagedTensor){t, own, return_plain};
    own->versioned = (struct DLManagedTensorVersioned){
        MAJOR_VERSION, 0, own, return_versioned, is_read_only ? READ_ONLY_FLAG : 0, t};
    return own;
}

static void to_plain(lua_State *L, mk_state *state, void *data) {
    struct DLManagedTensor **result = mk_check_pointer(L, data, "the tensor's place");
    *result = &lend(L, state, false)->plain;
}

static void to_versioned(lua_State *L, mk_state *state, void *data) {
    struct DLManagedTensorVersioned **result = mk_check_pointer(L, data, "the tensor's place");
    *result = &lend(L, state, true)->versioned;
}

int moonkern_to_dlpack(lua_State *L, int index, struct DLManagedTensor **managed) {
    return mk_call_for_host(L, to_plain, (void *)managed, index, 0);
}

int moonkern_to_dlpack_versioned(lua_State *L, int index, struct DLManagedTensorVersioned **managed) {
    return mk_call_for_host(L, to_versioned, (void *)managed, index, 0);
}
