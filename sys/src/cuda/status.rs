//! What a driver status means.

use std::fmt;

use super::types::{CUresult, STATUS_NAMES};

impl CUresult {
    /// The status's name, such as `CUDA_ERROR_NO_DEVICE`, or `None` for one that is newer than
    /// this crate.
    ///
    /// It comes from a table of our own, because `cuGetErrorName` itself fails in the toolkit's
    /// stub library.
    pub fn name(self) -> Option<&'static str> {
        STATUS_NAMES.iter().find(|(status, _)| *status == self).map(|(_, name)| *name)
    }

    /// Whether the status reports a fault that ruins the context, so that later calls fail too
    /// and the process has to restart.
    pub fn is_sticky(self) -> bool {
        matches!(
            self,
            Self::CUDA_ERROR_ECC_UNCORRECTABLE
                | Self::CUDA_ERROR_NVLINK_UNCORRECTABLE
                | Self::CUDA_ERROR_CONTAINED
                | Self::CUDA_ERROR_ILLEGAL_ADDRESS
                | Self::CUDA_ERROR_LAUNCH_TIMEOUT
                | Self::CUDA_ERROR_ASSERT
                | Self::CUDA_ERROR_HARDWARE_STACK_ERROR
                | Self::CUDA_ERROR_ILLEGAL_INSTRUCTION
                | Self::CUDA_ERROR_MISALIGNED_ADDRESS
                | Self::CUDA_ERROR_INVALID_ADDRESS_SPACE
                | Self::CUDA_ERROR_INVALID_PC
                | Self::CUDA_ERROR_LAUNCH_FAILED
                | Self::CUDA_ERROR_TENSOR_MEMORY_LEAK
                | Self::CUDA_ERROR_MPS_CLIENT_TERMINATED
                | Self::CUDA_ERROR_EXTERNAL_DEVICE
        )
    }
}

impl fmt::Display for CUresult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name().unwrap_or("an unknown CUDA status"), self.0)
    }
}

impl fmt::Debug for CUresult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "CUresult({})", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_prints_its_name_and_number() {
        assert_eq!(CUresult(100).to_string(), "CUDA_ERROR_NO_DEVICE (100)");
        assert_eq!(format!("{:?}", CUresult(0)), "CUDA_SUCCESS");
    }

    #[test]
    fn a_status_from_a_newer_driver_is_still_a_value() {
        assert_eq!(CUresult(4242).name(), None);
        assert_eq!(CUresult(4242).to_string(), "an unknown CUDA status (4242)");
        assert_eq!(format!("{:?}", CUresult(4242)), "CUresult(4242)");
    }

    #[test]
    fn only_faults_of_the_context_are_sticky() {
        let sticky: Vec<u32> = (0..2000).filter(|&code| CUresult(code).is_sticky()).collect();
        assert_eq!(
            sticky,
            [214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911]
        );
    }
}
