//! The container, pod or job that a cgroup's path names.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Workload {
    pub(super) container: Option<String>,
    pub(super) pod: Option<String>,
    pub(super) slurm_job: Option<String>,
}

impl Workload {
    /// Reads `/proc/PID/cgroup`, of either version, under the systemd or the plain layout.
    pub(super) fn parse(text: &str) -> Self {
        let paths = || text.lines().filter_map(|line| line.splitn(3, ':').nth(2));
        // Containers nest, and the innermost is the one that runs the process.
        let find = |hint: &str, pick: fn(&str) -> Option<String>| {
            let mut paths = paths().filter(|path| path.contains(hint));
            paths.find_map(|path| path.rsplit(['/', ':']).find_map(pick))
        };
        Self {
            container: find("", container),
            pod: find("pod", pod),
            slurm_job: find("slurm", slurm_job),
        }
    }
}

fn container(part: &str) -> Option<String> {
    let id = part.trim_end_matches(".scope").rsplit('-').next()?;
    (id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.to_owned())
}

fn pod(part: &str) -> Option<String> {
    let uid = part.trim_end_matches(".slice").rsplit_once("pod")?.1.replace('_', "-");
    // A static pod's UID is a hash, with no dashes.
    let digits = uid.bytes().filter(u8::is_ascii_hexdigit).count();
    (digits == 32 && matches!(uid.len(), 32 | 36)).then_some(uid)
}

fn slurm_job(part: &str) -> Option<String> {
    part.strip_prefix("job_").filter(|id| id.parse::<u64>().is_ok()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_and_scheduler_is_recognised() {
        const POD: &str = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
        let (id, slice) = (&*"0123456789abcdef".repeat(4), POD.replace('-', "_"));
        let systemd = format!("kubepods.slice/kubepods-burstable-pod{slice}.slice");
        for (text, container, pod, job) in [
            (format!("0::/system.slice/docker-{id}.scope"), Some(id), None, None),
            (format!("5:cpu:/\n4:memory:/docker/{id}"), Some(id), None, None),
            (format!("0::/machine.slice/libpod-{id}.scope/container"), Some(id), None, None),
            (format!("0::/{systemd}/cri-containerd-{id}.scope"), Some(id), Some(POD), None),
            (format!("0::/{systemd}:cri-containerd:{id}"), Some(id), Some(POD), None),
            (format!("3:cpu,cpuacct:/kubepods/pod{POD}/{id}"), Some(id), Some(POD), None),
            ("2:freezer:/slurm/uid_1000/job_77/step_0".into(), None, None, Some("77")),
            ("0::/system.slice/slurmstepd.scope/job_8/step_batch".into(), None, None, Some("8")),
            ("0::/user.slice/podcast.slice/job_1/session-3.scope".into(), None, None, None),
        ] {
            let found = Workload::parse(&text);
            let found =
                (found.container.as_deref(), found.pod.as_deref(), found.slurm_job.as_deref());
            assert_eq!(found, (container, pod, job), "{text}");
        }
    }
}
