//! Whether `CUDA_VISIBLE_DEVICES` explains an empty list. The driver alone applies it.

use super::nodes;
use crate::Finding;
use crate::finding::Code;
use crate::os::machine::Machine;

pub(super) const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

pub(super) fn hidden(machine: &Machine) -> Option<Finding> {
    let value = machine.environment.get_raw(VARIABLE)?;
    let reason = why_empty(&value, nodes::accessible_gpus(machine))?;
    let finding =
        Finding::warning(Code::CudaHiddenByEnv, format!("{VARIABLE}={value:?} hides every GPU"))
            .with_evidence([reason.to_owned()])
            .with_remedy(format!("unset {VARIABLE}, or list GPUs in it, as in 0,1"));
    Some(finding)
}

/// Why `value` surely hides every GPU, on a machine with `gpus` of them if that is known.
///
/// The list ends at its first invalid entry, and a repeated entry voids all of it.
fn why_empty(value: &str, gpus: Option<usize>) -> Option<&'static str> {
    let entries = || value.split(',').map(str::trim);
    let first = entries().next().unwrap_or_default();
    if value.trim().is_empty() {
        Some("it is set but empty")
    } else if is_uuid(first) {
        has_repeat(entries().take_while(|entry| is_uuid(entry))).then_some("it names a GPU twice")
    } else if let Some(first) = index(first) {
        if gpus.is_some_and(|gpus| first >= gpus) {
            return Some("its first index is past the last GPU; those within reach count from 0");
        }
        has_repeat(entries().map_while(index)).then_some("it names a GPU twice")
    } else {
        Some("its first entry is neither a GPU's index nor its UUID")
    }
}

fn is_uuid(entry: &str) -> bool {
    entry.starts_with("GPU-") || entry.starts_with("MIG-")
}

/// Leading digits count and the rest is ignored, so `0-3` means `0`.
fn index(entry: &str) -> Option<usize> {
    entry.trim_start_matches('+').split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn has_repeat<T: Ord>(entries: impl Iterator<Item = T>) -> bool {
    let mut seen = std::collections::BTreeSet::new();
    entries.into_iter().any(|entry| !seen.insert(entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blames_only_values_that_leave_no_gpu() {
        for value in ["", " ", "-1", "all", "\"0\"", "-bash", "2", "2,0", "0,0", "GPU-a,GPU-a"] {
            assert!(why_empty(value, Some(2)).is_some(), "{value:?}");
        }
        for value in ["0", "1,0", " +1", "0-3", "0,7", "0,-1,0", "GPU-8932f937", "MIG-1,0"] {
            assert_eq!(why_empty(value, Some(2)), None, "{value:?}");
        }
        assert_eq!(why_empty("7", None), None);
    }
}
