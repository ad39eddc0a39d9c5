#define _GNU_SOURCE
#include "render.h"

#include <string.h>

enum { PUNCTUATION = 16 };

char *render_number(char *out, uint64_t value, int decimals) {
    for (; decimals && value % 10 == 0; decimals--) value /= 10;
    char digits[LONGEST_NUMBER], *end = digits + sizeof digits, *at = end;
    for (int place = 0; value || place <= decimals; place++, value /= 10) {
        if (place && place == decimals) *--at = '.';
        *--at = '0' + value % 10;
    }
    return mempcpy(out, at, end - at);
}

static char *put(char *out, struct key piece) {
    return mempcpy(out, piece.name, piece.length);
}

/* `own` is the value of the label that a spread row fills, else NULL. */
static bool render_line(struct buffer *text, const struct row *row, struct key labels,
                        const char *own, uint64_t value) {
    if (value == ABSENT) return true;
    size_t own_length = own ? strlen(own) : 0;
    char *out = buffer_reserve(text, row->name.length + labels.length + row->labels.length +
                                         own_length + LONGEST_NUMBER + PUNCTUATION);
    if (!out) return false;
    out = put(out, row->name);
    bool labelled = labels.length || row->labels.length;
    if (labelled) *out++ = '{';
    out = put(out, labels);
    if (row->labels.length) {
        if (labels.length) *out++ = ',';
        out = put(out, row->labels);
    }
    if (own) {
        out = mempcpy(mempcpy(out, "=\"", 2), own, own_length);
        *out++ = '"';
    }
    if (labelled) *out++ = '}';
    *out++ = ' ';
    out = render_number(out, value, row->decimals);
    *out++ = '\n';
    text->length = out - text->bytes;
    return true;
}

/* ABSENT for every device but the first of its major number. */
static uint64_t total_of_major(const struct row *row, const struct meter *meter, size_t first) {
    uint64_t total = ABSENT;
    for (size_t i = 0; i < meter->device_count; i++) {
        if (meter->devices[i].major != meter->devices[first].major) continue;
        if (i < first) return ABSENT;
        uint64_t value = evaluate(&row->value, meter->slots, meter->devices[i].columns);
        if (value != ABSENT) total = total == ABSENT ? value : combine(ADD, total, value);
    }
    return total;
}

static bool render_row(struct buffer *text, const struct row *row,
                       const struct membership *member) {
    const struct meter *meter = member->meter;
    struct key labels = {member->labels, member->length};
    if (row->spread == SINGLE)
        return render_line(text, row, labels, NULL, evaluate(&row->value, meter->slots, NULL));
    for (size_t i = 0; i < meter->device_count; i++) {
        const struct device *device = &meter->devices[i];
        char major[LONGEST_NUMBER];
        *render_number(major, device->major, 0) = '\0';
        bool each = row->spread == PER_DEVICE;
        uint64_t value = each ? evaluate(&row->value, meter->slots, device->columns)
                              : total_of_major(row, meter, i);
        if (!render_line(text, row, labels, each ? device->name : major, value)) return false;
    }
    return true;
}

bool render_family(struct buffer *text, const struct plan *plan, const struct family *family,
                   const struct label_set *set) {
    if (TAILQ_EMPTY(set)) return true;
    size_t start = text->length;
    char *out = buffer_reserve(text, family->header.length);
    if (!out) return false;
    text->length = put(out, family->header) - text->bytes;
    const struct row *rows = plan->rows + family->first_row;
    const struct membership *member;
    TAILQ_FOREACH(member, set, link) {
        for (size_t i = 0; i < family->row_count; i++) {
            if (!render_row(text, &rows[i], member)) return false;
        }
    }
    if (text->length == start + family->header.length) text->length = start;
    return true;
}
