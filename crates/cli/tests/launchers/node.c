/* Wraps the simulated driver so that each node has its own GPUs, as on a cluster.
 * CUDA_VISIBLE_DEVICES picks among them. */
#include <stdlib.h>
#include <string.h>

static const char *visible(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    return list ? list : "0,1,2,3";
}

int cuDeviceGetCount(int *count) {
    *count = (strlen(visible()) + 1) / 2;
    return 0;
}

/* GPU 3 of node02 is GPU-02030000-... */
int cuDeviceGetUuid_v2(char *uuid, int device) {
    const char *node = getenv("SLURMD_NODENAME");
    memset(uuid, 0, 16);
    uuid[0] = node ? atoi(node + strlen("node")) : 1;
    uuid[1] = visible()[2 * device] - '0';
    return 0;
}
