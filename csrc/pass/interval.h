/* The arithmetic of a proof's steps (see proof.h). Exported code carries the parts that it needs: see export/library.h.
 */
#ifndef MK_PASS_INTERVAL_H
#define MK_PASS_INTERVAL_H

#include "ast/type.h"

/* Inclusive; empty if low > high. */
typedef struct {
    mk_wide low, high;
} mk_interval;

/* Far beyond any integer type, and still safe to add to. */
#define MK_FAR ((mk_wide)1 << 100)

static inline mk_interval mk_interval_from(mk_wide low, mk_wide high) {
    mk_interval interval = {low, high};
    return interval;
}

static inline mk_interval mk_point(mk_wide at) {
    return mk_interval_from(at, at);
}

/* A number of more than 64 bits. */
static inline mk_wide mk_join_words(int64_t high, uint64_t low) {
    return (mk_wide)high * ((mk_wide)1 << 64) + low;
}

static inline bool mk_interval_is_empty(mk_interval a) {
    return a.low > a.high;
}

/* The result of an operation that has none if either operand is empty. */
static inline mk_interval mk_interval_of(mk_interval a, mk_interval b, mk_wide low, mk_wide high) {
    return mk_interval_is_empty(a) || mk_interval_is_empty(b) ? mk_interval_from(1, 0) : mk_interval_from(low, high);
}

static inline bool mk_interval_lies_within(mk_interval a, mk_interval b) {
    return mk_interval_is_empty(a) || (a.low >= b.low && a.high <= b.high);
}

static inline mk_interval mk_interval_union(mk_interval a, mk_interval b) {
    if (mk_interval_is_empty(a) || mk_interval_is_empty(b)) return mk_interval_is_empty(a) ? b : a;
    return mk_interval_from(MK_MIN(a.low, b.low), MK_MAX(a.high, b.high));
}

static inline mk_interval mk_interval_add(mk_interval a, mk_interval b) {
    return mk_interval_of(a, b, a.low + b.low, a.high + b.high);
}

static inline mk_interval mk_interval_sub(mk_interval a, mk_interval b) {
    return mk_interval_of(a, b, a.low - b.high, a.high - b.low);
}

static inline mk_wide mk_far_product(mk_wide x, mk_wide y) {
    if (x == (int64_t)x && y == (int64_t)y) return MK_MAX(-MK_FAR, MK_MIN((mk_wide)(int64_t)x * (int64_t)y, MK_FAR));
    if (!x || !y) return 0;
    if ((x < 0 ? -x : x) > MK_FAR / (y < 0 ? -y : y)) return (x < 0) == (y < 0) ? MK_FAR : -MK_FAR;
    return x * y;
}

static inline mk_interval mk_interval_mul(mk_interval a, mk_interval b) {
    mk_wide p = mk_far_product(a.low, b.low), s = mk_far_product(a.high, b.high);
    if (a.low >= 0 && b.low >= 0) return mk_interval_of(a, b, p, s);
    mk_wide q = mk_far_product(a.low, b.high), r = mk_far_product(a.high, b.low);
    return mk_interval_of(a, b, MK_MIN(MK_MIN(p, q), MK_MIN(r, s)), MK_MAX(MK_MAX(p, q), MK_MAX(r, s)));
}

static inline mk_wide mk_interval_magnitude(mk_interval a) {
    return MK_MAX(-a.low, a.high);
}

/* An unchecked division by zero gives 0. */
static inline mk_interval mk_interval_div(mk_interval a, mk_interval b) {
    if (b.low < 0) return mk_interval_of(a, b, -mk_interval_magnitude(a), mk_interval_magnitude(a));
    mk_wide least = MK_MAX(b.low, 1), most = MK_MAX(b.high, 1);
    mk_interval result =
        mk_interval_from(a.low < 0 ? (a.low - least + 1) / least : a.low / most, a.high / (a.high < 0 ? most : least));
    if (!b.low) result = mk_interval_union(result, mk_point(0));
    return mk_interval_of(a, b, result.low, result.high);
}

static inline mk_interval mk_interval_mod(mk_interval a, mk_interval b) {
    if (a.low >= 0 && b.low >= 0) return mk_interval_of(a, b, 0, MK_MIN(a.high, MK_MAX(b.high - 1, 0)));
    return mk_interval_of(a, b, MK_MIN(b.low + 1, 0), MK_MAX(b.high - 1, 0));
}

static inline mk_interval mk_interval_rem(mk_interval a, mk_interval b) {
    mk_wide most = MK_MAX(mk_interval_magnitude(b) - 1, 0);
    return mk_interval_of(a, b, MK_MAX(MK_MIN(a.low, 0), -most), MK_MIN(MK_MAX(a.high, 0), most));
}

static inline mk_interval mk_interval_min(mk_interval a, mk_interval b) {
    return mk_interval_of(a, b, MK_MIN(a.low, b.low), MK_MIN(a.high, b.high));
}

static inline mk_interval mk_interval_max(mk_interval a, mk_interval b) {
    return mk_interval_of(a, b, MK_MAX(a.low, b.low), MK_MAX(a.high, b.high));
}

static inline mk_interval mk_interval_abs(mk_interval a) {
    return mk_interval_of(a, a, MK_MAX(MK_MAX(a.low, -a.high), 0), mk_interval_magnitude(a));
}

/* All that needs no more bits than the operands, with their sign. */
static inline mk_interval mk_interval_or(mk_interval a, mk_interval b) {
    mk_interval both = mk_interval_union(a, b);
    mk_wide ones = MK_MAX(~both.low, both.high);
    for (int shift = 1; shift < 128; shift *= 2) ones |= ones >> shift;
    return mk_interval_of(a, b, both.low < 0 ? ~ones : 0, ones);
}

static inline mk_interval mk_interval_and(mk_interval a, mk_interval b) {
    if (a.low < 0 && b.low < 0) return mk_interval_or(a, b);
    return mk_interval_of(a, b, 0, MK_MIN(a.low < 0 ? MK_FAR : a.high, b.low < 0 ? MK_FAR : b.high));
}

static inline mk_interval mk_interval_shl(mk_interval a, mk_interval count) {
    if (mk_interval_is_empty(count) || count.low < 0 || count.high > 63)
        return mk_interval_of(a, count, -MK_FAR, MK_FAR);
    return mk_interval_mul(a, mk_interval_from((mk_wide)1 << (int)count.low, (mk_wide)1 << (int)count.high));
}

static inline mk_interval mk_interval_sar(mk_interval a, mk_interval count) {
    int least = (int)MK_MAX(0, MK_MIN(count.low, 64)), most = (int)MK_MAX(0, MK_MIN(count.high, 64));
    return mk_interval_of(a, count, a.low >> (a.low < 0 ? least : most), a.high >> (a.high < 0 ? most : least));
}

static inline mk_interval mk_interval_intersect(mk_interval a, mk_interval b) {
    return mk_interval_of(a, b, MK_MAX(a.low, b.low), MK_MIN(a.high, b.high));
}

/* The first if it lies within the second, else all of the second. */
static inline mk_interval mk_interval_wrap(mk_interval a, mk_interval b) {
    return mk_interval_lies_within(a, b) ? mk_interval_of(a, b, a.low, a.high) : mk_interval_of(a, b, b.low, b.high);
}

/* All that is no more than something in it. */
static inline mk_interval mk_interval_at_most(mk_interval a) {
    return mk_interval_of(a, a, -MK_FAR, a.high);
}

static inline mk_interval mk_interval_at_least(mk_interval a) {
    return mk_interval_of(a, a, a.low, MK_FAR);
}

/* The first, without the second if that is one value. */
static inline mk_interval mk_interval_exclude(mk_interval a, mk_interval b) {
    bool is_one = b.low == b.high;
    return mk_interval_of(a, b, a.low + (is_one && a.low == b.low), a.high - (is_one && a.high == b.low));
}

/* The values that steps reach from the first. That a tiled loop's last is one of them keeps `tile + item` in range. */
static inline mk_interval mk_interval_stride(mk_interval values, mk_interval first, mk_interval step) {
    if (mk_interval_is_empty(values) || mk_interval_is_empty(step)) return mk_interval_from(1, 0);
    if (first.low != first.high || step.low != step.high || !step.low) return values;
    if (step.low > 0) return mk_interval_from(values.low, values.high - (values.high - first.low) % step.low);
    return mk_interval_from(values.low + (first.low - values.low) % -step.low, values.high);
}

/* The first if the second lies within the third, else anything. */
static inline mk_interval mk_interval_if_fits(mk_interval a, mk_interval b, mk_interval c) {
    return mk_interval_lies_within(b, c) ? mk_interval_of(a, a, a.low, a.high) : mk_interval_of(a, a, -MK_FAR, MK_FAR);
}

/* Whether the first is no less than all of the second and no more than all of the third. */
static inline bool mk_interval_is_between(mk_interval a, mk_interval b, mk_interval c) {
    return mk_interval_is_empty(a) ||
           (!mk_interval_is_empty(b) && !mk_interval_is_empty(c) && a.low >= b.high && a.high <= c.low);
}

static inline bool mk_interval_fits_32_bits(mk_interval a) {
    return mk_interval_lies_within(a, mk_interval_from(INT32_MIN, INT32_MAX));
}

enum { MK_FALLS = 1, MK_RISES = 2, MK_MOST_ROUNDS = 8 };

/* A variable at the head of a loop: what it enters with, widened to its whole type on some sides. */
static inline mk_interval mk_interval_suppose(mk_interval entry, mk_interval whole, int sides) {
    return mk_interval_of(entry, entry, sides & MK_FALLS ? whole.low : entry.low,
                          sides & MK_RISES ? whole.high : entry.high);
}

/* Adds the sides on which an iteration's end contradicts that, and is true if there was a new one. */
static inline bool mk_interval_widen(int *sides, mk_interval supposed, mk_interval found, int rounds) {
    int before = *sides;
    if (!mk_interval_is_empty(found) && !mk_interval_is_empty(supposed))
        *sides |= (found.low < supposed.low ? MK_FALLS : 0) | (found.high > supposed.high ? MK_RISES : 0);
    if (rounds > MK_MOST_ROUNDS) *sides = MK_FALLS | MK_RISES;
    return *sides != before;
}

#endif
