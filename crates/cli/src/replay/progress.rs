//! A progress bar that shows only on a terminal, and only once the work has turned out to be long.

use std::io::{self, Read};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const SHOW_AFTER: Duration = Duration::from_millis(400);

/// Dropping it clears the bar.
pub struct Progress {
    bar: ProgressBar,
    is_due: bool,
}

impl Progress {
    pub fn new(doing: &'static str, total: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}%, {eta} left");
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_message(doing)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, is_due: false }
    }

    pub fn advance(&mut self, steps: usize) {
        if !self.is_due && self.bar.elapsed() > SHOW_AFTER {
            self.is_due = true;
            // This target draws nothing unless standard error is a terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(steps as u64);
    }

    pub fn of_reading(self, source: impl Read) -> impl Read {
        Reading { source, progress: self }
    }
}

struct Reading<R> {
    source: R,
    progress: Progress,
}

impl<R: Read> Read for Reading<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&bytes| self.progress.advance(bytes))
    }
}
