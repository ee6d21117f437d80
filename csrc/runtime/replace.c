#include "runtime/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40, FLUSHED_BYTES = 1 << 22 };

static bool fail_with_errno(mk_error *error) {
    return mk_fail(error, "%s", strerror(errno));
}

/* Puts `name` in place of the path's last part, or of all of it if `name` is absolute. */
static bool set_name(char path[static PATH_MAX], const char *name) {
    const char *slash = strrchr(path, '/');
    size_t kept = slash && *name != '/' ? (size_t)(slash - path) + 1 : 0;
    if (snprintf(path + kept, PATH_MAX - kept, "%s", name) < (int)(PATH_MAX - kept)) return true;
    errno = ENAMETOOLONG;
    return false;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static bool follow_links(char path[static PATH_MAX]) {
    for (int i = 0; i < MOST_LINKS; i++) {
        char link[PATH_MAX];
        ssize_t length = readlink(path, link, sizeof link - 1);
        if (length < 0) return true;
        link[length] = '\0';
        if (!set_name(path, link)) return false;
    }
    errno = ELOOP;
    return false;
}

/* Not mkstemp, whose mode ignores the umask, which cannot be read without changing it for every thread. */
static bool create_temporary(mk_replacement *file, mode_t mode) {
    static atomic_uint serial;
    char path[PATH_MAX], name[64];
    memcpy(path, file->target, sizeof path);
    do {
        snprintf(name, sizeof name, ".moonkern-%d-%u", (int)getpid(), atomic_fetch_add(&serial, 1));
        if (!set_name(path, name)) return false;
        file->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (file->descriptor < 0 && (errno == EEXIST || errno == EINTR));
    if (file->descriptor < 0) return false;
    memcpy(file->temporary, path, sizeof path);
    return file->is_open = true;
}

/* If the group cannot be kept, its rights must not pass to another. Some file systems have no modes to set. */
static void inherit_permissions(int descriptor, const struct stat *old) {
    bool keeps_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, -1, old->st_gid) == 0;
    mode_t mode = old->st_mode & ACCESSPERMS;
    fchmod(descriptor, keeps_group ? mode : (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3);
}

bool mk_replacement_open(mk_replacement *file, const char *path, mk_error *error) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path)) return fail_with_errno(error);
    if (exists && !S_ISREG(old.st_mode)) {
        file->descriptor = (int)TEMP_FAILURE_RETRY(open(path, O_WRONLY | O_CLOEXEC));
        file->is_open = file->descriptor >= 0;
        return file->is_open || fail_with_errno(error);
    }
    /* A rename would get round a file's being read-only. */
    if ((exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) || !set_name(file->target, path) ||
        !follow_links(file->target) || !create_temporary(file, exists ? S_IRUSR | S_IWUSR : DEFFILEMODE))
        return fail_with_errno(error);
    if (exists) inherit_permissions(file->descriptor, &old);
    return true;
}

bool mk_replacement_write(mk_replacement *file, const char *bytes, size_t size, mk_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t more = TEMP_FAILURE_RETRY(write(file->descriptor, bytes + done, size - done));
        if (more < 0) return fail_with_errno(error);
        done += (size_t)more;
    }
    /* Starting the disk now leaves less for the commit to wait for. */
    file->written += (int64_t)size;
    int64_t ready = (file->written - file->flushed) / FLUSHED_BYTES * FLUSHED_BYTES;
    if (ready && *file->temporary) sync_file_range(file->descriptor, file->flushed, ready, SYNC_FILE_RANGE_WRITE);
    file->flushed += ready;
    return true;
}

/* Makes the rename last. The file is in place by now, so a folder that cannot be synced is no failure. */
static void sync_folder(char path[static PATH_MAX]) {
    int folder = set_name(path, ".") ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

bool mk_replacement_finish(mk_replacement *file, mk_error *error) {
    if (*file->temporary && fsync(file->descriptor) != 0 && errno != EINVAL) return fail_with_errno(error);
    file->is_open = false;
    return close(file->descriptor) == 0 || fail_with_errno(error);
}

bool mk_replacement_commit(mk_replacement *file, mk_error *error) {
    if (file->is_open && !mk_replacement_finish(file, error)) return false;
    if (!*file->temporary) return true;
    if (rename(file->temporary, file->target) != 0) return fail_with_errno(error);
    sync_folder(file->temporary);
    *file->temporary = '\0';
    return true;
}

void mk_replacement_close(mk_replacement *file) {
    if (file->is_open) close(file->descriptor);
    if (*file->temporary) unlink(file->temporary);
    file->is_open = false;
    *file->temporary = '\0';
}

bool mk_replace_file(const char *path, const char *bytes, size_t size, mk_error *error) {
    mk_replacement file = {0};
    bool ok = mk_replacement_open(&file, path, error) && mk_replacement_write(&file, bytes, size, error) &&
              mk_replacement_commit(&file, error);
    mk_replacement_close(&file);
    return ok;
}
