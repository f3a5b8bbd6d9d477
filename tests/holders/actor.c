/* A process that holds files in the ways that its arguments list, in order.
 *
 * It then prints its pid, or why a step failed, and waits for the end of its
 * input. So a test ends it without a signal, even once it is an orphan. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/vfio.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static char **steps;
static const char *step;
static int fd = -1;

static void fail(const char *why, size_t length) {
    printf("%s: %.*s\n", step, (int)length, why);
    exit(1);
}

static long check(long result) {
    if (result == -1) fail(strerror(errno), 200);
    return result;
}

static int is(const char *name) { return strcmp(step, name) == 0; }

static void lock(int command) {
    check(fcntl(fd, command, &(struct flock){.l_type = F_WRLCK}));
}

/* Swaps the descriptor of a VFIO group for that of its device. */
static void open_vfio_device(const char *address) {
    int container = check(open("/dev/vfio/vfio", O_RDWR)), group = fd;
    check(ioctl(group, VFIO_GROUP_SET_CONTAINER, &container));
    check(ioctl(container, VFIO_SET_IOMMU, VFIO_TYPE1_IOMMU));
    fd = check(ioctl(group, VFIO_GROUP_GET_DEVICE_FD, address));
    close(group);
}

/* PJRT's table is five words and then functions, each of which takes a struct
 * that starts with its own size. */
static void start_libtpu(const char *path) {
    enum { ERROR_MESSAGE = 6, PLUGIN_INITIALIZE = 8 };
    typedef uintptr_t (*Function)(uintptr_t *);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) fail(dlerror(), 500);
    Function *api = ((Function *(*)(void))dlsym(library, "GetPjrtApi"))();
    uintptr_t error = api[PLUGIN_INITIALIZE]((uintptr_t[]){16, 0});
    if (!error) return;
    uintptr_t message[] = {40, 0, error, 0, 0};
    api[ERROR_MESSAGE](message);
    fail((const char *)message[3], message[4]);
}

static void *act(void *unused) {
    while ((step = *steps++)) {
        pthread_t thread;
        if (is("write")) fd = check(open(*steps++, O_RDWR));
        else if (is("read")) fd = check(open(*steps++, O_RDONLY));
        else if (is("path")) fd = check(open(*steps++, O_PATH));
        else if (is("close")) check(close(fd));
        else if (is("map")) check((long)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0));
        else if (is("map-private")) check((long)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0));
        else if (is("posix-lock")) lock(F_SETLK);
        else if (is("ofd-lock")) lock(F_OFD_SETLK);
        else if (is("flock")) check(flock(fd, LOCK_EX | LOCK_NB));
        else if (is("name")) check(prctl(PR_SET_NAME, *steps++));
        else if (is("user")) check(setuid(atoi(*steps++)));
        else if (is("session")) check(setsid());
        else if (is("own-table")) check(unshare(CLONE_FILES));
        else if (is("pid-namespace")) check(unshare(CLONE_NEWPID));
        else if (is("vfio-device")) open_vfio_device(*steps++);
        else if (is("libtpu")) start_libtpu(*steps++);
        /* In these four, a child or a new thread takes the remaining steps. */
        else if (is("fork")) { if (check(fork())) goto wait; }
        else if (is("orphan")) { if (check(fork())) _exit(0); }
        else if (is("thread") || is("thread-alone")) {
            int alone = is("thread-alone");
            pthread_create(&thread, NULL, act, NULL);
            if (alone) syscall(SYS_exit, 0);
            goto wait;
        } else fail("no such step", 20);
    }
    /* In a PID namespace of its own, getpid would give another number. */
    char pid[16] = "";
    check(readlink("/proc/self", pid, sizeof pid - 1));
    dprintf(STDOUT_FILENO, "%s\n", pid);
wait:
    while (read(STDIN_FILENO, &unused, 1) > 0) {}
    _exit(0);
}

int main(int count, char **arguments) {
    steps = arguments + (count > 0);
    act(NULL);
}
