/* Opens `moonkern.terminal`, and turns Ctrl-C into a Lua error. The handler only sets a hook, which Lua allows.
 *
 * A terminal sends SIGINT to child processes too, and PoCL aborts if its linker is killed. So every thread blocks it,
 * which children inherit, and one thread passes it on to the main one as another signal. */
#include "terminal.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t main_thread;
static sigset_t only_interrupt;
static volatile sig_atomic_t is_session;
static lua_State *volatile running;      /* the thread to interrupt, during a protected call */
static lua_State *volatile host_tasks;   /* the core runs those without resuming it */
static volatile sig_atomic_t presses;    /* during this call */
static volatile sig_atomic_t unanswered; /* those since the last error was raised */

/* The first press raises once, so that a program can clean up. After a second, no pcall can hold the error. */
static void raise_interruption(lua_State *L, lua_Debug *frame) {
    (void)frame;
    bool insists = running && presses > 1, is_due = insists || (running && unanswered);
    if (!insists) lua_sethook(L, NULL, 0, 0);
    if (!is_due) return;
    unanswered = 0;
    lua_pushliteral(L, "interrupted!");
    lua_error(L);
}

static void set_hook(lua_State *L) {
    lua_sethook(L, raise_interruption, LUA_MASKCOUNT | LUA_MASKRET, 1);
}

static void on_interrupt(int number) {
    static const char warning[] = "\nThis cannot be stopped part-way. Wait for it, or press Ctrl-C again to quit.\n";
    (void)number;
    if (running) {
        presses++;
        set_hook(running);
        set_hook(host_tasks);
        if (++unanswered == 2) (void)!write(STDERR_FILENO, warning, sizeof warning - 1);
    }
    if (running ? unanswered < 3 : is_session) return;
    signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only_interrupt, NULL);
    raise(SIGINT);
}

static void *pass_on_interrupts(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (int number; sigwait(&only_interrupt, &number) == 0;) pthread_kill(main_thread, SIGRTMIN);
    return unused;
}

void mk_begin_session(void) {
    is_session = true;
}

/* (the thread of the host's tasks): before any driver has started. */
static int catch_interrupts(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTHREAD);
    host_tasks = lua_tothread(L, 1);
    main_thread = pthread_self();
    sigemptyset(&only_interrupt);
    sigaddset(&only_interrupt, SIGINT);
    struct sigaction action = {.sa_handler = on_interrupt}; /* with no SA_RESTART, so that it ends a read */
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGRTMIN, &action, NULL);
    pthread_sigmask(SIG_BLOCK, &only_interrupt, NULL);
    pthread_t thread;
    if (pthread_create(&thread, NULL, pass_on_interrupts, NULL) != 0) return luaL_error(L, "cannot start a thread");
    pthread_detach(thread);
    return 0;
}

/* (function, ...): calls one that starts a process of the user's, which Ctrl-C should reach. */
static int spawning(lua_State *L) {
    pthread_sigmask(SIG_UNBLOCK, &only_interrupt, NULL);
    int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    pthread_sigmask(SIG_BLOCK, &only_interrupt, NULL);
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

/* A press that ended a wait or a read has been answered by that failure. */
static int handle_error(lua_State *L) {
    unanswered = 0;
    if (presses) return 1;
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, 1, 1);
    return 1;
}

/* (handler, function, ...): "done" and the results, "failed" and what the handler made of the error, or
 * "interrupted". Calls do not nest. */
static int call(lua_State *L) {
    lua_pushvalue(L, 1);
    lua_pushcclosure(L, handle_error, 1);
    lua_replace(L, 1);
    presses = unanswered = 0;
    running = L;
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1);
    running = NULL;
    unanswered = 0;
    luaL_checkstack(L, 1, NULL);
    lua_pushstring(L, status == LUA_OK ? "done" : presses ? "interrupted" : "failed");
    lua_replace(L, 1);
    return lua_gettop(L);
}

/* (coroutine, function, ...): calls a function that resumes the coroutine, which has a hook of its own. */
static int resuming(lua_State *L) {
    lua_State *outer = running;
    sig_atomic_t presses_before = presses;
    if (outer && lua_isthread(L, 1)) running = lua_tothread(L, 1);
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    running = outer;
    /* coroutine.resume would hand the error to a scheduler that goes on. */
    if (outer && presses != presses_before) {
        unanswered = 1;
        set_hook(outer);
    }
    return status == LUA_OK ? lua_gettop(L) - 1 : lua_error(L);
}

/* (status). A driver's own exit handler may wait for its kernels. */
static int exit_at_once(lua_State *L) {
    fflush(NULL);
    _exit((int)lua_tointeger(L, 1));
}

/* Compilers look for their linker in PATH, and have no default. */
static int default_path(lua_State *L) {
    char path[256];
    (void)L;
    if (confstr(_CS_PATH, path, sizeof path)) setenv("PATH", path, false);
    return 0;
}

__attribute__((visibility("default"))) int luaopen_moonkern_terminal(lua_State *L);

int luaopen_moonkern_terminal(lua_State *L) {
    static const luaL_Reg functions[] = {{"editor", mk_new_editor},
                                         {"call", call},
                                         {"catch_interrupts", catch_interrupts},
                                         {"spawning", spawning},
                                         {"resuming", resuming},
                                         {"default_path", default_path},
                                         {"exit_at_once", exit_at_once},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_pushlightuserdata(L, (void *)&unanswered);
    lua_setfield(L, -2, "interruption");
    return 1;
}
