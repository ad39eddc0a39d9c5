#ifndef JOBMETER_PRIVILEGE_H
#define JOBMETER_PRIVILEGE_H

/* Keeps this thread's capabilities from the programs that it starts. Returns an errno, or 0. */
int drop_inheritable_capabilities(void);

#endif
