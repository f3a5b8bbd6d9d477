//! Checks JSON against the keys and types of a pin file.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::entries;

struct Key {
    objects: Vec<&'static str>,
    name: &'static str,
    /// The allowed types. The first is the key's type when it is not null.
    types: Vec<&'static str>,
    /// Whether a value of the first type has been checked. An empty list does not count.
    is_seen: bool,
}

pub struct Schema {
    keys: Vec<Key>,
    pub breaks: BTreeSet<String>,
}

impl Schema {
    pub fn parse(text: &'static str) -> Self {
        let key = |line: &'static str| {
            let mut words = line.split_whitespace();
            let (objects, name) = words.next().unwrap().split_once('.').unwrap();
            let objects = objects.split(',').collect();
            Key { objects, name, types: words.collect(), is_seen: false }
        };
        Self { keys: entries(text).map(key).collect(), breaks: BTreeSet::new() }
    }

    pub fn check(&mut self, object: &str, json: &Value) {
        for index in 0..self.keys.len() {
            if !self.keys[index].objects.contains(&object) {
                continue;
            }
            let (name, types) = (self.keys[index].name, self.keys[index].types.clone());
            let value = json.get(name);
            let found = match value {
                Some(value) => types.iter().position(|ty| self.is_of_type(value, ty)),
                None => types.iter().position(|&ty| ty == "absent"),
            };
            self.keys[index].is_seen |= found == Some(0) && value != Some(&json!([]));
            if found.is_none() {
                let now = value.map_or("absent".to_owned(), Value::to_string);
                self.breaks.insert(format!("{object}.{name} was {}, is {now}", types.join(" or ")));
            }
        }
    }

    fn is_of_type(&mut self, value: &Value, ty: &str) -> bool {
        match (ty, value) {
            ("null", Value::Null)
            | ("boolean", Value::Bool(_))
            | ("string", Value::String(_))
            | ("number", Value::Number(_)) => true,
            ("integer", _) => value.is_u64(),
            (_, Value::Number(number)) => number.to_string() == ty,
            (_, Value::Array(items)) => (ty.strip_prefix('[').and_then(|ty| ty.strip_suffix(']')))
                .is_some_and(|ty| items.iter().all(|item| self.is_of_type(item, ty))),
            (_, Value::Object(_)) if self.keys.iter().any(|key| key.objects.contains(&ty)) => {
                self.check(ty, value);
                true
            }
            _ => false,
        }
    }

    /// The keys that were only ever null, empty or absent, and so have an unchecked type.
    pub fn unseen(&self) -> Vec<String> {
        let unseen = self.keys.iter().filter(|key| !key.is_seen);
        unseen.map(|key| format!("{}.{}", key.objects[0], key.name)).collect()
    }
}

#[test]
fn an_added_key_passes_and_a_lost_or_changed_one_does_not() {
    let check = |json| {
        let mut schema = Schema::parse("a.schema 1\na.all [b] absent\nb.size integer null");
        schema.check("a", &json);
        Vec::from_iter(schema.unseen().into_iter().chain(schema.breaks))
    };
    assert_eq!(
        check(json!({"schema": 1, "new": 0, "all": [{"size": 1}, {"size": null}]})),
        [""; 0]
    );
    assert_eq!(check(json!({"schema": 1})), ["a.all", "b.size"]);
    for (item, now) in [(json!({}), "absent"), (json!({"size": 1.5}), "1.5")] {
        let found = check(json!({"schema": 1, "all": [{"size": 1}, item]}));
        assert_eq!(found, [format!("b.size was integer or null, is {now}")]);
    }
    assert_eq!(check(json!({"schema": 2, "all": [{"size": 1}]}))[1], "a.schema was 1, is 2");
}
