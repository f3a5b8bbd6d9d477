use xshell::{Shell, cmd};

use super::*;
use crate::release::rustdoc::FLAGS;

const RELEASED: &str = "
    mod inner {
        pub struct Pool { pub limit: u64, secret: u8 }
        impl Pool {
            pub fn alloc(&self, bytes: u64) -> Option<Self> { None }
            pub fn each<F: Fn(u16)>(f: F) -> impl Iterator<Item = i8> + Send { [].into_iter() }
            fn private(_: u8) {}
        }
        impl From<u32> for Pool { fn from(_: u32) -> Self { todo!() } }
        impl Iterator for Pool { type Item = char; fn next(&mut self) -> Option<char> { None } }
    }
    pub use inner::Pool;
    pub enum Event { Alloc { bytes: usize }, Free(isize) }
    pub struct Wrapper(pub f32);
    pub trait Source { fn acquire(&mut self) -> i64; }
    pub const PAGE: i32 = 1;
    pub type Hook = fn(*const i16);
    #[doc(hidden)] pub fn hidden() {}";

fn document(source: &str) -> Crate {
    let sh = Shell::new().unwrap();
    let folder = sh.create_temp_dir().unwrap();
    sh.change_dir(folder.path());
    let rustdoc = cmd!(sh, "rustdoc - --edition=2024 --crate-name=it -o . {FLAGS...}");
    rustdoc.env("RUSTC_BOOTSTRAP", "1").stdin(source).quiet().run().unwrap();
    Crate::read(&folder.path().join("it.json")).unwrap()
}

fn edit(source: String, (from, to): (&str, &str)) -> String {
    assert!(source.contains(from), "{from}");
    source.replace(from, to)
}

fn compare(released: &str, current: &str) -> Result<String> {
    let (released, current) = (document(released), document(current));
    let released_names = names([&released], &Names::new());
    let current = Signatures::of(&current, &names([&current], &released_names));
    Signatures::of(&released, &released_names).are_kept_by(&current)
}

#[test]
fn additions_and_private_changes_pass() {
    let edits = [
        ("mod inner", "mod moved"),
        ("pub use inner::Pool;", "pub use moved::*; pub use Pool as Arena; pub fn new() {}"),
        ("secret: u8", "other: bool"),
        ("private(_: u8)", "private()"),
        ("bytes: u64) -> Option<Self>", "size: u64) -> Option<Pool>"),
        ("<F: Fn(u16)>", "<F>"),
        ("+ Send", "+ Send where F: Fn(u16)"),
        ("pub fn hidden() {}", "pub fn other() {}"),
    ];
    compare(RELEASED, &edits.into_iter().fold(RELEASED.to_owned(), edit)).unwrap();
}

#[test]
fn each_changed_type_is_named() {
    let breaks = [
        ("limit: u64", "limit: u32", "it::Pool::limit"),
        ("bytes: u64", "bytes: u32", "impl it::Pool, alloc"),
        ("alloc(&self", "alloc(&mut self", "impl it::Pool, alloc"),
        ("Option<Self>", "Option<Box<Self>>", "impl it::Pool, alloc"),
        ("Fn(u16)", "Fn(u16) + Send", "impl it::Pool, each"),
        ("Item = i8> + Send", "Item = i8>", "impl it::Pool, each"),
        ("u32", "u128", "impl core::convert::From<u32> for it::Pool"),
        ("char", "bool", "Iterator for it::Pool, Item"),
        ("usize", "u8", "it::Event::Alloc::bytes"),
        ("isize", "u8", "it::Event::Free::0"),
        ("f32", "f64", "it::Wrapper::0"),
        ("i64", "u8", "it::Source::acquire"),
        ("i32", "u8", "it::PAGE"),
        ("*const", "*mut", "it::Hook"),
        ("pub const", "const", "it::PAGE"),
    ];
    // Each break has a module of its own, so that rustdoc runs only twice.
    let (mut released, mut current) = (String::new(), String::new());
    for (index, (from, to, _)) in breaks.into_iter().enumerate() {
        released += &format!("pub mod m{index} {{ {RELEASED} }}");
        current += &format!("pub mod m{index} {{ {} }}", edit(RELEASED.to_owned(), (from, to)));
    }
    let report = compare(&released, &current).unwrap_err().to_string();
    assert_eq!(report.matches(" was ").count(), breaks.len(), "{report}");
    for (index, (_, _, item)) in breaks.into_iter().enumerate() {
        let item = item.replace("it::", &format!("it::m{index}::"));
        assert!(report.contains(&format!("{item}\n")), "{item} is not in: {report}");
    }
}
