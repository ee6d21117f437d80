/* An entry is one file, named by its key and ending in a checksum. It is written under another name and renamed, so a
 * reader sees all of it or none. Entries are spread over 16 folders, each with its own share of the size limit, so a
 * writer has only one to look through. */
#include "runtime/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"
#include "runtime/file.h"

enum { FORMAT = 1, FOLDER_COUNT = 16, FOLDER_LIMIT = 32 << 20, KEY_DIGITS = 32 };
#define UNFINISHED ".XXXXXX"

mk_cache_key mk_cache_key_of(const char *const *parts, size_t count) {
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, &(char){FORMAT}, 1);
    for (size_t i = 0; i < count; i++) XXH3_128bits_update(&state, parts[i], strlen(parts[i]) + 1);
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return (mk_cache_key){hash.high64, hash.low64};
}

static uint64_t checksum(mk_cache_key key, const char *bytes, size_t size) {
    return XXH3_64bits_withSeed(bytes, size, key.low);
}

/* False if the cache is turned off or has no place. */
static bool root_path(char path[static PATH_MAX]) {
    const char *root = secure_getenv("MOONKERN_CACHE"), *below = "";
    if (root && !strcmp(root, "off")) return false;
    if (!root || !*root) {
        root = secure_getenv("XDG_CACHE_HOME");
        below = "/moonkern";
        if (!root || *root != '/') {
            root = secure_getenv("HOME");
            below = "/.cache/moonkern";
        }
    }
    return root && *root && snprintf(path, PATH_MAX, "%s%s", root, below) < PATH_MAX;
}

static bool entry_path(mk_cache_key key, const char *suffix, char path[static PATH_MAX]) {
    char root[PATH_MAX];
    return root_path(root) && snprintf(path, PATH_MAX, "%s/%x/%016" PRIx64 "%016" PRIx64 "%s", root,
                                       (unsigned)(key.high >> 60), key.high, key.low, suffix) < PATH_MAX;
}

bool mk_cache_read(mk_cache_key key, mk_text *contents) {
    char path[PATH_MAX];
    uint64_t stored;
    if (entry_path(key, "", path) && mk_read_file(path, contents) && contents->length >= sizeof stored) {
        size_t size = contents->length - sizeof stored;
        memcpy(&stored, contents->data + size, sizeof stored);
        if (stored == checksum(key, contents->data, size)) {
            mk_text_truncate(contents, size);
            utimensat(AT_FDCWD, path, NULL, 0); /* the least recently used go first */
            return true;
        }
    }
    mk_text_free(contents);
    return false;
}

/* Entries are code that will run, so the folders are the user's alone. */
bool mk_cache_prepare(mk_cache_key key) {
    char path[PATH_MAX];
    if (!entry_path(key, "", path)) return false;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    *strrchr(path, '/') = '\0';
    return access(path, W_OK | X_OK) == 0;
}

typedef struct {
    char name[KEY_DIGITS + sizeof UNFINISHED];
    double used;
    off_t size;
} entry;

static int newest_first(const void *a, const void *b) {
    double first = ((const entry *)a)->used, second = ((const entry *)b)->used;
    return (first < second) - (first > second);
}

/* Entries, and what a killed writer left of one. Nothing else in the folder is ever removed. */
static bool is_ours(const char *name) {
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS) return false;
    return !name[KEY_DIGITS] || (name[KEY_DIGITS] == '.' && strlen(name + KEY_DIGITS) == strlen(UNFINISHED));
}

/* Moves to the folder's next entry. */
static const char *next_entry(DIR *folder, struct stat *status) {
    for (struct dirent *file; (file = readdir(folder));)
        if (is_ours(file->d_name) && fstatat(dirfd(folder), file->d_name, status, 0) == 0 && S_ISREG(status->st_mode))
            return file->d_name;
    return NULL;
}

static void trim(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return;
    MK_LIST(entry) entries = {0};
    mk_error error = {0};
    struct stat status;
    for (const char *name; !error.status && (name = next_entry(folder, &status));) {
        entry found = {.used = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec * 1e-9,
                       .size = status.st_size};
        memcpy(found.name, name, strlen(name));
        (void)MK_PUSH(&entries, &error, found);
    }
    if (entries.count) qsort(entries.items, entries.count, sizeof(entry), newest_first);
    off_t total = 0;
    for (size_t i = 0; i < entries.count; i++) {
        total += entries.items[i].size;
        if (i && total > FOLDER_LIMIT) unlinkat(dirfd(folder), entries.items[i].name, 0);
    }
    mk_free(entries.items);
    closedir(folder);
}

void mk_cache_write(mk_cache_key key, const char *bytes, size_t size) {
    char path[PATH_MAX], unfinished[PATH_MAX];
    if (!entry_path(key, "", path) || !entry_path(key, UNFINISHED, unfinished)) return;
    uint64_t sum = checksum(key, bytes, size);
    mk_text file = {0};
    mk_text_append(&file, bytes, size);
    mk_text_append(&file, (const char *)&sum, sizeof sum);
    int descriptor = file.failed ? -1 : mkostemp(unfinished, O_CLOEXEC);
    if (descriptor >= 0 && !(mk_write_and_close(descriptor, file.data, file.length) && rename(unfinished, path) == 0))
        unlink(unfinished);
    mk_text_free(&file);
    *strrchr(path, '/') = '\0';
    trim(path);
}

bool mk_cache_survey(bool clears, mk_cache_contents *found, mk_error *error) {
    *found = (mk_cache_contents){0};
    if (!root_path(found->folder)) *found->folder = '\0';
    for (unsigned i = 0; *found->folder && i < FOLDER_COUNT && !error->status; i++) {
        char path[PATH_MAX + 16];
        snprintf(path, sizeof path, "%s/%x", found->folder, i);
        DIR *folder = opendir(path);
        if (!folder && errno != ENOENT) return mk_fail(error, "cannot read %s: %s", path, strerror(errno));
        struct stat status;
        for (const char *name; folder && (name = next_entry(folder, &status));) {
            if (clears && unlinkat(dirfd(folder), name, 0) != 0 && errno != ENOENT)
                mk_fail(error, "cannot remove %s/%s: %s", path, name, strerror(errno));
            found->count++;
            found->bytes += (uint64_t)status.st_size;
        }
        if (folder) closedir(folder);
    }
    return !error->status;
}
