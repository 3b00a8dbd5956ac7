#include "greet.h"

#include <stdio.h>

#include "versions.hpp"

int greet_build(void)
{
    return GREET_BUILD_NUMBER;
}

int greet(const char *name)
{
    return printf("Hello, %s, from build %d.\n", name, greet_build());
}
