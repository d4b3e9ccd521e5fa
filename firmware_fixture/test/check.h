/* A test program calls CHECK as often as it likes, and returns check_result() from main. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>

static int checks_made, checks_failed;

#define CHECK(condition) check_that((condition), #condition, __FILE__, __LINE__)

static inline void check_that(int holds, const char *condition, const char *file, int line)
{
    checks_made++;
    if (!holds) {
        checks_failed++;
        printf("%s:%d: FAILED: %s\n", file, line, condition);
    }
}

static inline int check_result(void)
{
    printf("%d of %d checks passed\n", checks_made - checks_failed, checks_made);
    return checks_failed > 0 || checks_made == 0;
}

#endif
