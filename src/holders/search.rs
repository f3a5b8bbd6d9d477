//! What a platform adds to the scan of `/proc`: the files to look for, and the verdict.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::slice;

use super::{File, Holder, Holders, Occupancy, Scan};
use crate::os::machine::Machine;

/// The search for the holders of one device, file or lock.
pub(crate) trait Search {
    /// The files through which a process can hold it.
    fn files(&self) -> &[File];

    /// Whether the scan must also record VFIO device descriptors, which have no path.
    fn needs_vfio_devices(&self) -> bool;

    /// Decides who holds it, from what the scan saw and what its driver reports.
    fn judge(&self, scan: &Scan<'_>, sessions: &mut Sessions) -> Holders;
}

/// Vendor libraries, such as NVML, that the searches of one scan share. They close with the scan.
#[derive(Default)]
pub(crate) struct Sessions(HashMap<TypeId, Box<dyn Any>>);

impl Sessions {
    /// The one session of type `T`, made on first use.
    pub(crate) fn get<T: Any + Default>(&mut self) -> &T {
        let session = self.0.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        session.downcast_ref().expect("a session is stored under its own type")
    }
}

pub(crate) fn find(machine: &Machine, search: &dyn Search) -> Holders {
    judge_all(machine, &[search]).remove(0)
}

/// The holders that each search finds, in order, from one pass over the processes.
pub(crate) fn find_all(machine: &Machine, searches: &[Box<dyn Search>]) -> Vec<Holders> {
    judge_all(machine, &searches.iter().map(Box::as_ref).collect::<Vec<_>>())
}

fn judge_all(machine: &Machine, searches: &[&dyn Search]) -> Vec<Holders> {
    let files = searches.iter().flat_map(|search| search.files()).collect();
    let scan = Scan::run(machine, files, searches.iter().any(|search| search.needs_vfio_devices()));
    let mut sessions = Sessions::default();
    searches.iter().map(|search| search.judge(&scan, &mut sessions)).collect()
}

/// The search for whoever has a file open, mapped or locked.
pub(crate) struct FileSearch {
    pub(crate) file: File,
    /// Whether a holder makes the file busy.
    pub(crate) counts: fn(&Holder) -> bool,
}

impl Search for FileSearch {
    fn files(&self) -> &[File] {
        slice::from_ref(&self.file)
    }

    fn needs_vfio_devices(&self) -> bool {
        false
    }

    fn judge(&self, scan: &Scan<'_>, _: &mut Sessions) -> Holders {
        Holders::of_file(scan, &self.file, self.counts)
    }
}

/// The search for a device that no process can keep from others.
pub(crate) struct AlwaysFree;

impl Search for AlwaysFree {
    fn files(&self) -> &[File] {
        &[]
    }

    fn needs_vfio_devices(&self) -> bool {
        false
    }

    fn judge(&self, _: &Scan<'_>, _: &mut Sessions) -> Holders {
        Holders { state: Occupancy::Free, ..Holders::default() }
    }
}
