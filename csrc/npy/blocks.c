#include "npy/blocks.h"

#include <stdlib.h>

#include "fuse/assign.h"
#include "runtime/mapping.h"

enum {
    BLOCK_BYTES = 1 << 22,
    STRIP_BYTES = 1 << 14, /* stays in the cache while each field takes its turn */
    SCATTERED_STRIP = 32,  /* elements, each on a cache line of its own */
};

typedef struct {
    const mk_npy_stream *stream;
    mk_error *error;
    int64_t block_length; /* in elements */
    char *buffer;         /* for one block of the file, made when first needed */
    size_t buffer_size;
} mover;

static size_t larger_size(const mk_npy_layout *element) {
    return MK_MAX(element->size, element->type->size);
}

/* Converts `count` elements of each row, from those at `memory` and at `at` in the buffer on. Returns `at` moved past
 * these rows. */
static int64_t convert_rows(const mover *m, const mk_array *block, const int64_t *strides, int dimension, char *memory,
                            int64_t at, int64_t count) {
    int64_t size = (int64_t)m->stream->element->size, length = block->shape[dimension];
    if (dimension == block->rank - 1) {
        mk_npy_convert(m->stream->element, (mk_npy_run){memory, strides[dimension]}, (mk_npy_run){m->buffer + at, size},
                       count, m->stream->is_loading);
        return at + length * size;
    }
    for (int64_t i = 0; i < length; i++)
        at = convert_rows(m, block, strides, dimension + 1, memory + i * strides[dimension], at, count);
    return at;
}

/* In a transposed view, neighbouring rows share cache lines, so all the rows advance together in narrow strips. */
static void convert_block(const mover *m, const mk_array *block, const mk_mapping *mapping) {
    int last = block->rank - 1;
    int64_t step = mapping->strides[last], size = (int64_t)m->stream->element->size;
    int64_t strip = MK_MAX(STRIP_BYTES / (int64_t)larger_size(m->stream->element), 1);
    for (int i = 0; i < last; i++)
        if (llabs(mapping->strides[i]) < llabs(step)) strip = MK_MIN(strip, SCATTERED_STRIP);
    for (int64_t at = 0; at < block->shape[last]; at += strip)
        convert_rows(m, block, mapping->strides, 0, mapping->first + at * step, at * size,
                     MK_MIN(strip, block->shape[last] - at));
}

static bool exchange_mapped(mover *m, const mk_array *block, const mk_mapping *mapping) {
    const mk_npy_stream *stream = m->stream;
    size_t size = (size_t)mk_array_count(block) * stream->element->size;
    if (!size || (mk_array_is_contiguous(block) && mk_npy_is_verbatim(stream->element, stream->is_loading)))
        return stream->exchange(stream->file, mapping->first, size, m->error);
    if (!m->buffer && !(m->buffer = mk_reallocate(NULL, m->buffer_size, m->error))) return false;
    if (!stream->is_loading) convert_block(m, block, mapping);
    if (!stream->exchange(stream->file, m->buffer, size, m->error)) return false;
    if (stream->is_loading) convert_block(m, block, mapping);
    return true;
}

static bool move_mapped(mover *m, const mk_array *block) {
    bool is_loading = m->stream->is_loading;
    mk_mapping mapping = {0};
    bool ok = mk_mapping_open(&mapping, block, is_loading, m->error) && exchange_mapped(m, block, &mapping) &&
              (!is_loading || mk_mapping_commit(&mapping, m->error));
    mk_mapping_close(&mapping);
    return ok;
}

/* Mapping a block on a GPU would carry all that lies between its elements, which may be the whole array each time. */
static bool move_block(mover *m, const mk_array *block) {
    mk_queue *queue = block->storage->queue;
    size_t span = mk_array_region(block, false, false).size;
    if (queue->device->target.is_cpu || span <= (size_t)BLOCK_BYTES * 2 || mk_array_is_contiguous(block))
        return move_mapped(m, block);
    mk_array packed;
    if (!mk_array_new(&packed, queue, block->type, block->rank, block->shape, m->error)) return false;
    bool ok = m->stream->is_loading ? move_mapped(m, &packed) && mk_array_assign(block, &packed, m->error)
                                    : mk_array_assign(&packed, block, m->error) && move_mapped(m, &packed);
    mk_array_close(&packed);
    return ok;
}

static bool move_view(mover *m, mk_array view) {
    int64_t count = mk_array_count(&view);
    if (count <= m->block_length) return move_block(m, &view);
    mk_array_squeeze(&view);
    int64_t rows = MK_MAX(m->block_length / (count / view.shape[0]), 1);
    for (int64_t first = 0; first < view.shape[0]; first += rows) {
        mk_array part = view;
        mk_array_slice(&part, 0, first, MK_MIN(rows, view.shape[0] - first), 1);
        if (!move_view(m, part)) return false;
    }
    return true;
}

bool mk_npy_transfer(const mk_npy_stream *stream, const mk_array *view, mk_error *error) {
    int64_t count = mk_array_count(view);
    mover m = {.stream = stream,
               .error = error,
               .block_length = MK_MAX(BLOCK_BYTES / (int64_t)larger_size(stream->element), 1)};
    m.buffer_size = (size_t)MK_MIN(count, m.block_length) * stream->element->size;
    mk_array whole = *view;
    if (!mk_array_reshape(&whole, 1, &count)) mk_array_squeeze(&whole);
    bool ok = move_view(&m, whole);
    mk_free(m.buffer);
    return ok;
}
