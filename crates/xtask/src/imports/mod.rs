//! Checks that the safe crate's top-level modules import each other in no cycle.

mod references;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use references::SourceFile;
use xshell::Shell;

/// Every module returns `Error`, and its variants hold types from most of them.
const EXEMPT: &str = "error";

/// For each module, the modules that it uses, each with one such use as evidence.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

pub fn check(sh: &Shell) -> Result<()> {
    println!("Each module imports only from the lines above it, and from `{EXEMPT}`:");
    for layer in layers(&sh.current_dir().join("src"))? {
        println!("  {}", layer.join(", "));
    }
    Ok(())
}

/// The modules under `src`, in groups that use only earlier groups. A cycle is an error.
fn layers(src: &Path) -> Result<Vec<Vec<String>>> {
    let (mut graph, mut layers) = (graph(src)?, Vec::new());
    while !graph.is_empty() {
        let is_leaf = |module: &&String| graph[*module].keys().all(|to| !graph.contains_key(to));
        let leaves: Vec<_> = graph.keys().filter(is_leaf).cloned().collect();
        if leaves.is_empty() {
            bail!("these modules import each other in a cycle:\n{}", describe_cycle(&graph));
        }
        graph.retain(|module, _| !leaves.contains(module));
        layers.push(leaves);
    }
    Ok(layers)
}

/// Every module of `graph` uses another of them, so any walk comes back to one that it has passed.
fn describe_cycle(graph: &Graph) -> String {
    let mut from = graph.keys().next().expect("the graph is not empty");
    let mut walk: Vec<(&String, String)> = Vec::new();
    while walk.iter().all(|(passed, _)| *passed != from) {
        let mut uses = graph[from].iter().filter(|(to, _)| graph.contains_key(*to));
        let (to, evidence) = uses.next().expect("no module is a leaf");
        walk.push((from, format!("  {from} -> {to}: {evidence}")));
        from = to;
    }
    let cycle = walk.into_iter().skip_while(|(passed, _)| *passed != from);
    cycle.map(|(_, line)| line).collect::<Vec<_>>().join("\n")
}

fn graph(src: &Path) -> Result<Graph> {
    let exports = references::reexports(&fs::read_to_string(src.join("lib.rs"))?)?;
    let mut files = Vec::new();
    for path in rust_files(src)? {
        let name = path.strip_prefix(src)?;
        if name != Path::new("lib.rs") {
            files.push(SourceFile::parse(name, &fs::read_to_string(&path)?)?);
        }
    }
    files.retain(|file| file.module != EXEMPT);

    let methods = added_methods(&files);
    let mut graph = Graph::new();
    for file in &files {
        let named = file.root_names.iter().map(|name| (exports.get(name).unwrap_or(name), name));
        let called = file.calls.iter().filter_map(|name| Some((*methods.get(name)?, name)));
        let uses = graph.entry(file.module.clone()).or_default();
        for (module, name) in named.chain(called).filter(|(module, _)| **module != file.module) {
            let evidence = format!("{} uses `{name}`", file.path.display());
            uses.entry(module.clone()).or_insert(evidence);
        }
    }
    Ok(graph)
}

/// The methods that a module adds to another module's type, each with the module that adds it.
///
/// A call of one needs no `use`. The check knows no types, so it goes by the name, and leaves out
/// a name that several modules give to functions.
fn added_methods(files: &[SourceFile]) -> BTreeMap<&String, &String> {
    let mut methods = BTreeMap::new();
    for file in files {
        let (own, others): (Vec<_>, Vec<_>) = files.iter().partition(|it| it.module == file.module);
        let own_types: BTreeSet<_> = own.iter().flat_map(|it| &it.types).collect();
        for (self_type, method) in &file.methods {
            let is_ambiguous = others.iter().any(|other| other.functions.contains(method));
            if !own_types.contains(self_type) && !is_ambiguous {
                methods.insert(method, &file.module);
            }
        }
    }
    methods
}

fn rust_files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(rust_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.insert(path);
        }
    }
    Ok(files)
}
