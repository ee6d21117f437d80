#include "npy/blocks.h"
#include "npy/npy.h"
#include "runtime/replace.h"

static bool write_data(void *file, char *bytes, size_t size, mk_error *error) {
    return mk_replacement_write(file, bytes, size, error);
}

bool mk_npy_save(const char *path, const mk_array *array, mk_error *error) {
    mk_text text = {0};
    mk_npy_format(&text, array->type, array->rank, array->shape);
    size_t length = text.length;
    char *header = mk_text_take(&text, error);
    mk_arena arena = {0};
    mk_npy_layout element;
    mk_replacement file = {0};
    bool ok = header && mk_npy_packed_layout(array->type, false, &arena, &element, error) &&
              mk_replacement_open(&file, path, error) && mk_replacement_write(&file, header, length, error) &&
              mk_npy_transfer(&(mk_npy_stream){&element, false, write_data, &file}, array, error) &&
              mk_replacement_commit(&file, error);
    mk_replacement_close(&file);
    mk_arena_free(&arena);
    mk_free(header);
    return ok;
}
