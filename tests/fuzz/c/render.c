/* The renderer, on any formula, labels and readings, against the same page made with stdio. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sampler/render.h"

enum { SLOTS = 4, ROWS = 3, METERS = 3, STEPS = 24 };

static struct key input;

static struct key take_bytes(size_t length) {
    struct key taken = {input.name, length < input.length ? length : input.length};
    input = (struct key){input.name + taken.length, input.length - taken.length};
    return taken;
}

static uint64_t take_number(size_t bytes) {
    uint64_t number = 0;
    struct key taken = take_bytes(bytes);
    memcpy(&number, taken.name, taken.length);
    return number;
}

static uint64_t take_reading(void) {
    size_t bytes = take_number(1) % 10;
    return bytes == 9 ? ABSENT : take_number(bytes);
}

static void take_formula(struct formula *formula, struct step *steps, bool per_device) {
    formula->steps = steps;
    size_t depth = 0, length = 1 + take_number(1) % (STEPS / 2);
    while (formula->length < length || depth > 1) {
        enum operation op = formula->length < length ? take_number(1) % (WHEN + 1) : OTHERWISE;
        if (depth < (op > LIMITED ? 2 : op == LIMITED) || (op == LOAD_DEVICE && !per_device))
            op = LOAD;
        uint64_t operand = op == CONSTANT ? take_reading() : take_number(1) % SLOTS;
        steps[formula->length++] = (struct step){op, operand};
        depth += op < LIMITED ? 1 : op > LIMITED ? -1 : 0;
    }
}

static struct meter *take_meter(const struct plan *plan, struct key *labels) {
    struct meter *meter = meter_new(plan, 0, true);
    *labels = take_bytes(take_number(1));
    if (take_number(1) % 4 == 0) labels->name = NULL;
    for (int slot = 0; slot < SLOTS; slot++) meter->slots[slot] = take_reading();
    for (size_t minor = take_number(1) % 3; minor; minor--) {
        struct device *device = meter_device(meter, take_number(1) % 2, minor, true);
        for (int i = 0; i < SLOTS; i++) device->columns[i] = take_reading();
    }
    return meter;
}

static void print_line(FILE *page, const struct row *row, struct key labels, const char *own,
                       uint64_t value) {
    if (value == ABSENT) return;
    fwrite(row->name.name, 1, row->name.length, page);
    if (labels.length || row->labels.length) fputc('{', page);
    fwrite(labels.name, 1, labels.length, page);
    if (labels.length && row->labels.length) fputc(',', page);
    fwrite(row->labels.name, 1, row->labels.length, page);
    if (own) fprintf(page, "=\"%s\"", own);
    if (labels.length || row->labels.length) fputc('}', page);

    char digits[32];
    int end = snprintf(digits, sizeof digits, "%0*" PRIu64, row->decimals + 1, value);
    int point = end - row->decimals;
    while (end > point && digits[end - 1] == '0') end--;
    fprintf(page, " %.*s%s%.*s\n", point, digits, end > point ? "." : "", end - point,
            digits + point);
}

static void print_row(FILE *page, const struct row *row, const struct meter *meter,
                      struct key labels) {
    if (!labels.name) return;
    if (row->spread == SINGLE)
        print_line(page, row, labels, NULL, evaluate(&row->value, meter->slots, NULL));
    uint64_t totals[2] = {ABSENT, ABSENT};
    for (size_t i = 0; row->spread != SINGLE && i < meter->device_count; i++) {
        const struct device *device = &meter->devices[i];
        uint64_t value = evaluate(&row->value, meter->slots, device->columns);
        uint64_t *total = &totals[device->major];
        if (row->spread == PER_DEVICE) print_line(page, row, labels, device->name, value);
        if (value == ABSENT) continue;
        if (*total == ABSENT) *total = 0;
        *total = value < UNLIMITED - *total ? *total + value : UNLIMITED;
    }
    for (size_t i = 0; row->spread == PER_MAJOR && i < meter->device_count; i++) {
        uint32_t major = meter->devices[i].major;
        print_line(page, row, labels, major ? "1" : "0", totals[major]);
        totals[major] = ABSENT;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = (struct key){(const char *)data, size};
    struct row rows[ROWS] = {0};
    struct step steps[ROWS][STEPS];
    for (struct row *row = rows; row < rows + ROWS; row++) {
        row->name = take_bytes(take_number(1) % 64);
        row->spread = take_number(1) % (PER_MAJOR + 1);
        row->labels = row->spread == SINGLE ? take_bytes(take_number(1)) : (struct key){"of", 2};
        row->decimals = take_number(1) % 19;
        take_formula(&row->value, steps[row - rows], row->spread != SINGLE);
    }
    struct family family = {{"# HELP\n", 7}, 0, 0, ROWS};
    struct plan plan = {
        .slot_count = SLOTS, .rows = rows, .window = SECOND, .block_devices_path = "/dev/null"};
    struct meter *meters[METERS];
    struct key labels[METERS];
    struct buffer expected = {0}, page = {0};
    FILE *stream = open_memstream(&expected.bytes, &expected.length);
    for (int i = 0; i < METERS; i++) {
        meters[i] = take_meter(&plan, &labels[i]);
        meters[i]->serial = i;
        for (int row = 0; row < ROWS; row++) print_row(stream, &rows[row], meters[i], labels[i]);
    }
    fclose(stream);

    /* Labels come and go in any order, and the last ones count. */
    struct label_set set = TAILQ_HEAD_INITIALIZER(set);
    for (int i = 0; i < METERS; i++)
        assert(label_set_put(&set, meters[take_number(1) % METERS], (struct key){"old", 3}));
    for (size_t first = take_number(1), n = 0; n < METERS; n++) {
        size_t i = (first + n) % METERS;
        if (labels[i].name)
            assert(label_set_put(&set, meters[i], labels[i]));
        else
            label_set_remove(&set, meters[i]);
    }

    assert(render_family(&page, &plan, &family, &set));
    assert(page.length == (expected.length ? family.header.length + expected.length : 0));
    assert(!page.length ||
           !memcmp(page.bytes + page.length - expected.length, expected.bytes, expected.length));

    for (int i = 0; i < METERS; i++) {
        label_set_remove_from_all(meters[i]);
        meter_free(meters[i]);
    }
    free(page.bytes);
    free(expected.bytes);
    return 0;
}
