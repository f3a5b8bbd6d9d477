//! Turns bindgen's declarations into methods of [`Library`] that resolve on first use.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::sync::OnceLock;

use super::types::*;
use super::{CallError, Library};

macro_rules! driver_functions {
    ($(pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> CUresult;)*) => {
        /// A slot for each function: unset before its first use, then `None` if it is missing.
        #[derive(Default)]
        pub(super) struct Functions {
            $($name: OnceLock<Option<unsafe extern "C" fn($($type),*) -> CUresult>>,)*
        }

        impl Library {
            /// The symbol of every function that has a method here.
            pub const SYMBOLS: &[&str] = &[$(stringify!($name)),*];

            $(
                #[doc = concat!("Calls the driver's `", stringify!($name), "`.")]
                ///
                /// # Safety
                ///
                /// The arguments and the thread's current context must be as NVIDIA's driver API
                /// reference requires for this function.
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<(), CallError> {
                    const NAME: &str = stringify!($name);
                    // SAFETY: the slot's type is the signature of the symbol with this name.
                    let slot = self.functions.$name.get_or_init(|| unsafe { self.resolve(NAME) });
                    let call = slot.ok_or(CallError::Missing { function: NAME })?;
                    // SAFETY: the library stays loaded, and the caller vouches for the arguments.
                    match unsafe { call($($argument),*) } {
                        CUresult::CUDA_SUCCESS => Ok(()),
                        status => Err(CallError::Failed { function: NAME, status }),
                    }
                }
            )*
        }
    };
}

include!("../generated/cuda_functions.rs");
