//! How much memory this process's cgroups allow, as Docker, Kubernetes, Slurm and systemd set it.

use std::path::Path;

use crate::os::machine::Machine;

/// The lowest limit on the way from this process's cgroup to the root, of either version.
pub(super) fn memory_limit(machine: &Machine) -> Option<u64> {
    let cgroups = machine.read("/proc/self/cgroup")?;
    let limits = cgroups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = if controllers.is_empty() {
            ("/sys/fs/cgroup", "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
        } else {
            return None;
        };
        // A container may know its full path, and yet have its own cgroup mounted as the root.
        let limit = |path: &Path| machine.read(format!("{mount}{}/{file}", path.display()));
        Path::new(path).ancestors().filter_map(|path| limit(path)?.parse::<u64>().ok()).min()
    });
    limits.min()
}
