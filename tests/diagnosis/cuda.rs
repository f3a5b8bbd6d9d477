//! General rules of CUDA's findings. `cuda_reports.rs` has the cases from bug reports.

use std::time::Duration;

use accel_device::sim::Sim;
use accel_device::{ComputeMode, DriverFault, Severity};
use fixtures::child;
use fixtures::machine::{Machine, NVIDIA};

use crate::expect::{only, problems, says};
use crate::gpu_host::GpuHost;
use crate::restrict::{alone, unprivileged};

#[test]
fn a_healthy_host_has_no_problem_even_while_a_job_runs() {
    let host = GpuHost::failing(0);
    host.nvml.report("used 1073741824\ncompute 5000000 1073741824");
    host.machine.pci("0000:30:00.0", NVIDIA, 0x2330).set("class", "0x030200").vfio(7);
    for findings in [host.system(&[]).diagnose_host(), host.system(&[]).diagnose()] {
        problems(&findings, &[]);
        says(&findings, "cuda.wrong-kernel-driver", &["vfio-pci"]);
    }
}

#[test]
fn nodes_that_are_made_on_demand_are_missed_only_after_cuinit() {
    let host = GpuHost::failing(100);
    host.remove(&["/dev"]);
    host.machine.write("/usr/bin/nvidia-modprobe", "");
    problems(&host.system(&[]).diagnose_host(), &[]);
    only(&host.system(&[]).diagnose(), "cuda.node-missing", &["/dev/nvidia0 does not exist"]);
}

#[test]
fn the_driver_has_the_last_word() {
    let host = GpuHost::failing(0);
    host.unload_module();
    problems(&host.system(&[]).diagnose(), &[]);
}

#[test]
fn a_job_needs_only_one_gpus_node() {
    let host = GpuHost::failing(0);
    host.machine.write("/dev/nvidia1", "");
    host.machine.forbid("/dev/nvidia0");
    problems(&unprivileged(|| host.system(&[]).diagnose_host()), &[]);
}

#[test]
fn causes_that_coexist_are_all_reported_in_order() {
    let host = GpuHost::failing(100);
    host.install("/usr/lib64/libcuda.so.595.45.04");
    host.machine.forbid("/dev/nvidia0");
    host.remove(&["/dev/nvidia-uvm"]);
    problems(
        &unprivileged(|| host.explain(&[("CUDA_VISIBLE_DEVICES", "")])),
        &[
            "cuda.version-mismatch",
            "cuda.node-permission",
            "cuda.uvm-missing",
            "cuda.hidden-by-env",
        ],
    );
}

#[test]
fn the_variable_does_not_take_the_blame_for_another_failure() {
    let findings = GpuHost::failing(999).system(&[("CUDA_VISIBLE_DEVICES", "")]).diagnose();
    problems(&findings, &["cuda.init-failed", "cuda.hidden-by-env"]);
}

#[test]
fn an_index_counts_only_the_gpus_that_a_job_was_given() {
    let second = [("CUDA_VISIBLE_DEVICES", "1")];
    let [container, job] = [(); 2].map(|()| GpuHost::failing(100));
    container.machine.gpu("0000:20:00.0");
    problems(&container.system(&second).diagnose_host(), &[]);
    container.machine.write("/.dockerenv", "");
    only(&container.explain(&second), "cuda.hidden-by-env", &["past the last GPU"]);

    job.machine.gpu("0000:20:00.0");
    job.machine.write("/dev/nvidia1", "");
    job.machine.forbid("/dev/nvidia0");
    only(&unprivileged(|| job.explain(&second)), "cuda.hidden-by-env", &["past the last GPU"]);
}

#[test]
fn a_prohibited_gpu_is_an_error_and_a_free_exclusive_one_is_not() {
    let diagnose = |mode| GpuHost::new(Sim::builder().compute_mode(mode)).system(&[]).diagnose();
    problems(&diagnose(ComputeMode::ExclusiveProcess), &[]);
    let findings = diagnose(ComputeMode::Prohibited);
    only(&findings, "cuda.exclusive-busy", &["prohibited"]);
    assert_eq!(findings[0].severity(), Severity::Error);
}

#[test]
fn host_evidence_leaves_the_process_free_to_fork() {
    alone(|| {
        let (host, sim) = (GpuHost::failing(0), Sim::new());
        let system = host.machine.builder(&[]).cuda_library(sim.library_path()).build();
        problems(&system.diagnose_host(), &[]);
        assert_eq!((sim.calls(), sim.calls_to("cuDriverGetVersion")), (1, 1));
        assert_eq!(child::run(|| assert!(system.device("cuda:0").is_ok())), 0);

        problems(&system.diagnose(), &[]);
        assert_eq!(sim.calls_to("cuDevicePrimaryCtxRetain"), 0);
    });
}

#[test]
fn a_driver_that_failed_another_process_is_left_alone() {
    let (sim, hung) = (Sim::new(), DriverFault::TimedOut(Duration::from_secs(30)));
    let bare = Machine::new();
    let system =
        bare.builder(&[]).cuda_library(sim.library_path()).cuda_fault(hung.clone()).build();
    only(&system.diagnose(), "cuda.init-timeout", &["within 30s"]);
    assert_eq!(sim.calls(), 0);
    problems(&bare.builder(&[]).cuda_fault(hung).build().diagnose(), &[]);
}
