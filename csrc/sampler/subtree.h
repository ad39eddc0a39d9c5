/* What only a walk of the cgroups below a job can tell. The job's owner may shape that tree. */
#ifndef JOBMETER_SUBTREE_H
#define JOBMETER_SUBTREE_H

#include "text/parse.h"

enum { MOST_CGROUPS = 4096, DEEPEST_CGROUP = 16, REMEMBERED_LEAVES = 16 };

struct walk {
    bool unified, real; /* real: on cgroupfs, and not a copy of it */
    size_t cgroups_left;
    char *buffer;
    size_t buffer_size;
    int error; /* why the walk was not whole; E2BIG past a limit */
};

struct members {
    uint64_t processes, threads; /* ABSENT if no cgroup has such a list */
};

/* v1 counts an OOM kill only in the cgroup where it happened, and forgets it with that cgroup. */
struct oom_counts {
    uint64_t in_removed_cgroups;
    struct {
        uint64_t inode, kills;
    } leaves[REMEMBERED_LEAVES];
};

/* Each takes a directory freshly opened for reading, and leaves it open. */
struct members count_members(struct walk *walk, int directory, bool stop_at_first);
uint64_t count_oom_kills(struct walk *walk, int directory, struct oom_counts *counts);

/* Puts every cgroup.procs of a tree in the buffer, as far as they fit. Returns the length. */
size_t list_members(const char *path, char *buffer, size_t size);

bool is_cgroupfs(const char *path);

/* Opens a regular file. A FIFO or a symlink in its place fails, without blocking. */
int open_cgroup_file(int directory, const char *name, bool real);

#endif
