//! Dumps a GPU machine's driver files and attributes, as a model for the tests' fake trees.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::driver::Driver;
use super::runner::Probe;

pub const FILES: Probe = Probe {
    name: "machine",
    cases: &[
        ("proc", |_| {
            for path in ["/proc/sys/kernel/osrelease", "/proc/devices", "/proc/driver/nvidia"] {
                print_tree(path.as_ref());
            }
            print_tree("/sys/module/nvidia/initstate".as_ref());
            Ok(())
        }),
        ("nodes", |_| {
            let is_nvidia = |path: &PathBuf| path.to_string_lossy().starts_with("/dev/nvidia");
            entries("/dev".as_ref()).into_iter().filter(is_nvidia).for_each(|it| print_nodes(&it));
            Ok(())
        }),
        ("pci", pci),
    ],
};

pub const ATTRIBUTES: Probe = Probe { name: "device", cases: &[("attributes", attributes)] };

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn print_tree(path: &Path) {
    if path.is_dir() {
        return entries(path).iter().for_each(|entry| print_tree(entry));
    }
    match fs::read(path) {
        Ok(bytes) => println!("{} = {:?}", path.display(), String::from_utf8_lossy(&bytes)),
        Err(why) => println!("{} = {why}", path.display()),
    }
}

fn print_nodes(path: &Path) {
    match fs::symlink_metadata(path) {
        Ok(folder) if folder.is_dir() => entries(path).iter().for_each(|entry| print_nodes(entry)),
        Ok(node) => {
            let (major, minor) = (libc::major(node.rdev()), libc::minor(node.rdev()));
            let (mode, user, group) = (node.mode(), node.uid(), node.gid());
            println!("{} = {major}:{minor}, mode {mode:o}, owner {user}:{group}", path.display());
        }
        Err(why) => println!("{} = {why}", path.display()),
    }
}

fn pci(_: &Driver) -> Result<()> {
    for function in entries("/sys/bus/pci/devices".as_ref()) {
        if fs::read_to_string(function.join("vendor")).is_ok_and(|id| id.trim() == "0x10de") {
            for name in ["device", "class", "numa_node"] {
                print_tree(&function.join(name));
            }
            println!("{}/driver = {:?}", function.display(), function.join("driver").read_link());
        }
    }
    Ok(())
}

fn attributes(driver: &Driver) -> Result<()> {
    call!(driver, cuInit(0))?;
    println!("library = {:?}", driver.cuda.path().and_then(|path| path.canonicalize().ok()));
    println!("cuDriverGetVersion = {}", get!(driver, cuDriverGetVersion())?);
    println!("cuDeviceTotalMem = {}", get!(driver, cuDeviceTotalMem_v2(0))?);
    // The bound is above the highest attribute of any driver so far.
    for attribute in 1..256 {
        if let Ok(value) = get!(driver, cuDeviceGetAttribute(attribute, 0)) {
            println!("{attribute} = {value}");
        }
    }
    Ok(())
}
