//! The PCI bus, as sysfs shows it.

use crate::os::machine::Machine;

const DEVICES: &str = "/sys/bus/pci/devices";

#[derive(Debug)]
pub(crate) struct Bus {
    /// Each function's vendor and address, in order of address.
    functions: std::io::Result<Vec<(u32, String)>>,
}

impl Bus {
    pub(crate) fn scan(machine: &Machine) -> Self {
        let with_vendor = |address: String| {
            let vendor = Function { machine, address: &address }.number("vendor")?;
            Some((vendor, address))
        };
        let addresses = machine.list(DEVICES);
        Self { functions: addresses.map(|all| all.into_iter().filter_map(with_vendor).collect()) }
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.functions.is_ok()
    }

    /// A line of evidence: that the bus has no `what`, or that it could not be read.
    pub(crate) fn lacks(&self, what: &str) -> String {
        match &self.functions {
            Ok(functions) => format!("{DEVICES} has no {what} ({} devices)", functions.len()),
            Err(error) => format!("{DEVICES} could not be read: {error}"),
        }
    }
}

/// One function of a PCI device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Function<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) address: &'a str,
}

impl<'a> Function<'a> {
    pub(crate) fn of_vendor(machine: &'a Machine, vendor: u32) -> impl Iterator<Item = Self> {
        let functions = machine.bus().functions.iter().flatten();
        functions
            .filter(move |(id, _)| *id == vendor)
            .map(move |(_, address)| Self { machine, address })
    }

    /// The address without the function: what the functions of one chip share.
    pub(crate) fn slot(self) -> &'a str {
        self.address.rsplit_once('.').map_or(self.address, |(slot, _)| slot)
    }

    pub(crate) fn path(self, attribute: &str) -> String {
        format!("{DEVICES}/{}/{attribute}", self.address)
    }

    /// A hexadecimal attribute, such as `device` or `class`.
    pub(crate) fn number(self, attribute: &str) -> Option<u32> {
        let text = self.machine.read(self.path(attribute))?;
        u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
    }

    /// `None` also for the -1 of a machine without NUMA.
    pub(crate) fn numa_node(self) -> Option<u32> {
        self.machine.read(self.path("numa_node"))?.parse().ok()
    }

    pub(crate) fn driver(self) -> Option<String> {
        self.machine.link_name(self.path("driver"))
    }
}
