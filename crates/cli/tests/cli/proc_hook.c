/* Preloaded. Each search of /proc first removes the file $REMOVE and sleeps for
 * $SLEEP seconds. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

DIR *opendir(const char *path) {
    if (!strcmp(path, "/proc")) {
        if (getenv("REMOVE")) unlink(getenv("REMOVE"));
        if (getenv("SLEEP")) sleep(atoi(getenv("SLEEP")));
    }
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(path);
}
