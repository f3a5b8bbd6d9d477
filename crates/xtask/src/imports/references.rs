//! What one source file defines and refers to.
//!
//! This reads tokens and not a syntax tree, so it also sees the arguments of macros.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A token, with each group's content under it.
enum Token {
    /// An identifier, a keyword, a literal or one punctuation mark.
    Word(String),
    Group(Delimiter, Vec<Token>),
}

impl Token {
    /// Empty for a group.
    fn word(&self) -> &str {
        match self {
            Self::Word(word) => word,
            Self::Group(..) => "",
        }
    }
}

fn tokenize(text: &str) -> Result<Vec<Token>> {
    fn convert(stream: TokenStream) -> Vec<Token> {
        let token = |tree| match tree {
            TokenTree::Group(group) => Token::Group(group.delimiter(), convert(group.stream())),
            other => Token::Word(other.to_string()),
        };
        stream.into_iter().map(token).collect()
    }
    text.parse().map(convert).map_err(|error| anyhow!("{error}"))
}

/// The module behind each name that the crate root imports.
pub fn reexports(lib_rs: &str) -> Result<BTreeMap<String, String>> {
    let mut exports = BTreeMap::new();
    for item in tokenize(lib_rs)?.split(|token| token.word() == ";") {
        let Some(start) = item.iter().position(|token| token.word() == "use") else { continue };
        let path = &item[start + 1..];
        let mut words = path.iter().map(Token::word);
        let module = words.find(|word| !["crate", "self", ":"].contains(word)).unwrap_or_default();
        exports.extend(imported_names(path).into_iter().map(|name| (name, module.to_owned())));
    }
    Ok(exports)
}

/// The last word of each branch of a `use` tree.
fn imported_names(tree: &[Token]) -> Vec<String> {
    let names = |branch: &[Token]| match branch.last() {
        Some(Token::Group(_, inner)) => imported_names(inner),
        Some(Token::Word(name)) => vec![name.clone()],
        None => Vec::new(),
    };
    tree.split(|token| token.word() == ",").flat_map(names).collect()
}

#[derive(Default)]
pub struct SourceFile {
    pub path: PathBuf,
    /// The top-level module that the file is in.
    pub module: String,
    /// The names that it takes from the crate root, through `crate::` or enough `super::`.
    pub root_names: BTreeSet<String>,
    /// The methods and associated functions that it calls.
    pub calls: BTreeSet<String>,
    pub types: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    /// The type and the name of each function in an inherent `impl`.
    pub methods: Vec<(String, String)>,
}

impl SourceFile {
    /// `path` is relative to `src`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let stem = path.with_extension("");
        let modules: Vec<_> = stem.iter().filter(|&name| name != "mod").collect();
        let module = modules[0].to_string_lossy().into_owned();
        let mut file = Self { path: path.to_owned(), module, ..Self::default() };
        let tokens = tokenize(text).map_err(|error| error.context(path.display().to_string()))?;
        file.read(&tokens, modules.len());
        Ok(file)
    }

    /// `depth` is the number of modules between the tokens and the crate root.
    fn read(&mut self, tokens: &[Token], depth: usize) {
        let words: Vec<_> = tokens.iter().map(Token::word).collect();
        let up_to_root = ["super", ":", ":"].repeat(depth);
        for (at, token) in tokens.iter().enumerate() {
            if let Token::Group(_, inner) = token {
                let is_module = matches!(words[..at], [.., "mod", _]);
                self.read(inner, depth + usize::from(is_module));
            }
            match words[..at] {
                [.., "crate", ":", ":"] => self.add_root_names(token),
                _ if words[..at].ends_with(&up_to_root) => self.add_root_names(token),
                [.., "struct" | "enum"] => _ = self.types.insert(words[at].to_owned()),
                [.., "fn"] => _ = self.functions.insert(words[at].to_owned()),
                [.., "impl"] => self.add_methods(&tokens[at..]),
                [.., ".", name] | [.., ":", ":", name]
                    if matches!(token, Token::Group(Delimiter::Parenthesis, _)) =>
                {
                    self.calls.insert(name.to_owned());
                }
                // A path such as `Device::tpu` may be called, or passed as a function.
                [.., owner, ":", ":"] if owner.starts_with(char::is_uppercase) => {
                    self.calls.insert(words[at].to_owned());
                }
                _ => {}
            }
        }
    }

    fn add_root_names(&mut self, token: &Token) {
        match token {
            Token::Word(name) => _ = self.root_names.insert(name.clone()),
            Token::Group(_, branches) => {
                let branches = branches.split(|token| token.word() == ",");
                self.root_names.extend(branches.filter_map(|it| Some(it.first()?.word().into())));
            }
        }
    }

    /// `tokens` follow the keyword `impl`. Only `impl Type { .. }` counts.
    fn add_methods(&mut self, tokens: &[Token]) {
        let [Token::Word(self_type), Token::Group(Delimiter::Brace, body), ..] = tokens else {
            return;
        };
        for pair in body.windows(2).filter(|pair| pair[0].word() == "fn") {
            self.methods.push((self_type.clone(), pair[1].word().to_owned()));
        }
    }
}
