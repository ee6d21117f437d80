#include "runtime/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static bool close_after(int descriptor, bool ok) {
    int cause = errno;
    if (close(descriptor) != 0) return false;
    errno = cause;
    return ok;
}

bool mk_read_file(const char *path, mk_text *text) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    char chunk[1 << 14];
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(read(descriptor, chunk, sizeof chunk))) > 0)
        mk_text_append(text, chunk, (size_t)size);
    if (text->failed) errno = ENOMEM;
    return close_after(descriptor, size == 0 && !text->failed);
}

bool mk_write_and_close(int descriptor, const char *bytes, size_t size) {
    if (descriptor < 0) return false;
    while (size) {
        ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, bytes, size));
        if (written <= 0) break;
        bytes += written;
        size -= (size_t)written;
    }
    return close_after(descriptor, size == 0);
}
