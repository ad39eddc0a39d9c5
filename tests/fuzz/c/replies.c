/* The readers of the schedulers' replies, and of the times in them. */
#include <assert.h>
#include <string.h>

#include "text/replies.h"
#include "text/timestamps.h"

static struct key key(const char *name) {
    return (struct key){name, strlen(name)};
}

static void check(const struct picked *values, size_t count, const char *start, const char *end) {
    for (const struct picked *value = values; value < values + count; value++) {
        assert(value->text ? value->text >= start : !value->length);
        assert(!value->text || value->length <= (size_t)(end - value->text));
        uint64_t seconds = parse_timestamp(value->text, value->length);
        assert(seconds == ABSENT || seconds < 1000000000000000000);
    }
}

static void read_all(record_reader *read, const struct picker *picker, const char *text,
                     const char *end) {
    struct picked values[1 + MOST_FIELDS];
    for (const char *next; text; text = next) {
        next = read(picker, text, end, values);
        assert(!next || (next > text && next <= end));
        check(values, 1 + picker->count, text, next ? next : end);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = size ? (const char *)data : "", *end = text + size;
    parse_timestamp(text, size);

    struct picker pbs = {.mark = key("\t")};
    picker_add(&pbs, key("qtime"), key(""));
    picker_add(&pbs, key("queue"), key(""));
    picker_add(&pbs, key("Resource_List"), key("mem"));
    read_all(pick_pbs_entry, &pbs, text, end);
    pbs.mark = key("  ");
    read_all(pick_pbs_entry, &pbs, text, end);

    struct picker xml = {.mark = key("job_list ")};
    picker_add(&xml, key("JAT_start_time>"), key(""));
    picker_add(&xml, key("hard_request "), key(""));
    read_all(pick_xml_record, &xml, text, end);

    struct picked fields[MOST_FIELDS];
    size_t count;
    for (const char *next; text; text = next) {
        next = split_slurm_line(key("|x|"), text, end, fields, &count);
        assert(count && (!next || (next > text && next <= end)));
        check(fields, count < MOST_FIELDS ? count : MOST_FIELDS, text, next ? next : end);
    }
    return 0;
}
