#define _GNU_SOURCE
#include "timestamps.h"

#include <string.h>
#include <time.h>

enum { MOST_DIGITS = 18, CTIME_LENGTH = 24, ISO_LENGTH = 19 };

uint64_t parse_digits(const char *text, size_t length) {
    if (!length || length > MOST_DIGITS) return ABSENT;
    uint64_t number = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9') return ABSENT;
        number = 10 * number + (text[i] - '0');
    }
    return number;
}

/* Its place among names of three letters, from 1, or 0. */
static uint64_t place(const char *text, const char *names) {
    for (const char *name = names; *name; name += 3) {
        if (!memcmp(text, name, 3)) return 1 + (name - names) / 3;
    }
    return 0;
}

/* `clock` is "17:35:32". */
static uint64_t seconds_at(uint64_t year, uint64_t month, uint64_t day, const char *clock) {
    uint64_t hour = parse_digits(clock, 2), minute = parse_digits(clock + 3, 2),
             second = parse_digits(clock + 6, 2);
    if (clock[2] != ':' || clock[5] != ':' || hour > 23 || minute > 59 || second > 59)
        return ABSENT;
    if (year < 1970 || year == ABSENT || month < 1 || month > 12 || day == ABSENT) return ABSENT;
    struct tm midnight = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    time_t seconds = timegm(&midnight);
    /* It moves a day that the month lacks into another month. */
    return midnight.tm_mday == (int)day ? seconds + (hour * 60 + minute) * 60 + second : ABSENT;
}

uint64_t parse_timestamp(const char *text, size_t length) {
    if (length >= ISO_LENGTH && text[4] == '-' && text[7] == '-' && text[10] == 'T') {
        return seconds_at(parse_digits(text, 4), parse_digits(text + 5, 2),
                          parse_digits(text + 8, 2), text + 11);
    }
    if (length == CTIME_LENGTH && text[3] == ' ' && text[7] == ' ' && text[10] == ' ' &&
        text[19] == ' ' && place(text, "MonTueWedThuFriSatSun")) {
        uint64_t month = place(text + 4, "JanFebMarAprMayJunJulAugSepOctNovDec");
        uint64_t day = text[8] == ' ' ? parse_digits(text + 9, 1) : parse_digits(text + 8, 2);
        return seconds_at(parse_digits(text + 20, 4), month, day, text + 11);
    }
    return parse_digits(text, length);
}
