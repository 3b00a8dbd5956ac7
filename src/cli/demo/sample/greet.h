#ifndef GREET_H
#define GREET_H

/* The build number of the library that is loaded. */
int greet_build(void);

/* Prints a greeting. Returns its length, or a negative number on failure. */
int greet(const char *name);

#endif
