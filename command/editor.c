/* The line editor, on libedit. */
#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "terminal.h"

enum { HISTORY_LINES = 1000 };
enum { PROMPT = 2, COMPLETE = 3 }; /* where `read` has its arguments */
enum { HISTORY_PATH = 1 };         /* the user value */

static const char class_name[] = "moonkern.editor";

typedef struct {
    EditLine *line;
    History *history;
    FILE *screen;
    locale_t utf8; /* for libedit alone, which in the C locale drops all but ASCII; or 0 */
    lua_State *L;  /* while it reads */
} editor;

static editor *editor_of(EditLine *line) {
    editor *own;
    el_get(line, EL_CLIENTDATA, &own);
    return own;
}

static const char *prompt(EditLine *line) {
    return lua_tostring(editor_of(line)->L, PROMPT);
}

static int ask_for_completions(lua_State *L) {
    const LineInfo *typed = lua_touserdata(L, 2);
    lua_pushlstring(L, typed->buffer, (size_t)(typed->cursor - typed->buffer));
    lua_remove(L, 2);
    lua_call(L, 1, 2);
    return 2;
}

static unsigned char complete(EditLine *line, int key) {
    (void)key;
    const editor *own = editor_of(line);
    lua_State *L = own->L;
    unsigned char outcome = CC_ERROR;
    lua_pushcfunction(L, ask_for_completions);
    lua_pushvalue(L, COMPLETE);
    lua_pushlightuserdata(L, (void *)el_line(line));
    if (lua_pcall(L, 2, 2, 0) == LUA_OK) {
        if (lua_type(L, -2) == LUA_TSTRING && el_insertstr(line, lua_tostring(L, -2)) == 0) outcome = CC_REFRESH;
        if (lua_type(L, -1) == LUA_TSTRING && fprintf(own->screen, "\n%s\n", lua_tostring(L, -1)) > 0)
            outcome = CC_REDISPLAY;
    }
    lua_settop(L, COMPLETE);
    return outcome;
}

static History *new_history(void) {
    HistEvent event;
    History *lines = history_init();
    if (!lines) return NULL;
    history(lines, &event, H_SETSIZE, HISTORY_LINES);
    history(lines, &event, H_SETUNIQUE, 1);
    return lines;
}

/* The file is read again, since another session may have added to it. A file that holds something else is left. */
static void remember(const editor *own, const char *path, const char *text) {
    HistEvent event;
    history(own->history, &event, H_ENTER, text);
    History *stored = path ? new_history() : NULL;
    if (!stored) return;
    struct stat status;
    if (history(stored, &event, H_LOAD, path) >= 0 || stat(path, &status) != 0 ||
        (S_ISREG(status.st_mode) && !status.st_size)) {
        history(stored, &event, H_ENTER, text);
        history(stored, &event, H_SAVE, path);
    }
    history_end(stored);
}

/* (editor, prompt, complete): a line without its end, false after Ctrl-C, or nothing at the end of the input.
 * `complete` takes the text before the cursor, and returns text to insert and text to list. */
static int read_line(lua_State *L) {
    editor *own = luaL_checkudata(L, 1, class_name);
    luaL_checkstring(L, PROMPT);
    lua_settop(L, COMPLETE);
    own->L = L;
    fflush(stdout);
    int count;
    locale_t outer = uselocale(own->utf8);
    el_resize(own->line);
    const char *text = el_gets(own->line, &count);
    bool is_cancelled = count < 0 && errno == EINTR;
    uselocale(outer);
    if (!text) {
        fputs("\n", own->screen);
        lua_pushboolean(L, false);
        return is_cancelled;
    }
    lua_getiuservalue(L, 1, HISTORY_PATH);
    text = lua_pushlstring(L, text, strlen(text) - (*text && text[strlen(text) - 1] == '\n'));
    uselocale(own->utf8);
    if (text[strspn(text, " \t")]) remember(own, lua_tostring(L, -2), text);
    uselocale(outer);
    return 1;
}

static int close_editor(lua_State *L) {
    editor *own = luaL_checkudata(L, 1, class_name);
    if (own->line) el_end(own->line);
    if (own->history) history_end(own->history);
    if (own->utf8) freelocale(own->utf8);
    *own = (editor){0};
    return 0;
}

static void configure(editor *own, const char *history_path) {
    static const char *const keys[][2] = {{"^I", "lua-complete"},        {"^R", "em-inc-search-prev"},
                                          {"^W", "ed-delete-prev-word"}, {"\\e[3~", "ed-delete-next-char"},
                                          {"\\e[1;5C", "em-next-word"},  {"\\e[1;5D", "ed-prev-word"},
                                          {"\\e[1~", "ed-move-to-beg"},  {"\\e[4~", "ed-move-to-end"}};
    EditLine *line = own->line;
    if (history_path) history(own->history, &(HistEvent){0}, H_LOAD, history_path);
    el_set(line, EL_CLIENTDATA, own);
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1); /* follows a resizing, and restores the terminal at Ctrl-Z or a kill */
    el_set(line, EL_HIST, history, own->history);
    el_set(line, EL_ADDFN, "lua-complete", "Complete a name", complete);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
    el_source(line, NULL);
}

int mk_new_editor(lua_State *L) {
    static const luaL_Reg methods[] = {{"read", read_line}, {"__gc", close_editor}, {NULL, NULL}};
    const char *path = luaL_optstring(L, 1, NULL);
    if (!isatty(STDIN_FILENO)) return 0;
    lua_settop(L, 1);
    editor *own = memset(lua_newuserdatauv(L, sizeof *own, 1), 0, sizeof *own);
    luaL_newmetatable(L, class_name);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, HISTORY_PATH);

    own->screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    own->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t outer = uselocale(own->utf8);
    own->history = new_history();
    own->line = own->history ? el_init("moonkern", stdin, own->screen, stderr) : NULL;
    if (own->line) configure(own, path);
    uselocale(outer);
    if (!own->line) return luaL_error(L, "cannot start the line editor");
    mk_begin_session();
    return 1;
}
