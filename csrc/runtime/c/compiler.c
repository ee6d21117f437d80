/* Each build or load works in a private temporary folder, which is gone when it returns. */
#include "runtime/c/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/file.h"

/* -Bsymbolic: a kernel's functions call each other, whatever the host exports under the same names. */
static const char *const flags[] = {
    "-O3",   "-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing",
    "-fPIC", "-shared",       "-pipe",    "-Wl,-Bsymbolic"};

static char compiler[PATH_MAX];

static bool is_program(const char *folder, int length, const char *name, struct stat *status) {
    return snprintf(compiler, sizeof compiler, "%.*s%s%s", length, folder, length ? "/" : "", name) < PATH_MAX &&
           stat(compiler, status) == 0 && S_ISREG(status->st_mode) && access(compiler, X_OK) == 0;
}

static bool search_path(const char *name, struct stat *status) {
    if (strchr(name, '/')) return is_program("", 0, name, status);
    const char *rest = getenv("PATH");
    for (rest = rest ? rest : "/usr/bin:/bin"; *rest; rest += *rest == ':') {
        int length = (int)strcspn(rest, ":");
        if (length && is_program(rest, length, name, status)) return true;
        rest += length;
    }
    return false;
}

bool mk_cc_find(mk_text *identity, mk_error *error) {
    const char *name = secure_getenv("MOONKERN_CC");
    if (!name || !*name) name = "cc";
    struct stat status;
    if (!search_path(name, &status))
        return mk_fail(error, "the C compiler '%s' was not found; install one that has OpenMP (Debian: gcc)", name);
    mk_text_format(identity, "%s %lld %lld", compiler, (long long)status.st_size, (long long)status.st_mtime);
    for (size_t i = 0; i < MK_COUNT(flags); i++) mk_text_format(identity, " %s", flags[i]);
    return true;
}

typedef struct {
    char folder[PATH_MAX - 16], source[PATH_MAX], object[PATH_MAX], messages[PATH_MAX];
} workshop;

static bool fail_system(mk_error *error, const char *action, const char *path) {
    char buffer[128];
    return mk_fail(error, "cannot %s %s: %s", action, path, strerror_r(errno, buffer, sizeof buffer));
}

static bool open_workshop(workshop *shop, mk_error *error) {
    const char *root = secure_getenv("TMPDIR");
    if (!root || !*root) root = "/tmp";
    snprintf(shop->folder, sizeof shop->folder, "%s/moonkern-XXXXXX", root);
    if (!mkdtemp(shop->folder)) return fail_system(error, "make a folder in", root);
    snprintf(shop->source, sizeof shop->source, "%s/kernel.c", shop->folder);
    snprintf(shop->object, sizeof shop->object, "%s/kernel.so", shop->folder);
    snprintf(shop->messages, sizeof shop->messages, "%s/messages", shop->folder);
    return true;
}

static void close_workshop(const workshop *shop) {
    unlink(shop->source);
    unlink(shop->object);
    unlink(shop->messages);
    rmdir(shop->folder);
}

static bool write_file(const char *path, const char *bytes, size_t size, mk_error *error) {
    return mk_write_and_close(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU), bytes, size) ||
           fail_system(error, "write", path);
}

/* A host may reap children itself, which hides the exit status; then the missing object shows a failure. */
static bool run(const char *const *words, const char *messages, int *status, mk_error *error) {
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int cause = posix_spawn_file_actions_init(&actions);
    if (!cause) {
        cause = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, messages, O_WRONLY | O_CREAT, S_IRWXU);
        if (!cause) cause = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
        if (!cause) cause = posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    errno = cause;
    if (cause) return fail_system(error, "run", words[0]);
    TEMP_FAILURE_RETRY(waitpid(child, status, 0));
    return true;
}

static bool compile(const workshop *shop, const mk_source *source, mk_error *error) {
    mk_command_line words = {0};
    mk_arena arena = {0};
    const char *const last[] = {"-o", shop->object, shop->source, "-lm", NULL};
    bool ok = MK_PUSH(&words, error, compiler);
    for (size_t i = 0; ok && i < MK_COUNT(flags); i++) ok = MK_PUSH(&words, error, flags[i]);
    ok = ok && mk_split_options(source->options, &words, &arena, error);
    for (size_t i = 0; ok && i < MK_COUNT(last); i++) ok = MK_PUSH(&words, error, last[i]);
    int status = 0;
    ok = ok && run(words.items, shop->messages, &status, error);
    mk_free(words.items);
    mk_arena_free(&arena);
    if (!ok || (!status && access(shop->object, R_OK) == 0)) return ok;
    mk_text messages = {0};
    mk_read_file(shop->messages, &messages);
    mk_fail_compile(error, source, mk_text_string(&messages));
    mk_text_free(&messages);
    return false;
}

/* The OpenMP runtime's threads outlive the object that brought it in, so it must never be unloaded. */
static void *open_object(const char *path, const mk_source *source, mk_error *error) {
    void *object = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!object) {
        mk_fail(error, "cannot load %s: %s", source->name, dlerror());
        return NULL;
    }
    void *symbol = dlsym(object, "omp_get_max_threads");
    Dl_info runtime;
    void *pinned = symbol && dladdr(symbol, &runtime) ? dlopen(runtime.dli_fname, RTLD_NOW | RTLD_NODELETE) : NULL;
    if (pinned) dlclose(pinned);
    return object;
}

void *mk_cc_build(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error) {
    (void)device;
    workshop shop;
    if (!open_workshop(&shop, error)) return NULL;
    bool ok = write_file(shop.source, source->text, strlen(source->text), error) && compile(&shop, source, error);
    void *object = ok ? open_object(shop.object, source, error) : NULL;
    if (object && products->wants_binary && !mk_read_file(shop.object, &products->binary))
        mk_text_free(&products->binary);
    close_workshop(&shop);
    return object;
}

/* From a copy, so that nothing done to the cache's file can reach running code. */
void *mk_cc_load(const mk_device *device, const mk_source *source, const char *binary, size_t size, mk_error *error) {
    (void)device;
    workshop shop;
    if (!open_workshop(&shop, error)) return NULL;
    void *object = write_file(shop.object, binary, size, error) ? open_object(shop.object, source, error) : NULL;
    close_workshop(&shop);
    return object;
}
