/* Numbers and times as the schedulers' commands print them. */
#ifndef JOBMETER_TIMESTAMPS_H
#define JOBMETER_TIMESTAMPS_H

#include "parse.h"

/* From one to 18 digits. ABSENT for anything else. */
uint64_t parse_digits(const char *text, size_t length);

/* Seconds since 1970, from digits, from "Fri Dec 25 17:35:32 2026" or from a text that starts
 * "2026-12-25T17:35:32", in UTC. ABSENT for anything else, and for an earlier time. */
uint64_t parse_timestamp(const char *text, size_t length);

#endif
