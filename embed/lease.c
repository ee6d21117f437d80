/* The host's use of an array, from moonkern_acquire to moonkern_release, and the tensors that are out. */
#include <string.h>

#include "embed.h"

static void end_lease(mk_lease *lease) {
    mk_mapping_close(&lease->mapping);
    if (!lease->array.storage) return;
    lease->array.storage->pins--;
    mk_storage_release(lease->array.storage);
    lease->array.storage = NULL;
}

static void free_leases(mk_lease *lease) {
    for (mk_lease *next; lease; lease = next) {
        next = lease->next;
        end_lease(lease);
        mk_free(lease);
    }
}

void mk_take_tensors_back(mk_lender *lender) {
    if (!lender->returned) return;
    pthread_mutex_lock(&lender->lock);
    mk_lease *returned = lender->returned;
    lender->returned = NULL;
    pthread_mutex_unlock(&lender->lock);
    free_leases(returned);
}

/* With the lock held, which it lets go. */
static void release_lender(mk_lender *lender) {
    bool is_last = !--lender->references;
    pthread_mutex_unlock(&lender->lock);
    if (!is_last) return;
    pthread_mutex_destroy(&lender->lock);
    mk_free(lender);
}

void mk_lend_tensor(mk_lender *lender, mk_lease *lease) {
    pthread_mutex_lock(&lender->lock);
    lender->references++;
    lease->lender = lender;
    pthread_mutex_unlock(&lender->lock);
}

void mk_return_tensor(mk_lease *lease) {
    mk_lender *lender = lease->lender;
    pthread_mutex_lock(&lender->lock);
    lease->next = lender->returned;
    if (lender->is_closed)
        free_leases(lease);
    else
        lender->returned = lease;
    release_lender(lender);
}

static int close_lender(lua_State *L) {
    mk_lender *lender = *(mk_lender **)lua_touserdata(L, 1);
    if (!lender) return 0;
    pthread_mutex_lock(&lender->lock);
    free_leases(lender->acquired);
    free_leases(lender->spare);
    for (mk_lease *returned; (returned = lender->returned);) { /* a wrapped tensor's deleter may add more */
        lender->returned = NULL;
        free_leases(returned);
    }
    lender->is_closed = true;
    release_lender(lender);
    return 0;
}

mk_lender *mk_push_lender(lua_State *L) {
    mk_lender **own = (mk_lender **)lua_newuserdatauv(L, sizeof(mk_lender *), 0);
    *own = NULL;
    mk_set_finaliser(L, close_lender);
    mk_error error = {0};
    *own = mk_allocate(sizeof **own, &error);
    mk_error_clear(&error);
    if (!*own) luaL_error(L, "not enough memory");
    assert(*own);
    /* Ending one tensor's lease may run the deleter of another that the array was made from. */
    (*own)->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    (*own)->references = 1;
    return *own;
}

static void hold(mk_lease *lease, const mk_array *array) {
    lease->array = *array;
    mk_storage_retain(array->storage)->pins++;
}

static bool settle_on_device(const mk_lease *lease, bool waits, mk_error *error) {
    const mk_array *array = &lease->array;
    mk_queue *queue = array->storage->queue;
    mk_region region = mk_array_region(array, true, lease->flags & MOONKERN_WRITE);
    return mk_refuse_in_capture(queue->context, "lending an array", error) && mk_announce(&region, error) &&
           mk_settle(&region, array, error) && (!waits || mk_queue_wait(queue, error));
}

void mk_lend_on_device(lua_State *L, mk_state *state, mk_lease *lease, const mk_array *array, bool waits) {
    hold(lease, array);
    if (settle_on_device(lease, waits, &state->error)) return;
    end_lease(lease);
    mk_free(lease);
    mk_raise(L);
}

void mk_describe_on_device(const mk_array *array, void **memory, size_t *offset) {
    *memory = array->storage->buffer.handle;
    *offset = (size_t)array->offset * array->type->size;
    if (!array->storage->queue->device->target.passes_addresses || !*memory) return;
    *memory = (char *)*memory + *offset;
    *offset = 0;
}

typedef struct {
    unsigned flags;
    moonkern_view *view;
} asking;

static bool lend_on_host(mk_lease *lease, moonkern_view *view, mk_error *error) {
    const mk_array *array = &lease->array;
    bool reads = lease->flags & MOONKERN_READ, writes = lease->flags & MOONKERN_WRITE;
    if (!mk_refuse_in_capture(array->storage->queue->context, "lending an array", error)) return false;
    view->data = mk_mirrored_memory(array, view->strides);
    if ((lease->is_mirrored = view->data)) return !reads || mk_mirror_fetch(array, error);
    if (!(reads && writes ? mk_mapping_open_to_update(&lease->mapping, array, error)
                          : mk_mapping_open(&lease->mapping, array, writes, error)))
        return false;
    view->data = lease->mapping.first;
    memcpy(view->strides, lease->mapping.strides, sizeof view->strides);
    return true;
}

/* Memory that scripts may only read is still the host's to write. */
static bool lift_protection(const mk_lease *lease) {
    bool was_read_only = lease->array.storage->is_read_only;
    lease->array.storage->is_read_only = false;
    return was_read_only;
}

static void acquire(lua_State *L, mk_state *state, void *data) {
    const asking *a = data;
    mk_lender *lender = state->lender;
    *(moonkern_view *)mk_check_pointer(L, a->view, "the view") = (moonkern_view){0};
    mk_check_access_flags(L, a->flags);
    if (!(a->flags & (MOONKERN_READ | MOONKERN_WRITE))) mk_raise_format(L, "ask for MOONKERN_READ or MOONKERN_WRITE");
    const mk_array *array = mk_check_array(L, state, 1);
    mk_lease *lease = lender->spare ? lender->spare : mk_allocate(sizeof *lease, &state->error);
    if (!lease) {
        mk_raise(L);
        return;
    }
    lender->spare = NULL;
    lease->flags = a->flags;
    lease->is_mirrored = false;
    hold(lease, array);
    array = &lease->array;
    moonkern_view view = {.type = array->type->name, .rank = array->rank, .lease = lease};
    for (int i = 0; i < array->rank; i++) {
        view.shape[i] = array->shape[i];
        view.strides[i] = array->strides[i] * (int64_t)array->type->size;
    }
    if (a->flags & MOONKERN_ON_DEVICE) mk_describe_on_device(array, &view.data, &view.offset);
    bool was_read_only = lift_protection(lease);
    bool ok = a->flags & MOONKERN_ON_DEVICE ? settle_on_device(lease, !array->storage->queue->is_adopted, &state->error)
                                            : lend_on_host(lease, &view, &state->error);
    array->storage->is_read_only = was_read_only;
    if (!ok) {
        lease->next = NULL;
        free_leases(lease);
        mk_raise(L);
        return;
    }
    lease->link = &lender->acquired;
    if ((lease->next = lender->acquired)) lease->next->link = &lease->next;
    lender->acquired = lease;
    *a->view = view;
}

int moonkern_acquire(lua_State *L, int index, unsigned flags, moonkern_view *view) {
    return mk_call_for_host(L, acquire, &(asking){flags, view}, index, 0);
}

static bool hand_back(mk_lease *lease, mk_error *error) {
    const mk_array *array = &lease->array;
    bool writes = lease->flags & MOONKERN_WRITE;
    if (lease->flags & MOONKERN_ON_DEVICE) { /* tasks must follow what the host has queued */
        mk_region region = mk_array_region(array, true, writes);
        mk_stamp(&region, ++array->storage->queue->commands);
        return true;
    }
    return !writes || (lease->is_mirrored ? mk_mirror_send(array, error) : mk_mapping_commit(&lease->mapping, error));
}

static void release(lua_State *L, mk_state *state, void *data) {
    moonkern_view *view = mk_check_pointer(L, data, "the view");
    mk_lease *lease = view->lease;
    if (!lease) return;
    view->lease = NULL;
    view->data = NULL;
    if ((*lease->link = lease->next)) lease->next->link = lease->link;
    bool was_read_only = lift_protection(lease), ok = hand_back(lease, &state->error);
    lease->array.storage->is_read_only = was_read_only;
    end_lease(lease);
    lease->next = NULL;
    mk_free(state->lender->spare);
    state->lender->spare = lease;
    if (!ok) mk_raise(L);
}

int moonkern_release(lua_State *L, moonkern_view *view) {
    return mk_call_for_host(L, release, view, 0, 0);
}
