#define _GNU_SOURCE
#include "subtree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LONGEST_ID_LIST = 64 << 20, LINKS_OF_A_LEAF = 2 };
/* The kernel hands lists of ids out a page at a time, so much less means the end. */
enum { SHORTEST_PART = 2048 };

/* Returns false to end the walk. */
typedef bool visitor(struct walk *walk, int directory, uint64_t inode, void *context);

bool is_cgroupfs(const char *path) {
    struct statfs status;
    return !statfs(path, &status) &&
           (status.f_type == CGROUP_SUPER_MAGIC || status.f_type == CGROUP2_SUPER_MAGIC);
}

int open_cgroup_file(int directory, const char *name, bool real) {
    int file = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (file < 0 || real || (!fstat(file, &status) && S_ISREG(status.st_mode))) return file;
    close(file);
    errno = EBADMSG;
    return -1;
}

/* Cgroups come and go during a walk, and threaded ones keep no list of processes. */
static bool tolerate(struct walk *walk, int error) {
    if (error == ENOENT || error == ENODEV || error == EOPNOTSUPP) return true;
    walk->error = error;
    return false;
}

static bool is_subdirectory(const struct dirent64 *entry) {
    return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && strcmp(entry->d_name, ".") &&
           strcmp(entry->d_name, "..");
}

static bool descend(struct walk *walk, int directory, int depth, visitor *visit, void *context) {
    struct stat status;
    if (fstat(directory, &status)) return tolerate(walk, errno);
    if (!visit(walk, directory, status.st_ino, context)) return false;
    /* On cgroupfs the link count tells how many subdirectories there are to find. A cgroup that
     * was removed since it was opened has no links at all. */
    if (walk->real && status.st_nlink <= LINKS_OF_A_LEAF) return true;
    size_t unseen = walk->real ? status.st_nlink - LINKS_OF_A_LEAF : SIZE_MAX;
    if (walk->real && unseen > walk->cgroups_left) return tolerate(walk, E2BIG);

    /* The system call itself, since opendir allocates. */
    _Alignas(struct dirent64) char entries[4096];
    long length;
    while ((length = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0) {
        for (long at = 0; at < length;) {
            const struct dirent64 *entry = (struct dirent64 *)(entries + at);
            at += entry->d_reclen;
            if (!is_subdirectory(entry)) continue;
            int child =
                openat(directory, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
            if (child < 0) {
                if (errno == ENOTDIR || tolerate(walk, errno)) continue;
                return false;
            }
            if (unseen) unseen--;
            bool go_on = depth < DEEPEST_CGROUP && walk->cgroups_left;
            if (go_on) walk->cgroups_left--;
            go_on = go_on ? descend(walk, child, depth + 1, visit, context) : tolerate(walk, E2BIG);
            close(child);
            if (!go_on) return false;
        }
        /* The count alone will not do, since a cgroup made meanwhile displaces an older one. */
        if (!unseen && length + sizeof(struct dirent64) <= sizeof entries) break;
    }
    return length >= 0 || tolerate(walk, errno);
}

/* ABSENT if the list cannot be read. */
static uint64_t count_list(struct walk *walk, int directory, const char *name, bool any) {
    int file = open_cgroup_file(directory, name, walk->real);
    if (file < 0) return tolerate(walk, errno), ABSENT;
    uint64_t count = 0;
    size_t total = 0;
    char last = '\n';
    ssize_t length;
    while ((length = read(file, walk->buffer, walk->buffer_size)) > 0) {
        count += count_ids(walk->buffer, length, last);
        last = walk->buffer[length - 1];
        if ((any && count) || length < SHORTEST_PART) break;
        if ((total += length) > LONGEST_ID_LIST) {
            walk->error = EFBIG;
            break;
        }
    }
    if (length < 0) tolerate(walk, errno);
    close(file);
    return count + count_ids("\n", 1, last);
}

static void add(uint64_t *total, uint64_t count) {
    if (count != ABSENT) *total = *total == ABSENT ? count : *total + count;
}

static bool add_members(struct walk *walk, int directory, uint64_t inode, void *context) {
    (void)inode;
    struct members *members = context;
    uint64_t processes, threads;
    /* One list often implies the other. On v2, threads can be in a cgroup below their process's. */
    if (walk->unified) {
        processes = count_list(walk, directory, "cgroup.procs", false);
        threads =
            walk->real && !processes ? 0 : count_list(walk, directory, "cgroup.threads", false);
    } else {
        threads = count_list(walk, directory, "tasks", false);
        processes = walk->real && threads <= 1 ? threads
                                               : count_list(walk, directory, "cgroup.procs", false);
    }
    add(&members->processes, processes);
    add(&members->threads, threads);
    return !walk->error;
}

static bool find_member(struct walk *walk, int directory, uint64_t inode, void *context) {
    (void)inode;
    struct members *members = context;
    add(&members->processes, count_list(walk, directory, "cgroup.procs", true));
    return !walk->error && (members->processes == ABSENT || !members->processes);
}

struct members count_members(struct walk *walk, int directory, bool stop_at_first) {
    struct members members = {ABSENT, ABSENT};
    descend(walk, directory, 0, stop_at_first ? find_member : add_members, &members);
    return members;
}

static bool append_members(struct walk *walk, int directory, uint64_t inode, void *context) {
    (void)inode;
    size_t *used = context;
    int file = open_cgroup_file(directory, "cgroup.procs", walk->real);
    if (file < 0) return tolerate(walk, errno);
    ssize_t length;
    while ((length = read(file, walk->buffer + *used, walk->buffer_size - *used)) > 0) {
        *used += length;
        if (length < SHORTEST_PART) break;
    }
    close(file);
    return *used < walk->buffer_size;
}

size_t list_members(const char *path, char *buffer, size_t size) {
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return 0;
    struct walk walk = {false, is_cgroupfs(path), MOST_CGROUPS, buffer, size, 0};
    size_t used = 0;
    descend(&walk, directory, 0, append_members, &used);
    close(directory);
    return used;
}

struct oom_walk {
    struct oom_counts *counts;
    bool seen[REMEMBERED_LEAVES];
    uint64_t unremembered;
};

static bool note_oom_kills(struct walk *walk, int directory, uint64_t inode, void *context) {
    static const struct key key = {"oom_kill", sizeof "oom_kill" - 1};
    struct oom_walk *state = context;
    int file = open_cgroup_file(directory, "memory.oom_control", walk->real);
    if (file < 0) return tolerate(walk, errno);
    ssize_t length = read(file, walk->buffer, walk->buffer_size);
    int error = errno;
    close(file);
    if (length < 0) return tolerate(walk, error);
    uint64_t kills;
    if (!parse_keyed(walk->buffer, length, false, &key, 1, &kills)) walk->error = EBADMSG;
    if (kills > UINT32_MAX) return true;
    add(&state->unremembered, 0);
    if (!kills) return true;

    int place = -1;
    for (int i = 0; i < REMEMBERED_LEAVES; i++) {
        bool is_free = !state->counts->leaves[i].kills;
        if (is_free ? place < 0 : state->counts->leaves[i].inode == inode) place = i;
    }
    if (place < 0) return add(&state->unremembered, kills), true;
    state->counts->leaves[place].inode = inode;
    state->counts->leaves[place].kills = kills;
    state->seen[place] = true;
    return true;
}

uint64_t count_oom_kills(struct walk *walk, int directory, struct oom_counts *counts) {
    struct oom_walk state = {.counts = counts, .unremembered = ABSENT};
    descend(walk, directory, 0, note_oom_kills, &state);
    uint64_t total = state.unremembered;
    if (total == ABSENT) return ABSENT;
    total += counts->in_removed_cgroups;
    for (int i = 0; i < REMEMBERED_LEAVES; i++) {
        total += counts->leaves[i].kills;
        if (state.seen[i] || walk->error) continue;
        counts->in_removed_cgroups += counts->leaves[i].kills;
        counts->leaves[i].kills = 0;
    }
    return total;
}
