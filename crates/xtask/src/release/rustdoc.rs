//! A crate's public items, from rustdoc's JSON.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

/// The JSON output is unstable, so rustdoc also needs `RUSTC_BOOTSTRAP=1`. cargo-semver-checks
/// wants the private and hidden items.
pub const FLAGS: [&str; 5] = [
    "-Zunstable-options",
    "--output-format=json",
    "--document-private-items",
    "--document-hidden-items",
    "--cap-lints=allow",
];

pub struct Crate(Value);

impl Crate {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
        parse().map(Self).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Null for an item of another crate.
    pub fn item(&self, id: &Value) -> &Value {
        &self.0["index"][id.to_string()]
    }

    /// The items of a list of ids, less those marked `#[doc(hidden)]`.
    pub fn items<'a>(&'a self, ids: &'a Value) -> impl Iterator<Item = &'a Value> {
        let is_hidden = |item: &Value| item["attrs"].to_string().contains("doc(hidden)");
        list(ids).iter().map(|id| self.item(id)).filter(move |it| !it.is_null() && !is_hidden(it))
    }

    /// The path at which an item is defined, private modules included.
    pub fn definition(&self, id: &Value) -> Option<String> {
        let segments = self.0["paths"][id.to_string()]["path"].as_array()?;
        Some(segments.iter().map(text).collect::<Vec<_>>().join("::"))
    }

    /// The id of the item behind each path that a user can write.
    pub fn exports(&self) -> BTreeMap<String, Vec<&Value>> {
        let (root, mut exports) = (self.item(&self.0["root"]), BTreeMap::new());
        self.export_members(root, text(&root["name"]), &mut exports);
        exports
    }

    fn export_members<'a>(
        &'a self,
        module: &'a Value,
        prefix: &str,
        exports: &mut BTreeMap<String, Vec<&'a Value>>,
    ) {
        for member in self.items(&module["inner"]["module"]["items"]).filter(|it| is_public(it)) {
            let (name, id) = match variant(&member["inner"]) {
                ("use", glob) if glob["is_glob"] == true => {
                    self.export_members(self.item(&glob["id"]), prefix, exports);
                    continue;
                }
                ("use", import) => (&import["name"], &import["id"]),
                _ => (&member["name"], &member["id"]),
            };
            // A type and a function, say, may share a path.
            let path = format!("{prefix}::{}", text(name));
            exports.entry(path.clone()).or_default().push(id);
            self.export_members(self.item(id), &path, exports);
        }
    }
}

pub fn is_public(item: &Value) -> bool {
    item["visibility"] == "public"
}

/// The name and the content of an enum's variant, as serde writes it.
pub fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((name, content)) => (name, content),
        None => (text(value), &Value::Null),
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
