//! `devices completions`.

use accel_device::System;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use serde_json::{Value, json};

use crate::Cli;
use crate::output::{Report, SCHEMA};

#[derive(clap::Args)]
#[command(after_help = "To try it in bash: source <(devices completions bash)")]
pub struct Args {
    /// The shell to write for
    shell: Shell,
}

pub struct Script(String);

pub fn run(args: &Args) -> Script {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut visible_command(), "devices", &mut script);
    Script(String::from_utf8_lossy(&script).into_owned())
}

/// The command line as a shell should offer it: without what is hidden, and with the platforms.
fn visible_command() -> Command {
    let cli = Cli::command();
    let platforms: Vec<_> = System::new().platforms().iter().map(|it| it.name()).collect();
    Command::new("devices")
        .version(env!("CARGO_PKG_VERSION"))
        .args(cli.get_arguments().filter(|arg| !arg.is_hide_set()))
        .subcommands(cli.get_subcommands())
        .mut_subcommand("list", |list| list.mut_arg("require", |arg| arg.value_parser(platforms)))
}

impl Report for Script {
    fn text(&self) -> String {
        self.0.clone()
    }

    fn json(&self) -> Value {
        json!({ "schema": SCHEMA, "script": self.0 })
    }

    fn failure(&self) -> Option<String> {
        None
    }
}
