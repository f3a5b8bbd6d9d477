//! Prints rustdoc's types in Rust-like syntax, so that equal types of two versions give equal text.

use std::collections::HashMap;

use serde_json::Value;

use super::rustdoc::{Crate, list, text, variant};

/// The prefix of a type or trait of ours that has no public path.
pub const UNNAMEABLE: &str = "_::";

/// The public path of each of our items, by the path of its definition.
pub type Names = HashMap<String, String>;

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub krate: &'a Crate,
    pub names: &'a Names,
    /// What `Self` stands for.
    pub self_type: &'a str,
}

impl Syntax<'_> {
    pub fn ty(self, ty: &Value) -> String {
        let (kind, it) = variant(ty);
        match kind {
            "resolved_path" => self.path(it),
            "generic" if it == "Self" => self.self_type.to_owned(),
            "generic" | "primitive" => text(it).to_owned(),
            "tuple" => format!("({})", join(it, ", ", |ty| self.ty(ty))),
            "slice" => format!("[{}]", self.ty(it)),
            "array" => format!("[{}; {}]", self.ty(&it["type"]), text(&it["len"])),
            "borrowed_ref" | "raw_pointer" => {
                let sigil = if kind == "raw_pointer" { "*" } else { "&" };
                let lifetime = around("", text(&it["lifetime"]), " ");
                let mutable = if it["is_mutable"] == true { "mut " } else { "" };
                format!("{sigil}{lifetime}{mutable}{}", self.ty(&it["type"]))
            }
            "impl_trait" => format!("impl {}", self.bounds(it)),
            "dyn_trait" => {
                let traits = join(&it["traits"], " + ", |it| self.path(&it["trait"]));
                format!("dyn {traits}{}", around(" + ", text(&it["lifetime"]), ""))
            }
            "function_pointer" => {
                let safety = if it["header"]["is_unsafe"] == true { "unsafe " } else { "" };
                let (abi, _) = variant(&it["header"]["abi"]);
                format!("{safety}extern {abi:?} fn{}", self.signature(&it["sig"]))
            }
            "qualified_path" => format!("<{}>::{}", self.ty(&it["self_type"]), text(&it["name"])),
            _ => ty.to_string(),
        }
    }

    /// Leaves out the names of the parameters, which are no part of the API.
    pub fn signature(self, signature: &Value) -> String {
        let inputs = join(&signature["inputs"], ", ", |input| match text(&input[0]) {
            "self" => format!("self: {}", self.ty(&input[1])),
            _ => self.ty(&input[1]),
        });
        format!("({inputs}){}", self.optional(" -> ", &signature["output"]))
    }

    /// The parameters and all their bounds, wherever in the source those are written.
    pub fn generics(self, generics: &Value) -> String {
        let (mut parameters, mut bounds) = (Vec::new(), Vec::new());
        let mut bound = |subject: &str, all: &Value| {
            bounds.extend(list(all).iter().map(|it| format!("{subject}: {}", self.bound(it))));
        };
        for parameter in list(&generics["params"]) {
            let (name, (kind, it)) = (text(&parameter["name"]), variant(&parameter["kind"]));
            // An `impl Trait` argument has its bounds in the signature.
            if it["is_synthetic"] != true {
                bound(name, &it[if kind == "lifetime" { "outlives" } else { "bounds" }]);
                parameters.push(format!("{name}{}", self.optional(": ", &it["type"])));
            }
        }
        for predicate in list(&generics["where_predicates"]) {
            match variant(predicate) {
                ("bound_predicate", it) => bound(&self.ty(&it["type"]), &it["bounds"]),
                (_, it) => bound(text(&it["lifetime"]), &it["outlives"]),
            }
        }
        bounds.sort();
        around("<", &(parameters.join(", ") + &around(" where ", &bounds.join(", "), "")), ">")
    }

    pub fn bounds(self, bounds: &Value) -> String {
        let mut bounds: Vec<_> = list(bounds).iter().map(|it| self.bound(it)).collect();
        bounds.sort();
        bounds.join(" + ")
    }

    fn bound(self, bound: &Value) -> String {
        match variant(bound) {
            ("trait_bound", it) if it["modifier"] == "maybe" => "?Sized".to_owned(),
            ("trait_bound", it) => self.path(&it["trait"]),
            ("outlives", lifetime) => text(lifetime).to_owned(),
            _ => bound.to_string(),
        }
    }

    pub fn path(self, path: &Value) -> String {
        let definition = self.krate.definition(&path["id"]);
        let definition = definition.as_deref().unwrap_or(text(&path["path"]));
        let name = match self.names.get(definition) {
            Some(public) => public.clone(),
            None if self.krate.item(&path["id"]).get("crate_id").is_some_and(|id| id == 0) => {
                format!("{UNNAMEABLE}{}", definition.rsplit("::").next().unwrap_or_default())
            }
            None => definition.to_owned(),
        };
        name + &self.arguments(&path["args"])
    }

    fn arguments(self, arguments: &Value) -> String {
        let (kind, it) = variant(arguments);
        if kind == "parenthesized" {
            let inputs = join(&it["inputs"], ", ", |ty| self.ty(ty));
            return format!("({inputs}){}", self.optional(" -> ", &it["output"]));
        }
        let positional = list(&it["args"]).iter().map(|argument| match variant(argument) {
            ("type", ty) => self.ty(ty),
            ("lifetime", lifetime) => text(lifetime).to_owned(),
            _ => argument.to_string(),
        });
        let named = list(&it["constraints"]).iter().map(|it| match variant(&it["binding"]) {
            ("equality", term) => format!("{} = {}", text(&it["name"]), self.ty(&term["type"])),
            (_, bounds) => format!("{}: {}", text(&it["name"]), self.bounds(bounds)),
        });
        around("<", &positional.chain(named).collect::<Vec<_>>().join(", "), ">")
    }

    pub fn optional(self, prefix: &str, ty: &Value) -> String {
        if ty.is_null() { String::new() } else { format!("{prefix}{}", self.ty(ty)) }
    }
}

fn join(values: &Value, separator: &str, write: impl Fn(&Value) -> String) -> String {
    list(values).iter().map(write).collect::<Vec<_>>().join(separator)
}

/// Joins the three strings, or returns an empty one if `middle` is empty.
pub fn around(before: &str, middle: &str, after: &str) -> String {
    if middle.is_empty() { String::new() } else { format!("{before}{middle}{after}") }
}
