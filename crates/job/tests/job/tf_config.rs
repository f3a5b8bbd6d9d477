//! The shapes of `TF_CONFIG`.

use accel_device_job::{Job, Result};

use crate::place;

const CLUSTER: &str =
    r#""cluster": {"chief": ["h:1"], "worker": ["a:1", "[::1]:1"], "ps": ["p:1"]}"#;

fn config(text: &str) -> Result<Job> {
    Job::from_environment([("TF_CONFIG", text)])
}

fn task(cluster: &str, kind: &str, index: &str) -> Result<Job> {
    config(&format!(r#"{{{cluster}, "task": {{"type": "{kind}", "index": {index}}}}}"#))
}

#[test]
fn the_chief_and_the_workers_are_the_ranks() {
    for (cluster, kind, index, expected) in [
        (CLUSTER, "chief", "0", "0/3"),
        (CLUSTER, "worker", "1", "2/3"),
        (CLUSTER, "worker", r#""0""#, "1/3"),
        (CLUSTER, "ps", "0", "?/3"),
        (CLUSTER, "evaluator", "0", "0/1"),
        (r#""cluster": {"worker": ["a:1"], "evaluator": ["e:1"]}"#, "worker", "0", "0/1"),
        (r#""cluster": {"master": ["m:1"], "worker": ["a:1"]}"#, "worker", "0", "1/2"),
        (r#""cluster": {"worker": {"1": "b:1", "0": "a:1"}}"#, "worker", "1", "1/2"),
        (r#""sparseCluster": {"worker": {"5": "f:1"}, "ps": ["p:1"]}"#, "worker", "5", "5/?"),
        (r#""sparseCluster": {"worker": {}, "ps": ["p:1"]}"#, "ps", "1", "?/?"),
        (r#""sparseCluster": {"worker": {}, "ps": ["p:1"]}"#, "chief", "0", "0/?"),
        (r#""environment": "cloud""#, "worker", "0", "0/1"),
    ] {
        assert_eq!(place(task(cluster, kind, index)), format!("tf-config {expected} ?/?"));
    }
    assert_eq!(place(config("{}")), "none 0/1 0/1");
    assert_eq!(place(config(&format!("\u{feff}{{\r\n{CLUSTER}}}\r\n"))), "tf-config ?/? ?/?");
}

#[test]
fn a_devices_name_has_the_tasks_index_and_not_its_rank() {
    let job = task(CLUSTER, "worker", "1").unwrap();
    let name = job.tf_name("host".parse().unwrap());
    assert_eq!(name.as_deref(), Some("/job:worker/replica:0/task:1/device:CPU:0"));
    assert_eq!(job.hosts(), ["h", "a", "::1"]);
}

#[test]
fn a_fault_is_named() {
    for (job, words) in [
        (config("{'cluster': {}}"), "not JSON: key must be a string at line 1 column 2"),
        (config("[]"), "not a JSON object"),
        (task(CLUSTER, "worker", "2"), "worker 2, which the cluster does not list"),
        (task(CLUSTER, "Worker", "0"), "Worker 0, which the cluster does not list"),
        (task(CLUSTER, "worker", "-1"), "`task.index`"),
        (task(r#""cluster": {"worker": "a:1"}"#, "worker", "0"), "not a list of addresses"),
        (task(r#""cluster": {"chief": ["a:1", "b:1"]}"#, "chief", "0"), "more than one chief"),
    ] {
        let error = job.unwrap_err().to_string();
        assert!(error.starts_with("TF_CONFIG=") && error.contains(words), "{error}");
    }
}
