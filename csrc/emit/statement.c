/* Statements and functions. */
#include <string.h>

#include "ast/format.h"
#include "ast/host.h"
#include "emit/printer.h"

enum { INDENT = 4, LINE_WIDTH = 100 };

bool mk_is_cut_short(mk_printer *p) {
    enum { LONGEST_TREE = 1 << 16, DEEPEST_TREE = 100 };
    if (p->target || (p->out.length < LONGEST_TREE && p->depth < DEEPEST_TREE))
        return p->b->error->status || p->out.failed;
    if (p->out.length < 3 || strcmp(p->out.data + p->out.length - 3, "...") != 0) mk_put(p, "...");
    return true;
}

static void start_line(mk_printer *p) {
    static const char spaces[] = "                                ";
    for (size_t left = (size_t)p->indent * INDENT; left; left -= MK_MIN(left, sizeof spaces - 1))
        mk_text_append(&p->out, spaces, MK_MIN(left, sizeof spaces - 1));
}

static int64_t usage_of(const mk_printer *p, const mk_node *symbol) {
    return p->target ? mk_map_get(&p->usage, symbol).number : MK_IS_READ;
}

static void print_variable(mk_printer *p, const mk_node *symbol, bool is_stored) {
    const char *name = mk_name_local(p, symbol, symbol->text);
    mk_put(p, p->dialect->variable_spaces[symbol->space]);
    if (symbol->type->kind != MK_TYPE_POINTER) {
        if (symbol->is_const) mk_put(p, "const ");
        if (symbol->is_volatile) mk_put(p, "volatile ");
    }
    mk_text restricted = {0};
    if (p->restricted && mk_map_get(p->restricted, symbol).number)
        mk_text_format(&restricted, "%s %s", p->dialect->restrict_word, name);
    p->out.failed |= restricted.failed;
    is_stored |= symbol->space == MK_SPACE_LOCAL || usage_of(p, symbol) & MK_IS_ADDRESSED;
    mk_print_declarator(p, symbol->type, restricted.length ? restricted.data : name, is_stored);
    mk_text_free(&restricted);
}

static void print_declaration(mk_printer *p, const mk_node *statement) {
    const mk_node *symbol = statement->children[0];
    if (statement->integer == MK_DECLARES_LAUNCH_BLOCK) {
        mk_text_format(&p->out, p->dialect->launch_block, mk_name_local(p, symbol, symbol->text), symbol->type->size);
        return;
    }
    if (!(usage_of(p, symbol) & MK_IS_READ)) mk_put(p, "__attribute__((unused)) ");
    print_variable(p, symbol, false);
    if (statement->count == 1 &&
        (symbol->space == MK_SPACE_LOCAL || statement->integer == MK_DECLARES_UNSET || !p->target))
        return;
    bool is_handle = symbol->type->kind == MK_TYPE_POINTER || symbol->type->kind == MK_TYPE_FOREIGN;
    const mk_node *value =
        statement->count == 2 ? statement->children[1] : mk_zero(p->b, is_handle ? &mk_int32 : symbol->type);
    mk_put(p, " = ");
    if (value) mk_print_initializer(p, value);
}

static void print_printf(mk_printer *p, const mk_node *statement) {
    const char *format = statement->text;
    p->needs |= MK_NEEDS_PRINTF;
    mk_put(p, "printf(\"");
    for (uint32_t i = 0; i < statement->count; i++) {
        const char *letter = mk_next_conversion(format);
        const mk_type *type = statement->children[i]->type;
        mk_print_string(p, format, (size_t)(letter - format));
        if (mk_is_integer(type) && type->size == 8) mk_put(p, p->dialect->printf_int64);
        mk_text_char(&p->out, type->kind == MK_TYPE_UNSIGNED && strchr("di", *letter) ? 'u' : *letter);
        format = letter + 1;
    }
    mk_print_string(p, format, strlen(format));
    mk_put(p, "\"");
    for (uint32_t i = 0; i < statement->count; i++) {
        mk_put(p, ", ");
        mk_print_expression(p, statement->children[i], MK_ASSIGNMENT);
    }
    mk_put(p, ")");
}

static void print_list(mk_printer *p, const char *before, mk_node *const *items, size_t count, const char *after) {
    mk_put(p, before);
    for (size_t i = 0; i < count; i++) {
        if (i) mk_put(p, ", ");
        mk_print_expression(p, items[i], MK_ASSIGNMENT);
    }
    mk_put(p, after);
}

/* Only a tree as it was built has one. */
static void print_launch(mk_printer *p, const mk_node *launch) {
    static const char *const labels[] = {" over {", " in groups of {", " from {"};
    size_t rank = (size_t)mk_launch_rank(launch);
    mk_text_format(&p->out, "launch %s", launch->children[0]->text);
    print_list(p, "(", mk_launch_arguments(launch), launch->children[0]->count - 1, ")");
    for (mk_launch_part part = 0; part < MK_COUNT(labels); part++) {
        mk_node *const *sizes = mk_launch_sizes(launch, part);
        bool is_given = part == MK_GLOBAL_SIZES;
        for (size_t i = 0; i < rank; i++) is_given |= sizes[i]->op != MK_CONSTANT || sizes[i]->integer;
        if (is_given) print_list(p, labels[part], sizes, rank, "}");
    }
    if (launch->integer & MK_LAUNCH_ROUNDS) mk_put(p, " rounded");
}

/* A statement that fits on a line, without its semicolon. */
static void print_simple(mk_printer *p, const mk_node *statement) {
    mk_node *const *children = statement->children;
    switch (statement->op) {
    case MK_DECLARE: print_declaration(p, statement); break;
    case MK_ASSIGN:
        mk_print_expression(p, children[0], MK_UNARY);
        if (mk_print_compound_assignment(p, children[0], children[1])) break;
        mk_put(p, " = ");
        mk_print_converted(p, children[1]);
        break;
    case MK_BREAK: mk_put(p, "break"); break;
    case MK_CONTINUE: mk_put(p, "continue"); break;
    case MK_LEAVE:
        mk_put(p, children[0] == p->next_label ? "continue" : "goto ");
        if (children[0] != p->next_label) mk_put(p, mk_name_of(p, children[0]));
        if (children[0] != p->next_label)
            mk_map_set_number(&p->usage, children[0], MK_IS_READ | MK_IS_ADDRESSED, p->b->error);
        break;
    case MK_RETURN:
        mk_put(p, statement->count ? "return " : "return");
        if (statement->count) mk_print_converted(p, children[0]);
        break;
    case MK_BARRIER: mk_put(p, p->dialect->barrier); break;
    case MK_PRINTF: print_printf(p, statement); break;
    case MK_LAUNCH: print_launch(p, statement); break;
    case MK_TEMPORARY:
        mk_put(p, "temporary ");
        print_variable(p, children[0], false);
        print_list(p, "(", children + 1, statement->count - 1, ")");
        break;
    default:
        /* Compilers warn of an unused cast, which is how some atomics are spelled. */
        if (p->target && mk_ops[statement->op].rule == MK_RULE_ATOMIC &&
            *mk_find_spelling(statement, p->target)->text == '(')
            mk_put(p, "(void)");
        if (p->target && statement->op == MK_BITCAST) mk_put(p, "(void)");
        mk_print_expression(p, statement, MK_COMMA);
    }
}

void mk_print_inline_statements(mk_printer *p, const mk_node *block) {
    for (uint32_t i = 0; i < block->count && !mk_is_cut_short(p); i++) {
        const mk_node *statement = block->children[i];
        if (i) mk_put(p, ", ");
        if (statement->op == MK_BLOCK || (statement->op >= MK_IF && statement->op <= MK_RANGE) ||
            statement->op == MK_LABELED || statement->op == MK_PRAGMA)
            mk_put(p, "{...}");
        else
            print_simple(p, statement);
    }
}

static void print_lines(mk_printer *p, const mk_node *block) {
    for (uint32_t i = 0; i < block->count && !mk_is_cut_short(p); i++) mk_print_statement(p, block->children[i]);
}

/* From the opening brace to the closing one. */
static void print_braces(mk_printer *p, const mk_node *block) {
    size_t mark = p->scope.count;
    mk_put(p, "{\n");
    p->indent++;
    p->depth++;
    print_lines(p, block);
    p->depth--;
    p->indent--;
    start_line(p);
    mk_put(p, "}");
    mk_end_scope(p, mark);
}

static void print_if(mk_printer *p, const mk_node *statement) {
    for (;; statement = statement->children[2]->children[0]) {
        const mk_node *then = statement->children[1], *otherwise = statement->children[2];
        mk_put(p, "if (");
        mk_print_expression(p, statement->children[0], MK_COMMA);
        mk_put(p, ") ");
        if (then->count == 1 && !otherwise->count && mk_ops[then->children[0]->op].traits & MK_HAS_EXIT) {
            print_simple(p, then->children[0]);
            mk_put(p, ";");
            return;
        }
        print_braces(p, then);
        if (!otherwise->count || mk_is_cut_short(p)) return;
        mk_put(p, " else ");
        if (otherwise->count == 1 && otherwise->children[0]->op == MK_IF) continue;
        print_braces(p, otherwise);
        return;
    }
}

static bool has_branches(const mk_node *node) {
    for (uint32_t i = node->op == MK_CALL; i < node->count && node->op != MK_TABLE; i++)
        if (has_branches(node->children[i])) return true;
    return node->op == MK_SELECT || node->op == MK_AND || node->op == MK_OR;
}

/* Of any other loop's hint gcc may warn that it ignores it. */
static bool gcc_unrolls(const mk_node *loop) {
    const mk_node *condition = loop->children[1];
    return (loop->op == MK_DO || loop->children[0]->count) && condition->op != MK_CONSTANT && !has_branches(condition);
}

static void print_unroll_hint(mk_printer *p, const mk_node *loop) {
    enum { MOST_FOR_GCC = 64 }; /* it takes a number, and unrolls a shorter loop fully */
    int count = (int)(loop->integer & MK_UNROLL_MASK);
    if (!count || p->follows_pragma || (p->target && p->dialect->has_openmp && !gcc_unrolls(loop))) return;
    mk_put(p, p->dialect->unroll);
    if (count != MK_UNROLL_FULLY || p->dialect->has_openmp)
        mk_text_format(&p->out, " %d", count == MK_UNROLL_FULLY ? MOST_FOR_GCC : count);
    mk_put(p, "\n");
    start_line(p);
}

static void print_loop_header(mk_printer *p, const mk_node *loop) {
    mk_node *const *children = loop->children;
    if (loop->op == MK_RANGE) {
        mk_text_format(&p->out, "for (%s %s in %s(", children[0]->type->name, children[0]->text,
                       loop->integer & MK_LOOP_INCLUSIVE ? "inclusive_range" : "range");
        for (size_t i = 1; i <= 3; i++) {
            mk_print_expression(p, children[i], MK_ASSIGNMENT);
            mk_put(p, i < 3 ? ", " : ")");
        }
    } else if (!children[0]->count && !children[2]->count) {
        mk_put(p, "while (");
        mk_print_expression(p, children[1], MK_COMMA);
    } else {
        mk_put(p, "for (");
        mk_print_inline_statements(p, children[0]);
        mk_put(p, "; ");
        mk_print_expression(p, children[1], MK_COMMA);
        mk_put(p, "; ");
        mk_print_inline_statements(p, children[2]);
    }
    mk_put(p, ") ");
}

static void print_loop(mk_printer *p, const mk_node *loop) {
    size_t mark = p->scope.count;
    const mk_node *outer = p->next_label, *body = mk_body(loop);
    print_unroll_hint(p, loop);
    if (loop->integer & MK_LOOP_INDEPENDENT && p->dialect->independent) {
        mk_text_format(&p->out, "%s\n", p->dialect->independent);
        p->needs |= MK_NEEDS_INDEPENDENCE;
        start_line(p);
    }
    p->follows_pragma = false;
    if (loop->op == MK_DO)
        mk_put(p, "do ");
    else
        print_loop_header(p, loop);
    p->next_label =
        p->target && body->count == 1 && body->children[0]->op == MK_LABELED ? body->children[0]->children[0] : NULL;
    print_braces(p, body);
    p->next_label = outer;
    if (loop->op == MK_DO) {
        mk_put(p, " while (");
        mk_print_expression(p, loop->children[1], MK_COMMA);
        mk_put(p, ");");
    }
    mk_end_scope(p, mark);
}

/* A label's name is the whole function's, so it never goes out of scope. */
static void print_labeled(mk_printer *p, const mk_node *statement) {
    const mk_node *label = statement->children[0], *body = statement->children[1];
    int64_t usage = usage_of(p, label);
    const char *name = usage && p->target ? mk_name_at_top(p, label, label->text, true) : label->text;
    bool needs_braces = !p->target;
    for (uint32_t i = 0; i < body->count; i++) /* a goto may not pass a declaration */
        needs_braces |= (body->children[i]->op == MK_DECLARE || body->children[i]->op == MK_VERBATIM ||
                         body->children[i]->op == MK_LABELED) &&
                        usage && (label != p->next_label || usage & MK_IS_LEFT_FROM_LOOP);
    if (needs_braces) {
        start_line(p);
        print_braces(p, body);
        mk_put(p, "\n");
    } else {
        print_lines(p, body);
    }
    if (p->target && !(usage_of(p, label) & MK_IS_ADDRESSED)) return;
    start_line(p);
    mk_text_format(&p->out, "%s:;\n", name);
    mk_map_set_number(&p->usage, label, usage, p->b->error); /* another copy of the block may have no goto */
}

/* The bytes of the printable character that the text starts with; 0 if it is none, or is not UTF-8. */
static size_t character_length(const unsigned char *text) {
    size_t length = *text < ' '    ? 0
                    : *text < 0x80 ? 1
                    : *text < 0xc2 ? 0
                    : *text < 0xe0 ? 2
                    : *text < 0xf0 ? 3
                    : *text < 0xf5 ? 4
                                   : 0;
    for (size_t i = 1; i < length; i++)
        if (text[i] >> 6 != 2) return 0;
    return length;
}

/* A line that ends in a backslash would swallow the next, and two question marks could start a trigraph. */
static void print_comment(mk_printer *p, const char *text) {
    do {
        size_t length = strcspn(text, "\r\n"), last = length;
        while (last && (unsigned char)text[last - 1] <= ' ') last--;
        start_line(p);
        mk_put(p, last ? "// " : "//");
        for (size_t i = 0, bytes; i < last; i += MK_MAX(bytes, 1)) {
            if (i && text[i] == '?' && text[i - 1] == '?') mk_put(p, " ");
            bytes = character_length((const unsigned char *)text + i);
            mk_text_append(&p->out, bytes ? text + i : (unsigned char)text[i] < ' ' ? " " : "_", MK_MAX(bytes, 1));
        }
        mk_put(p, last && text[last - 1] == '\\' ? ".\n" : "\n");
        text += length + (text[length] == '\r' && text[length + 1] == '\n' ? 2 : text[length] != '\0');
    } while (*text);
}

static void print_pragma(mk_printer *p, const mk_node *statement) {
    const mk_node *body = mk_body(statement);
    if (p->dialect->has_openmp) {
        start_line(p);
        mk_put(p, "#pragma omp ");
        mk_print_template(p, statement);
        mk_put(p, "\n");
        bool stands_alone = mk_is_directive(statement, "barrier") || mk_is_directive(statement, "taskwait") ||
                            mk_is_directive(statement, "flush");
        if (stands_alone && !body->count) return;
    }
    p->follows_pragma = p->dialect->has_openmp;
    mk_print_statement(p, mk_binds_to_statement(statement) ? body->children[0] : body);
    p->follows_pragma = false;
}

static void print_verbatim_statement(mk_printer *p, const mk_node *statement) {
    size_t start = p->out.length;
    mk_print_template(p, statement);
    size_t end = p->out.length;
    while (end > start && (unsigned char)p->out.data[end - 1] <= ' ') end--;
    mk_text_truncate(&p->out, end);
    if (end > start && !strchr(";{}", p->out.data[end - 1]) && p->out.data[start] != '#') mk_put(p, ";");
}

static void print_line(mk_printer *p, const mk_node *statement) {
    start_line(p);
    if (statement->op == MK_BLOCK)
        print_braces(p, statement);
    else if (statement->op == MK_IF)
        print_if(p, statement);
    else if (mk_is_loop(statement))
        print_loop(p, statement);
    else if (statement->op == MK_VERBATIM)
        print_verbatim_statement(p, statement);
    else {
        print_simple(p, statement);
        mk_put(p, ";");
    }
    mk_put(p, "\n");
}

void mk_print_statement(mk_printer *p, const mk_node *statement) {
    if (statement->op == MK_COMMENT)
        print_comment(p, statement->text);
    else if (statement->op == MK_LABELED)
        print_labeled(p, statement);
    else if (statement->op == MK_PRAGMA)
        print_pragma(p, statement);
    else if (!p->target || statement->op != MK_ASSIGN || statement->children[0]->op != MK_SYMBOL ||
             statement->children[0] != statement->children[1])
        print_line(p, statement);
}

void mk_print_prototype(mk_printer *p, const mk_node *function, const char *prefix) {
    size_t line = p->out.length;
    mk_put(p, prefix);
    mk_print_declarator(p, function->type, mk_name_of(p, function), false);
    mk_put(p, function->count > 1 ? "(" : "(void");
    for (uint32_t i = 0; i + 1 < function->count; i++) {
        bool wraps = p->out.length - line > LINE_WIDTH - 20;
        if (i) mk_put(p, wraps ? ",\n        " : ", ");
        if (wraps) line = p->out.length - 8;
        if (p->marks_unused && !(usage_of(p, function->children[i]) & MK_IS_READ)) mk_put(p, "MK_UNUSED ");
        print_variable(p, function->children[i], function->op == MK_KERNEL);
    }
    mk_put(p, ")");
}

void mk_print_function(mk_printer *p, const mk_node *function, const char *prefix) {
    size_t mark = p->scope.count;
    mk_print_prototype(p, function, prefix);
    mk_put(p, " ");
    print_braces(p, mk_body(function));
    mk_put(p, "\n");
    mk_end_scope(p, mark);
}
