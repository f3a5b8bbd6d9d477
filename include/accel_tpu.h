/* Payloads of the ioctls that Cloud TPU nodes accept.
 *
 * /dev/accelN (TPU v2 to v4) belongs to the Cloud TPU driver. The driver of
 * Coral's Edge TPU uses the same type byte for a different ABI, which this
 * header does not describe. Later generations are VFIO groups.
 *
 * After an edit, run `cargo xtask bindings`. */

#ifndef ACCEL_TPU_H
#define ACCEL_TPU_H

#include <stdint.h>

struct accel_tpu_eventfd {
    uint64_t interrupt;
    uint64_t event_fd;
};

struct accel_tpu_page_table {
    uint64_t page_table_index;
    uint64_t size;
    uint64_t host_address;
    uint64_t device_address;
};

struct accel_tpu_interrupt {
    uint64_t interrupt;
    uint64_t event_fd;
    uint64_t bar_index;
    uint64_t register_offset;
};

struct accel_tpu_dma_buf {
    uint64_t page_table_index;
    uint64_t device_address;
    int32_t dma_buf_fd;
    uint32_t padding;
};

struct accel_tpu_debug_access {
    int32_t tensor_node;
    int32_t enable;
};

struct accel_vfio_group_status {
    uint32_t argsz;
    uint32_t flags;
};

#endif
