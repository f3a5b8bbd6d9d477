//! Times the search for one node's holders beside `fuser`, among many processes.
//!
//! `cargo bench --bench holders`. Each process has 50 descriptors.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use accel_device::System;

/// A character device, like a chip's node, that nothing else has open.
const NODE: &str = "/dev/full";
const ROUNDS: usize = 11;

/// Opens descriptors 3 to 49, says so, and waits for the end of its input.
const IDLER: &str = r#"for fd in {3..49}; do eval "exec $fd</etc/passwd"; done; echo; read"#;

fn main() -> io::Result<()> {
    let (input, keep_alive) = io::pipe()?;
    let mut crowd = Vec::new();
    let _held = File::open(NODE)?;
    println!("processes  accel-device      fuser  ratio  per process");
    for size in [250, 500, 1000, 2000] {
        while crowd.len() < size {
            crowd.push(idler(input.try_clone()?.into())?);
        }
        // The two alternate, so that a change in the machine's load affects both.
        let rounds = (0..ROUNDS).map(|_| (time(search), time(fuser)));
        let (ours, theirs) = rounds.unzip();
        let (ours, theirs) = (median(ours), median(theirs));
        let (ratio, each) = (ours.div_duration_f64(theirs), ours / size as u32);
        println!("{size:9}  {ours:>12.1?}  {theirs:>9.1?}  {ratio:5.2}  {each:>11.0?}");
    }
    drop(keep_alive);
    crowd.iter_mut().try_for_each(|child| child.wait().map(drop))
}

fn idler(input: Stdio) -> io::Result<Child> {
    let mut bash = Command::new("bash");
    let mut child = bash.args(["-c", IDLER]).stdin(input).stdout(Stdio::piped()).spawn()?;
    BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut String::new())?;
    Ok(child)
}

fn search() {
    let found = System::new().holders([Path::new(NODE)]).expect("the node exists");
    assert!(found[0].processes().iter().any(|holder| holder.pid() == std::process::id()));
}

fn fuser() {
    let output = Command::new("fuser").arg(NODE).output().expect("this needs fuser, from psmisc");
    assert!(output.status.success(), "fuser found no holder");
}

fn time(work: fn()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
