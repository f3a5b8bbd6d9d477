//! The `devices` command.

fn main() {}
