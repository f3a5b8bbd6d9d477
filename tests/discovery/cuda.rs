//! CUDA where no driver loads.

use accel_device::{PlatformKind::Cuda, PlatformStatus};
use fixtures::machine::{Machine, NVIDIA, codes};

#[test]
fn no_gpu_and_no_library_is_nothing_wrong() {
    let machine = Machine::new();
    // A chipset's audio function, and the node that a failed cuInit leaves behind.
    machine.pci("0000:00:05.1", NVIDIA, 0x22ba).set("class", "0x040300");
    machine.write("/dev/nvidiactl", "");
    let survey = machine.survey(Cuda, &[("ACCEL_CUDA_LIBRARY", "")]);
    assert_eq!(survey.status(), PlatformStatus::Absent);
    assert_eq!(codes(survey.findings()), ["cuda.no-gpu"]);
}

#[test]
fn a_gpu_without_a_library_is_an_error() {
    let on_the_bus = Machine::new();
    on_the_bus.gpu("0000:00:05.0");
    on_the_bus.gpu_nodes();
    let in_a_sandbox = Machine::new();
    in_a_sandbox.gpu_nodes();

    for (machine, evidence) in [(on_the_bus, "0000:00:05.0"), (in_a_sandbox, "/dev/nvidia0")] {
        let survey = machine.survey(Cuda, &[]);
        assert_eq!(survey.status(), PlatformStatus::Unusable);
        assert_eq!(codes(survey.findings()), ["cuda.library-missing"]);
        assert!(survey.findings()[0].evidence()[0].contains(evidence));
    }
}

#[test]
fn a_broken_library_matters_only_where_there_is_a_gpu() {
    let machine = Machine::new();
    machine.write("/usr/lib64/libcuda.so.1", "not a library");
    let survey = machine.survey(Cuda, &[]);
    assert_eq!(survey.status(), PlatformStatus::Absent);
    assert_eq!(codes(survey.findings()), ["cuda.no-gpu", "cuda.library-invalid"]);

    machine.gpu("0000:00:05.0");
    machine.gpu_nodes();
    let survey = machine.survey(Cuda, &[]);
    assert_eq!(survey.status(), PlatformStatus::Unusable);
    assert_eq!(codes(survey.findings()), ["cuda.library-invalid"]);
}

#[test]
fn a_named_library_is_the_only_one_tried() {
    let machine = Machine::new();
    machine.write("/usr/lib64/libcuda.so.1", "not a library");
    machine.write("/junk.so", "not a library");
    let junk = machine.path("/junk.so");
    for (library, code) in [
        ("/nonexistent/libcuda.so.1", "cuda.library-missing"),
        ("libnonexistent-driver.so", "cuda.library-missing"),
        (junk.to_str().unwrap(), "cuda.library-invalid"),
    ] {
        let survey = machine.survey(Cuda, &[("ACCEL_CUDA_LIBRARY", library)]);
        assert_eq!(survey.status(), PlatformStatus::Unusable);
        assert_eq!(codes(survey.findings()), [code]);
        assert!(survey.findings()[0].summary().contains(library));
        assert!(survey.findings()[0].remedy().unwrap().contains("ACCEL_CUDA_LIBRARY"));
    }
}
