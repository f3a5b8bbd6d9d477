//! Compares the types in two versions of an API, which cargo-semver-checks does not.
//!
//! Each public item becomes a line of text, and each released line must still be there.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::rustdoc::{Crate, is_public, text, variant};
use super::syntax::{Names, Syntax, UNNAMEABLE, around};

/// An item's public path, and its kind and types.
type Line = (String, String);

/// Chooses one public path for each item of `crates`. The one that `released` chose comes first,
/// so that a new re-export renames nothing.
pub fn names<'a>(crates: impl IntoIterator<Item = &'a Crate>, released: &Names) -> Names {
    let released: BTreeSet<_> = released.values().collect();
    let mut names = Names::new();
    for krate in crates {
        for (path, ids) in krate.exports() {
            for definition in ids.into_iter().filter_map(|id| krate.definition(id)) {
                if released.contains(&path) || !names.contains_key(&definition) {
                    names.insert(definition, path.clone());
                }
            }
        }
    }
    names
}

#[derive(Default)]
pub struct Signatures(BTreeSet<Line>);

impl Signatures {
    pub fn of(krate: &Crate, names: &Names) -> Self {
        let mut signatures = Self::default();
        let syntax = Syntax { krate, names, self_type: "Self" };
        for (path, ids) in krate.exports() {
            for id in ids {
                signatures.add(syntax, &path, krate.item(id));
            }
        }
        signatures
    }

    /// Fails with a list of the released lines that `current` lacks.
    pub fn are_kept_by(&self, current: &Self) -> Result<String> {
        ensure!(!self.0.is_empty(), "no public item was found: has rustdoc's format changed?");
        let mut breaks = String::new();
        for (path, was) in self.0.difference(&current.0) {
            let now = current.0.difference(&self.0).find(|(other, _)| other == path);
            let now = now.map_or("gone", |(_, now)| now);
            breaks += &format!("\n  {path}\n    was  {was}\n    now  {now}");
        }
        ensure!(breaks.is_empty(), "the released API has changed:{breaks}");
        Ok(format!("{} signatures kept", self.0.len()))
    }

    fn add(&mut self, syntax: Syntax, path: &str, item: &Value) {
        let (kind, it) = variant(&item["inner"]);
        let generics = syntax.generics(&it["generics"]);
        let types = match kind {
            "function" => syntax.signature(&it["sig"]),
            "struct_field" => syntax.optional(": ", it),
            _ => {
                around(": ", &syntax.bounds(&it["bounds"]), "")
                    + &syntax.optional(": ", &it["type"])
            }
        };
        self.0.insert((path.to_owned(), format!("{kind}{generics}{types}")));

        // A tuple's fields are a list, and named ones are a list in an object.
        let (_, shape) = variant(&it["kind"]);
        let fields = shape.get("fields").unwrap_or(shape);
        for members in [fields, &it["fields"], &it["variants"], &it["items"]] {
            for member in syntax.krate.items(members) {
                // The members of a variant or a trait inherit its visibility. `exports` visits
                // modules.
                if kind != "module" && (is_public(member) || member["visibility"] == "default") {
                    self.add(syntax, &format!("{path}::{}", text(&member["name"])), member);
                }
            }
        }
        for block in
            syntax.krate.items(&it["impls"]).chain(syntax.krate.items(&it["implementations"]))
        {
            self.add_impl(syntax, &block["inner"]["impl"]);
        }
    }

    fn add_impl(&mut self, syntax: Syntax, block: &Value) {
        // Auto traits are left to cargo-semver-checks, and a blanket impl follows from the others.
        if block["is_synthetic"] == true || !block["blanket_impl"].is_null() {
            return;
        }
        let (self_type, generics) = (syntax.ty(&block["for"]), syntax.generics(&block["generics"]));
        let syntax = Syntax { self_type: &self_type, ..syntax };
        let is_inherent = block["trait"].is_null();
        let path = if is_inherent {
            format!("impl{generics} {self_type}")
        } else {
            format!("impl{generics} {} for {self_type}", syntax.path(&block["trait"]))
        };
        if !is_inherent {
            if path.contains(UNNAMEABLE) {
                return;
            }
            self.0.insert((path.clone(), "impl".to_owned()));
        }
        for member in syntax.krate.items(&block["items"]) {
            // A trait fixes the types of its methods, but not its associated types.
            if is_public(member) || member["inner"].get("assoc_type").is_some() {
                self.add(syntax, &format!("{path}, {}", text(&member["name"])), member);
            }
        }
    }
}

#[cfg(test)]
mod tests;
