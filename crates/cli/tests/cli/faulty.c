/* A CUDA driver that goes wrong as $FAULT says: `hang`, `crash` or `exit`, then
 * `in`, then `dlopen`, `cuInit` or `exit`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void reach(const char *place) {
    const char *fault = getenv("FAULT");
    if (strcmp(strrchr(fault, ' ') + 1, place)) return;
    /* No core file. Only for a crash, since it also hides the process from all but root. */
    if (*fault == 'c') prctl(PR_SET_DUMPABLE, 0);
    if (*fault == 'e') _exit(0);
    if (*fault == 'c') *(volatile int *)0 = 0;
    for (;;) pause();
}

__attribute__((constructor)) static void load(void) { reach("dlopen"); }
__attribute__((destructor)) static void unload(void) { reach("exit"); }

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuInit(unsigned flags) {
    dprintf(STDOUT_FILENO, "{}\nhalf a line \xff");
    reach("cuInit");
    return 802;
}
