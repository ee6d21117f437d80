#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy/blocks.h"
#include "npy/npy.h"

enum { LONGEST_HEADER = 1 << 24 };

/* Stops short only at the end of the file. */
static bool read_up_to(int descriptor, void *out, size_t size, size_t *done, mk_error *error) {
    for (*done = 0; *done < size;) {
        ssize_t more = TEMP_FAILURE_RETRY(read(descriptor, (char *)out + *done, size - *done));
        if (more < 0) return mk_fail(error, "%s", strerror(errno));
        if (!more) break;
        *done += (size_t)more;
    }
    return true;
}

static bool check_magic(const unsigned char *start, size_t size, mk_error *error) {
    if (!size) return mk_fail(error, "the file is empty");
    if (!memcmp(start, MK_NPY_MAGIC, MK_MIN(size, MK_NPY_MAGIC_SIZE))) return true;
    if (!memcmp(start, "PK\3\4", 4) || !memcmp(start, "PK\5\6", 4))
        return mk_fail(error, "it is a .npz archive: unzip it, and load the .npy files inside");
    if (start[0] == 0x80 && start[1] >= 2 && start[1] <= 5)
        return mk_fail(error, "it is a Python pickle, not a .npy file");
    return mk_fail(error, "it is not a .npy file: the magic string \\x93NUMPY is missing");
}

static bool read_header_length(int descriptor, size_t *length, mk_error *error) {
    enum { MAJOR = MK_NPY_MAGIC_SIZE, MINOR, LENGTH };
    unsigned char start[LENGTH + 4] = {0};
    size_t size, field_size = 0;
    if (!read_up_to(descriptor, start, LENGTH, &size, error) || !check_magic(start, size, error)) return false;
    if (size == LENGTH && (start[MAJOR] < 1 || start[MAJOR] > 3 || start[MINOR]))
        return mk_fail(error, "the format's version is %d.%d, and only 1.0, 2.0 and 3.0 are known", start[MAJOR],
                       start[MINOR]);
    size_t wanted = start[MAJOR] == 1 ? 2 : 4;
    if (size == LENGTH && !read_up_to(descriptor, start + LENGTH, wanted, &field_size, error)) return false;
    if (field_size < wanted)
        return mk_fail(error, "the header is truncated: the file has %zu bytes", size + field_size);
    for (*length = 0; field_size--;) *length = *length << 8 | start[LENGTH + field_size];
    return *length <= LONGEST_HEADER ||
           mk_fail(error, "the header's length is damaged: it claims %zu bytes, and the limit is %d", *length,
                   LONGEST_HEADER);
}

static bool read_header(mk_npy_reader *reader, mk_types *types, mk_error *error) {
    size_t length = 0, size;
    if (!read_header_length(reader->descriptor, &length, error)) return false;
    char *text = mk_arena_allocate(&reader->arena, length + 1, error);
    if (!text || !read_up_to(reader->descriptor, text, length, &size, error)) return false;
    if (size < length) return mk_fail(error, "the header is truncated: it has %zu of its %zu bytes", size, length);
    return mk_npy_parse(text, length, types, &reader->arena, &reader->header, error);
}

static bool refuse_size(const mk_npy_reader *reader, uint64_t found, mk_error *error) {
    mk_text shape = {0};
    mk_text_shape(&shape, reader->rank, reader->shape);
    mk_fail(error, "%s: %s elements of %s take %" PRIu64 " bytes, and the file has %" PRIu64 " after its header",
            found < reader->data_size ? "the data is truncated" : "there are trailing bytes", mk_text_string(&shape),
            reader->type->name, reader->data_size, found);
    mk_text_free(&shape);
    return false;
}

/* The size of a pipe shows only as it is read. */
static bool check_size(mk_npy_reader *reader, mk_error *error) {
    const mk_npy_layout *element = &reader->header.element;
    mk_type stored = {.name = element->type->name, .size = element->size};
    size_t size;
    if (!mk_shape_size(&stored, reader->rank, reader->shape, &size, error)) return false;
    reader->data_size = size;
    struct stat status;
    if (fstat(reader->descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return true;
    uint64_t found = (uint64_t)(status.st_size - lseek(reader->descriptor, 0, SEEK_CUR));
    return found == size || refuse_size(reader, found, error);
}

static bool take_type(mk_npy_reader *reader, const mk_type *type, mk_error *error) {
    if (!mk_npy_retype(&reader->header.element, mk_lane_type(type)))
        return mk_fail(error, "it holds %s, not %s", reader->type->name, type->name);
    reader->type = type;
    if (type->kind != MK_TYPE_VECTOR) return true;
    int64_t lanes = reader->shape[reader->rank - 1];
    if (lanes != (int64_t)type->length)
        return mk_fail(error, "%s needs a last dimension of %zu, not %" PRId64, type->name, type->length, lanes);
    if (reader->rank > 1)
        reader->rank--;
    else
        reader->shape[0] = 1;
    return true;
}

bool mk_npy_open(mk_npy_reader *reader, const char *path, mk_types *types, const mk_type *type, mk_error *error) {
    reader->descriptor = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    if (reader->descriptor < 0) return mk_fail(error, "%s", strerror(errno));
    reader->is_open = true;
    if (!read_header(reader, types, error)) return false;
    const mk_npy_header *header = &reader->header;
    reader->type = header->element.type;
    reader->rank = MK_MAX(header->rank, 1);
    for (int i = 0; i < reader->rank; i++) reader->shape[i] = header->rank ? header->shape[i] : 1;
    return check_size(reader, error) && (!type || take_type(reader, type, error));
}

static bool read_data(void *file, char *bytes, size_t size, mk_error *error) {
    mk_npy_reader *reader = file;
    size_t done;
    if (!read_up_to(reader->descriptor, bytes, size, &done, error)) return false;
    reader->data_read += done;
    return done == size || refuse_size(reader, reader->data_read, error);
}

/* The view whose rows are in the file's order. */
static mk_array view_as_stored(const mk_npy_header *header, mk_array view) {
    if (view.type->kind == MK_TYPE_VECTOR) {
        int64_t room = (int64_t)(view.type->size / view.type->element->size);
        for (int i = 0; i < view.rank; i++) view.strides[i] *= room;
        view.offset *= room;
        view.shape[view.rank] = (int64_t)view.type->length;
        view.strides[view.rank++] = 1;
        view.type = view.type->element;
    }
    int reversed[MK_MAX_RANK] = {0};
    for (int i = 0; i < view.rank; i++) reversed[i] = view.rank - 1 - i;
    if (header->is_fortran) mk_array_permute(&view, reversed);
    return view;
}

bool mk_npy_read(mk_npy_reader *reader, const mk_array *array, mk_error *error) {
    mk_array view = view_as_stored(&reader->header, *array);
    mk_npy_stream stream = {&reader->header.element, true, read_data, reader};
    mk_region all = mk_array_region(array, false, true);
    bool skips_a_lane = array->type->kind == MK_TYPE_VECTOR && array->type->length == 3;
    if (skips_a_lane && !mk_storage_fill(all.storage, all.offset, all.size, "", 1, error)) return false;
    char next;
    size_t extra;
    if (!mk_npy_transfer(&stream, &view, error) || !read_up_to(reader->descriptor, &next, 1, &extra, error))
        return false;
    return !extra || mk_fail(error, "there are trailing bytes after the %" PRIu64 " of the data", reader->data_size);
}

void mk_npy_close(mk_npy_reader *reader) {
    if (reader->is_open) close(reader->descriptor);
    mk_arena_free(&reader->arena);
    *reader = (mk_npy_reader){0};
}
