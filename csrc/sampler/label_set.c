#include "label_set.h"

#include <stdlib.h>
#include <string.h>

bool label_set_put(struct label_set *set, struct meter *meter, struct key labels) {
    struct membership *added = malloc(sizeof *added + labels.length);
    if (!added) return false;
    label_set_remove(set, meter);
    added->set = set;
    added->meter = meter;
    added->length = labels.length;
    memcpy(added->labels, labels.name, labels.length);
    added->next_of_meter = meter->memberships;
    meter->memberships = added;

    /* From the end, since it is mostly the newest meter that gets labels. */
    struct membership *before = TAILQ_LAST(set, label_set);
    while (before && before->meter->serial > meter->serial)
        before = TAILQ_PREV(before, label_set, link);
    if (before)
        TAILQ_INSERT_AFTER(set, before, added, link);
    else
        TAILQ_INSERT_HEAD(set, added, link);
    return true;
}

void label_set_remove(struct label_set *set, struct meter *meter) {
    struct membership **place = &meter->memberships;
    while (*place && (*place)->set != set) place = &(*place)->next_of_meter;
    struct membership *removed = *place;
    if (!removed) return;
    *place = removed->next_of_meter;
    TAILQ_REMOVE(set, removed, link);
    free(removed);
}

void label_set_remove_from_all(struct meter *meter) {
    while (meter->memberships) label_set_remove(meter->memberships->set, meter);
}
