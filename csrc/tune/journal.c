/* The file is replaced, not appended to, so a kill or a full disk leaves no torn line for readers to excuse. */
#include "tune/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/file.h"
#include "runtime/replace.h"

int mk_open_beside(const char *path, const char *own_name) {
    char name[PATH_MAX];
    const char *last = strrchr(path, '/');
    if (snprintf(name, sizeof name, "%.*s%s", last ? (int)(last - path) + 1 : 0, path, own_name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    for (char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(name, F_OK) != 0 && mkdir(name, ACCESSPERMS) != 0 && errno != EEXIST) return -1;
        *slash = '/';
    }
    return open(name, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
}

/* A descriptor whose closing, or the process's end, unlocks the folder; or -1 with errno set. */
static int lock_folder(const char *path) {
    int lock = mk_open_beside(path, ".lock");
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0) return lock;
    int cause = errno;
    close(lock);
    errno = cause;
    return -1;
}

bool mk_journal_add(const char *path, const char *heading, const char *lines, mk_error *error) {
    int lock = lock_folder(path);
    if (lock < 0) return mk_fail(error, "%s", strerror(errno));
    mk_text text = {0};
    bool ok = mk_read_file(path, &text) || errno == ENOENT || mk_fail(error, "%s", strerror(errno));
    if (!text.length) mk_text_add(&text, heading);
    if (text.length && text.data[text.length - 1] != '\n') mk_text_char(&text, '\n');
    mk_text_add(&text, lines);
    ok = ok && (!text.failed || mk_fail_memory(error, "not enough memory")) &&
         mk_replace_file(path, text.data, text.length, error);
    mk_text_free(&text);
    close(lock);
    return ok;
}
