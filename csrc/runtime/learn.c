/* A lesson is about one kernel on one device, for spaces whose sizes round up to the same powers of two. What it finds
 * goes in the disk cache. */
#include "runtime/learn.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/cache.h"
#include "runtime/profile.h"

enum { TRIES = 3, LARGEST_SHARED_GROUP = 256, MOST_LESSONS = 4096 };

/* The first leaves the choice to the usual rule. */
static const int shapes[][2] = {{0, 0},  {64, 1}, {128, 1}, {256, 1}, {512, 1}, {1024, 1}, {32, 1},
                                {64, 4}, {32, 4}, {32, 8},  {32, 16}, {16, 16}, {8, 8}};
enum { CANDIDATES = MK_COUNT(shapes), FLAT_CANDIDATES = 7 };

typedef struct mk_lesson {
    struct subject {
        uint64_t digest;
        int64_t sizes[3], given[3];
    } subject;
    mk_queue *queue;
    int count, started, outstanding; /* candidates, and trials */
    int best;
    bool is_learned;
    double seconds[CANDIDATES]; /* the least for each item */
    bool is_unfit[CANDIDATES];
    struct trial_span { /* of the plain launch whose time has yet to be read */
        mk_span span;
        mk_trial trial;
    } timing[CANDIDATES * TRIES];
    double items[CANDIDATES];
} lesson;

static mk_cache_key key_of(const lesson *l) {
    char words[256];
    const struct subject *s = &l->subject;
    int length = snprintf(words, sizeof words, "local size %llx", (unsigned long long)s->digest);
    for (int i = 0; i < 3; i++)
        length += snprintf(words + length, sizeof words - (size_t)length, " %lld %lld", (long long)s->sizes[i],
                           (long long)s->given[i]);
    const char *parts[] = {l->queue->device->backend->identity(l->queue->device), words};
    return mk_cache_key_of(parts, MK_COUNT(parts));
}

static void recall(lesson *l) {
    mk_text stored = {0};
    for (int i = mk_cache_read(key_of(l), &stored) && stored.length == sizeof *shapes ? 0 : l->count; i < l->count;
         i++) {
        if (memcmp(stored.data, shapes[i], sizeof *shapes) != 0) continue;
        l->best = i;
        l->is_learned = true;
    }
    mk_text_free(&stored);
}

/* Another must be clearly faster than the usual rule, which fits itself to each size. */
static void conclude(lesson *l) {
    const double margin = 0.97;
    double least = l->seconds[0] * margin;
    for (int i = 1; i < l->count; i++)
        if (l->seconds[i] < least) least = l->seconds[l->best = i];
    l->is_learned = true;
    const int *shape = shapes[l->best];
    mk_log(l->queue->context, "learned the local size %dx%d on %s", shape[0], shape[1], l->queue->device->selector);
    if (mk_cache_prepare(key_of(l))) mk_cache_write(key_of(l), (const char *)shape, sizeof *shapes);
}

void mk_end_trial(mk_trial trial, double seconds) {
    lesson *l = trial.lesson;
    if (seconds >= 0)
        l->seconds[trial.candidate] = fmin(l->seconds[trial.candidate], seconds / l->items[trial.candidate]);
    if (!--l->outstanding && l->started == l->count * TRIES) conclude(l);
}

/* Of the launches that have ended, or with `drops` gives up all. */
static void read_times(lesson *l, bool drops) {
    mk_error ignored = {0}; /* a device that cannot tell the time fails its next command too */
    for (struct trial_span *own = l->timing; own < l->timing + l->started; own++) {
        bool has_ended = false;
        double seconds = -1;
        if (!own->span.end) continue;
        if (drops) {
            mk_span_free(&own->span, l->queue);
        } else if (l->queue->device->backend->reach(l->queue->stream, own->span.end, false, &has_ended, &ignored) &&
                   has_ended) {
            mk_span_end(&own->span, l->queue, NULL, &seconds, NULL, &ignored);
            mk_end_trial(own->trial, seconds);
        }
    }
    mk_error_clear(&ignored);
}

void mk_lessons_free(mk_queue *queue) {
    for (size_t i = 0; i < queue->lessons.capacity; i++) {
        lesson *l = queue->lessons.words[i] ? queue->lessons.words[i]->fact.pointer : NULL;
        if (!l) continue;
        read_times(l, false);
        read_times(l, true);
        mk_free(l);
    }
    mk_words_free(&queue->lessons);
}

/* NULL with no error once there are too many. */
static lesson *lesson_for(const mk_kernel *kernel, mk_queue *queue, const mk_space *space, mk_error *error) {
    struct subject subject = {.digest = kernel->digest};
    for (int i = 0; i < space->rank; i++) {
        subject.sizes[i] = mk_power_of_two_above(space->global_size[i]);
        subject.given[i] = space->local_size[i];
    }
    mk_word *word = queue->lessons.count < MOST_LESSONS
                        ? mk_words_intern(&queue->lessons, (const char *)&subject, sizeof subject, error)
                        : mk_words_find(&queue->lessons, (const char *)&subject, sizeof subject);
    if (!word || word->fact.pointer) return word ? word->fact.pointer : NULL;
    lesson *l = word->fact.pointer = mk_allocate(sizeof *l, error);
    if (!l) return NULL;
    l->subject = subject;
    l->queue = queue;
    l->count = space->rank == 1 ? FLAT_CANDIDATES : CANDIDATES;
    for (int i = 0; i < l->count; i++) {
        l->seconds[i] = INFINITY;
        l->is_unfit[i] = !kernel->takes_any_group && shapes[i][0] * shapes[i][1] > LARGEST_SHARED_GROUP;
    }
    recall(l);
    return l;
}

/* False if the candidate does not suit this space, and then nothing has run. */
static bool try_candidate(mk_kernel *kernel, mk_queue *queue, mk_space space, const mk_argument *arguments,
                          int candidate) {
    for (int i = 0; i < space.rank; i++)
        if (!space.local_size[i]) space.local_size[i] = i < 2 ? shapes[candidate][i] : candidate > 0;
    mk_error error = {0};
    kernel->is_repeat = false;
    bool has_launched = kernel->launch(kernel, queue, &space, arguments, &error);
    mk_error_clear(&error);
    return has_launched;
}

static bool time_candidate(lesson *l, mk_kernel *kernel, const mk_space *space, const mk_argument *arguments,
                           int candidate) {
    mk_queue *queue = l->queue;
    struct trial_span *own = &l->timing[l->started - 1];
    mk_error ignored = {0};
    uint64_t commands = queue->commands;
    own->trial = (mk_trial){l, candidate};
    own->span.start = queue->device->backend->mark(queue->stream, true, &ignored);
    bool has_launched = try_candidate(kernel, queue, *space, arguments, candidate);
    /* One that had to become a task was not on this stream. */
    if (has_launched && own->span.start && queue->commands > commands)
        own->span.end = queue->device->backend->mark(queue->stream, true, &ignored);
    mk_error_clear(&ignored);
    if (own->span.end) return true;
    mk_span_free(&own->span, queue);
    mk_end_trial(own->trial, -1);
    return has_launched;
}

bool mk_launch_learning(mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                        mk_trial *trial, mk_error *error) {
    if (!kernel->digest && kernel->identify && !kernel->identify(kernel, queue->device, error)) return false;
    lesson *l = !kernel->digest || mk_space_is_empty(space) ? NULL : lesson_for(kernel, queue, space, error);
    if (error->status) return false;
    if (l && !l->is_learned) read_times(l, false);
    while (l && !l->is_learned && l->started < l->count * TRIES && (trial || !queue->context->capture)) {
        int candidate = l->started++ % l->count;
        l->outstanding++;
        l->items[candidate] = mk_items_in(space);
        if (l->is_unfit[candidate]) {
            mk_end_trial((mk_trial){l, candidate}, -1);
        } else if (!trial) {
            if (time_candidate(l, kernel, space, arguments, candidate)) return true;
        } else if (try_candidate(kernel, queue, *space, arguments, candidate)) {
            *trial = (mk_trial){l, candidate};
            return true;
        } else {
            mk_end_trial((mk_trial){l, candidate}, -1);
        }
    }
    if (l && l->best && try_candidate(kernel, queue, *space, arguments, l->best)) return true;
    kernel->is_repeat = false;
    return kernel->launch(kernel, queue, space, arguments, error);
}
