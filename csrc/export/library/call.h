/* What a call holds, and how its arrays move. Calls take turns. */

/* Arrays that overlap on the host share one. */
typedef struct mk_buffer {
    struct mk_buffer *next, *merged_into;
    uintptr_t start; /* the host's address; 0 for a temporary */
    size_t size, alignment, capacity;
    char *host;
    mk_memory memory;
    bool is_on_host, is_on_device; /* which copies are current */
    bool is_in_place, is_idle, was_used;
    size_t misses; /* single elements moved since the last launch */
} mk_buffer;

/* A compiled kernel, with the message of each of its checks. */
typedef struct mk_entry {
    struct mk_entry *next;
    const void *code;
    const char *const *faults;
    mk_handle handle;
    int64_t largest_group;
    int32_t ticket;
} mk_entry;

/* A buffer or an event that the program made by itself. */
typedef struct mk_resource {
    struct mk_resource *next;
    void *handle;
    int (*release)(void *handle);
} mk_resource;

static pthread_mutex_t mk_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    mk_buffer *buffers;
    mk_entry *entries;
    mk_resource *resources;
    mk_memory fault_record;
    bool may_have_faulted, is_record_clear;
} mk_held;

/* The first check that failed, as a kernel writes it. */
typedef struct {
    int32_t ticket, site;
    int64_t index, extent;
} mk_fault_record;

static int mk_collect_fault(void) {
    if (!mk_held.may_have_faulted) return 0;
    mk_fault_record record;
    MK_TRY(mk_download(mk_held.fault_record, 0, sizeof record, (char *)&record));
    mk_held.may_have_faulted = false;
    if (!record.ticket) return 0;
    mk_held.is_record_clear = false;
    const mk_entry *entry = mk_held.entries;
    while (entry && entry->ticket != record.ticket) entry = entry->next;
    if (!entry || !entry->faults) return MK_FAIL(MK_FAULT, "an unchecked kernel wrote outside its arrays");
    if (!record.index && !record.extent) return MK_FAIL(MK_FAULT, "%s", entry->faults[record.site]);
    return MK_FAIL(MK_FAULT, "%s (index %lld, extent %lld)", entry->faults[record.site], (long long)record.index,
                   (long long)record.extent);
}

static int mk_bring_to_host(mk_buffer *buffer) {
    if (!buffer->host && !(buffer->host = (char *)malloc(MK_MAX(buffer->size, 1))))
        return MK_FAIL(MK_DEVICE_FAILURE, "not enough memory");
    if (!buffer->is_on_host && buffer->is_on_device) {
        MK_TRY(mk_collect_fault());
        MK_TRY(mk_download(buffer->memory, 0, buffer->size, buffer->host));
    }
    buffer->is_on_host = true;
    return 0;
}

/* Its device memory may serve another, whose commands come later in the queue. */
static void mk_retire(mk_buffer *buffer) {
    if (!buffer->start) free(buffer->host);
    if (buffer->is_in_place) mk_free_memory(buffer->memory, true);
    if (buffer->is_in_place) buffer->memory = NULL;
    buffer->host = NULL;
    buffer->is_in_place = false;
    buffer->is_idle = true;
}

/* Frees the idle buffers, but for the memory that this call has used, if the next is likely to want it too. */
static void mk_trim(bool keeps_used) {
    for (mk_buffer **link = &mk_held.buffers; *link;) {
        mk_buffer *buffer = *link;
        if (!buffer->is_idle || (keeps_used && buffer->was_used && buffer->memory)) {
            buffer->was_used = !buffer->is_idle;
            link = &buffer->next;
            continue;
        }
        if (buffer->memory) mk_free_memory(buffer->memory, false);
        *link = buffer->next;
        free(buffer);
    }
}

static int mk_release(void *handle) {
    mk_resource **link = &mk_held.resources;
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    if (!*link) return MK_FAIL(MK_FAULT, "a buffer or an event was released twice, or never made");
    mk_resource resource = **link;
    free(*link);
    *link = resource.next;
    return resource.release(handle);
}

static int mk_begin_call(int device) {
    pthread_mutex_lock(&mk_lock);
    *mk_message = '\0';
    if (!mk_device.is_open) MK_TRY(mk_open_device(device));
    mk_device.is_open = true;
    return mk_enter_device();
}

/* Brings the results home if all went well, and lets go of what the call held. */
static int mk_end_call(int status) {
    if (!status) status = mk_collect_fault();
    for (mk_buffer *buffer = mk_held.buffers; buffer && !status; buffer = buffer->next)
        if (!buffer->is_idle && buffer->start) status = mk_bring_to_host(buffer);
    int waited = mk_device.is_open ? mk_wait_for_device() : 0;
    if (mk_held.may_have_faulted) mk_held.may_have_faulted = mk_held.is_record_clear = false;
    while (mk_held.resources) mk_release(mk_held.resources->handle);
    for (mk_buffer *buffer = mk_held.buffers; buffer; buffer = buffer->next) mk_retire(buffer);
    mk_trim(!status);
    if (mk_device.is_open) mk_leave_device();
    pthread_mutex_unlock(&mk_lock);
    return status ? status : waited;
}

static void mk_close(void) {
    pthread_mutex_lock(&mk_lock);
    if (mk_device.is_open && !mk_enter_device()) {
        mk_trim(false);
        for (mk_entry *entry = mk_held.entries, *next; entry; entry = next) {
            next = entry->next;
            mk_unload_kernel(entry->handle);
            free(entry);
        }
        if (mk_held.fault_record) mk_free_memory(mk_held.fault_record, false);
        memset(&mk_held, 0, sizeof mk_held);
        mk_close_device();
        mk_leave_device();
        mk_device.is_open = false;
    }
    pthread_mutex_unlock(&mk_lock);
}

static int mk_open(int device) {
    mk_close();
    return mk_end_call(mk_begin_call(device));
}

/* Elements that lie row by row in a buffer. */
typedef struct {
    mk_buffer *buffer;
    uintptr_t start;
    size_t size, element_size;
} mk_view;

static inline mk_view mk_no_view(void) {
    mk_view view = {NULL, 0, 0, 0};
    return view;
}

static inline mk_buffer *mk_buffer_of(mk_view view) {
    return view.buffer->merged_into ? view.buffer->merged_into : view.buffer;
}

static inline size_t mk_byte_offset(mk_view view) {
    return view.start - mk_buffer_of(view)->start;
}

static inline mk_view mk_part_of(mk_view view, int64_t first, int64_t count) {
    view.start += (size_t)first * view.element_size;
    view.size = (size_t)count * view.element_size;
    return view;
}

static inline bool mk_overlap(mk_view a, mk_view b) {
    return mk_buffer_of(a) == mk_buffer_of(b) && a.start < b.start + b.size && b.start < a.start + a.size;
}

static int mk_new_view(mk_view *view, const char *name, size_t element_size, int rank, const int64_t *shape) {
    size_t reach = element_size;
    bool is_empty = false;
    for (int i = 0; i < rank; i++) {
        if (shape[i] < 0) return MK_FAIL(MK_BAD_ARGUMENT, "'%s' has an extent of %lld", name, (long long)shape[i]);
        if ((size_t)shape[i] > INT64_MAX / reach) return MK_FAIL(MK_BAD_ARGUMENT, "'%s' is too large", name);
        reach *= (size_t)MK_MAX(shape[i], 1);
        is_empty |= !shape[i];
    }
    mk_buffer *buffer = mk_held.buffers;
    while (buffer && !(buffer->is_idle && !buffer->memory)) buffer = buffer->next;
    if (!buffer) {
        if (!(buffer = (mk_buffer *)malloc(sizeof *buffer))) return MK_FAIL(MK_DEVICE_FAILURE, "not enough memory");
        buffer->next = mk_held.buffers;
        mk_held.buffers = buffer;
    }
    mk_buffer *next = buffer->next;
    memset(buffer, 0, sizeof *buffer);
    buffer->next = next;
    view->buffer = buffer;
    view->start = 0;
    view->size = buffer->size = is_empty ? 0 : reach;
    view->element_size = element_size;
    return 0;
}

/* An array of the caller's. All are bound before any is used. */
static int mk_bind(mk_view *view, const char *name, const void *host, size_t element_size, size_t alignment, int rank,
                   const int64_t *shape) {
    MK_TRY(mk_new_view(view, name, element_size, rank, shape));
    if (!view->size) return 0;
    if (!host) return MK_FAIL(MK_BAD_ARGUMENT, "'%s' is NULL", name);
    mk_buffer *own = view->buffer;
    own->start = view->start = (uintptr_t)host;
    own->alignment = alignment;
    own->is_on_host = true;
    for (mk_buffer *other = mk_held.buffers; other; other = other->next) {
        if (other == own || other->is_idle) continue;
        if (other->start >= own->start + own->size || own->start >= other->start + other->size) continue;
        uintptr_t end = MK_MAX(own->start + own->size, other->start + other->size);
        own->start = MK_MIN(own->start, other->start);
        own->size = end - own->start;
        own->alignment = MK_MAX(own->alignment, other->alignment);
        other->merged_into = own;
        other->start = other->size = 0;
        other->host = NULL;
    }
    for (mk_buffer *other = mk_held.buffers; other; other = other->next)
        if (other->merged_into && other->merged_into->merged_into == own) other->merged_into = own;
    own->host = (char *)own->start;
    return 0;
}

static int mk_find_memory(mk_buffer *buffer) {
    if (buffer->memory) return 0;
    buffer->was_used = true;
    if (mk_device.is_cpu && buffer->start && buffer->start % buffer->alignment == 0) {
        MK_TRY(mk_new_memory(&buffer->memory, buffer->size, buffer->host));
        buffer->is_in_place = buffer->is_on_device = true;
        return 0;
    }
    for (mk_buffer *idle = mk_held.buffers; idle; idle = idle->next) {
        if (!idle->is_idle || !idle->memory || idle->capacity < buffer->size || idle->capacity / 2 > buffer->size)
            continue;
        buffer->memory = idle->memory;
        buffer->capacity = idle->capacity;
        idle->memory = NULL;
        return 0;
    }
    mk_trim(false);
    buffer->capacity = buffer->size;
    return mk_new_memory(&buffer->memory, buffer->size, NULL);
}

enum { MK_READS = 1, MK_WRITES = 2, MK_OVERWRITES = 4 };

/* Readies an array for a kernel. One that it overwrites, all of it, comes after those that it reads. */
static int mk_send(mk_view view, int access) {
    mk_buffer *buffer = mk_buffer_of(view);
    if (!buffer->size) return 0;
    if (mk_byte_offset(view) % view.element_size)
        return MK_FAIL(MK_BAD_ARGUMENT, "arrays overlap by a part of an element");
    MK_TRY(mk_find_memory(buffer));
    if (!buffer->is_on_device && buffer->is_on_host && (access != MK_OVERWRITES || view.size < buffer->size))
        MK_TRY(mk_upload(buffer->memory, 0, buffer->size, buffer->host));
    buffer->is_on_device = true;
    if (access != MK_READS) buffer->is_on_host = false;
    buffer->misses = 0;
    return 0;
}

/* An array on the device, in place of the one that `view` had. It holds `contents`, or zeros, or anything. */
static int mk_temporary(mk_view *view, const char *name, const void *contents, bool is_zero, size_t element_size,
                        int rank, const int64_t *shape) {
    if (view->buffer && view->buffer->host) MK_TRY(mk_wait_for_device());
    if (view->buffer) mk_retire(view->buffer);
    MK_TRY(mk_new_view(view, name, element_size, rank, shape));
    MK_TRY(mk_send(*view, MK_OVERWRITES));
    if (!view->size) return 0;
    if (contents) return mk_upload(view->buffer->memory, 0, view->size, (const char *)contents);
    return is_zero ? mk_clear(view->buffer->memory, view->size) : 0;
}

/* Single elements move by themselves until that has cost about as much as moving the whole. */
static inline bool mk_moves_alone(mk_buffer *buffer) {
    return !buffer->is_in_place && buffer->is_on_device && ++buffer->misses <= buffer->size / 65536;
}

static inline int mk_check_index(int64_t index, int64_t origin, int64_t extent, const char *message) {
    if (index >= origin && index - origin < extent) return 0;
    return MK_FAIL(MK_FAULT, "%s (index %lld, extent %lld)", message, (long long)index, (long long)extent);
}

static inline int mk_read(mk_view view, int64_t index, void *element, size_t size) {
    mk_buffer *buffer = mk_buffer_of(view);
    size_t offset = mk_byte_offset(view) + (size_t)index * size;
    if (!buffer->is_on_host) {
        MK_TRY(mk_collect_fault());
        if (mk_moves_alone(buffer)) return mk_download(buffer->memory, offset, size, (char *)element);
        MK_TRY(mk_bring_to_host(buffer));
    }
    memcpy(element, buffer->host + offset, size);
    return 0;
}

/* Makes the host's copy the only one, once the device has finished with it. */
static int mk_take_back(mk_buffer *buffer) {
    if (buffer->is_on_device) MK_TRY(mk_wait_for_device());
    MK_TRY(mk_bring_to_host(buffer));
    buffer->is_on_device = false;
    return 0;
}

static inline int mk_write(mk_view view, int64_t index, const void *element, size_t size) {
    mk_buffer *buffer = mk_buffer_of(view);
    size_t offset = mk_byte_offset(view) + (size_t)index * size;
    if (mk_moves_alone(buffer)) {
        MK_TRY(mk_upload(buffer->memory, offset, size, (const char *)element));
        MK_TRY(mk_wait_for_device());
    } else if (buffer->is_on_device) {
        MK_TRY(mk_take_back(buffer));
    }
    if (buffer->is_on_host) memcpy(buffer->host + offset, element, size);
    return 0;
}

/* For a transfer that the program makes by itself: where some of an array's bytes are on the host. */
static int mk_host_bytes(mk_view view, int64_t offset, int64_t size, mk_address *bytes) {
    if (offset < 0 || size < 0 || (size_t)offset + (size_t)size > view.size)
        return MK_FAIL(MK_FAULT, "%lld bytes from %lld lie outside an array of %zu", (long long)size, (long long)offset,
                       view.size);
    MK_TRY(mk_take_back(mk_buffer_of(view)));
    *bytes = mk_buffer_of(view)->host + mk_byte_offset(view) + offset;
    return 0;
}

static inline int mk_check_range(int64_t offset, int64_t size) {
    return mk_require(offset >= 0 && size >= 0, MK_FAULT, "a transfer's offset or size is negative");
}

static int mk_own(void *handle, int (*release)(void *handle)) {
    mk_resource *resource = (mk_resource *)malloc(sizeof *resource);
    if (!resource) {
        release(handle);
        return MK_FAIL(MK_DEVICE_FAILURE, "not enough memory");
    }
    resource->next = mk_held.resources;
    resource->handle = handle;
    resource->release = release;
    mk_held.resources = resource;
    return 0;
}

/* Compiles a kernel at its first use. */
static int mk_find_entry(const void *code, mk_entry **found) {
    for (*found = mk_held.entries; *found; *found = (*found)->next)
        if ((*found)->code == code) return 0;
    mk_entry entry = {mk_held.entries, code, NULL, NULL, 0, mk_held.entries ? mk_held.entries->ticket + 1 : 1};
    MK_TRY(mk_load_kernel(code, &entry.handle, &entry.largest_group));
    if (!(*found = (mk_entry *)malloc(sizeof entry))) {
        mk_unload_kernel(entry.handle);
        return MK_FAIL(MK_DEVICE_FAILURE, "not enough memory");
    }
    *(mk_held.entries = *found) = entry;
    return 0;
}

static int mk_find_kernel(const void *code, mk_handle *handle) {
    mk_entry *entry;
    MK_TRY(mk_find_entry(code, &entry));
    *handle = entry->handle;
    return 0;
}
