//! The command line: the bundle's folder, which `run.sh` adds, and then the user's arguments.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::plan::{self, Part};

pub struct Args {
    pub bundle: PathBuf,
    pub simulated: bool,
    pub out_dir: PathBuf,
    pub parts: Vec<&'static Part>,
    /// Replaces the limit of every part.
    pub part_limit: Option<Duration>,
    pub total_limit: Duration,
}

impl Args {
    pub fn parse() -> Result<Self> {
        let mut words = env::args_os().skip(1).peekable();
        let bundle = words.next().with_context(usage)?.into();
        let simulated = words.next_if(|word| word == "--simulated").is_some();
        let out_dir = words.next_if(|word| !matches!(word.as_encoded_bytes(), [] | [b'-', ..]));
        let out_dir = out_dir.with_context(usage)?.into();

        let mut parts = Vec::new();
        for word in words {
            let name = word.to_string_lossy();
            let unknown = || format!("there is no part named {name}\n{}", usage());
            parts.extend(plan::named(&name).with_context(unknown)?);
        }
        if parts.is_empty() {
            parts = plan::default_parts(simulated);
        }
        let part_limit = limit_from("PART_SECONDS")?;
        let total_limit =
            limit_from("TOTAL_SECONDS")?.unwrap_or(Duration::from_secs(plan::CALL_SECONDS));
        Ok(Self { bundle, simulated, out_dir, parts, part_limit, total_limit })
    }

    /// A shell command that reruns `parts` into another folder, so that these results are kept.
    pub fn command_for(&self, parts: &[&str]) -> String {
        let option = if self.simulated { " --simulated" } else { "" };
        let (script, out_dir) = (self.bundle.join("run.sh"), self.out_dir.join("rest"));
        format!("{}{option} {} {}", quoted(&script), quoted(&out_dir), parts.join(" "))
    }
}

fn limit_from(variable: &str) -> Result<Option<Duration>> {
    let Some(text) = env::var_os(variable).filter(|text| !text.is_empty()) else { return Ok(None) };
    let seconds: u32 = (text.to_string_lossy().parse().ok()).with_context(|| {
        format!("{variable} is {text:?}, and must be a whole number of seconds")
    })?;
    Ok(Some(Duration::from_secs(seconds.into())))
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn usage() -> String {
    let mut text = "usage: run.sh [--simulated] OUT_DIR [PART...]\n".to_owned();
    text += "A group's name stands for its parts, which fit one call of 9 minutes.\n";
    for (group, parts) in plan::GROUPS {
        let names: Vec<_> = parts.iter().map(|part| part.name).collect();
        text += &format!("  {group}: {}\n", names.join(" "));
    }
    text + "  only when named: " + plan::FAULTS.name
}
