//! Ordering one piece of work after the earlier work on its blocks, and before the later.
//!
//! For device memory the block's own stream is the hub: work elsewhere waits for it, and it then
//! waits for that work. The CPU follows no stream, so for memory that it can reach each stream's
//! last use is noted on the block, to be waited for by the next user or before the block is reused.

use std::sync::Arc;

use super::Allocation;
use super::arena::pending::{StreamUse, Until};
use crate::memory::{Place, Queue};
use crate::{Result, Stream};

/// A block that some work reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access<'a> {
    pub(crate) block: &'a Allocation,
    pub(crate) writes: bool,
}

impl Allocation {
    /// Says that work on `stream`, queued by other means than this crate's, uses the block too.
    ///
    /// When the block is dropped, its memory is not reused until what is then queued on `stream`
    /// is done. That work must still wait for the block's own stream, with [`Stream::wait`].
    /// Copies, fills and launches made through this crate need neither.
    ///
    /// # Errors
    ///
    /// In a forked child, and for another thread's per-thread stream.
    #[doc(alias = "record_stream")]
    pub fn used_on(&self, stream: &Stream) -> Result<()> {
        let queue = stream.queue()?;
        self.arena().map_or(Ok(()), |arena| arena.origin.check())?;
        self.note_open_use(queue);
        Ok(())
    }

    /// Returns what [`Allocation::note_use`] does.
    pub(super) fn note_open_use(&self, queue: &Arc<dyn Queue>) -> Option<StreamUse> {
        self.arena().filter(|home| !home.queue.is(&**queue))?;
        self.note_use(StreamUse::open(queue))
    }

    pub(crate) fn pin_to_graph(&self, capturing: &dyn Queue) {
        if self.arena().is_some_and(|home| !home.origin.is_forked() && !home.queue.is(capturing)) {
            self.edit_note(|note| note.in_graph = true);
        }
    }

    /// Returns the use that this makes needless, since dropping its fence calls the driver.
    fn note_use(&self, mut new: StreamUse) -> Option<StreamUse> {
        self.edit_note(|note| {
            let Some(old) = note.uses.iter_mut().find(|old| old.queue.is(&*new.queue)) else {
                note.uses.push(new);
                return None;
            };
            let writes = old.writes || new.writes;
            let reach = |each: &StreamUse| (matches!(each.until, Until::Open), each.ticket);
            if reach(&new) > reach(old) {
                std::mem::swap(old, &mut new);
            }
            old.writes = writes;
            Some(new)
        })?
    }

    fn forget_use(&self, done: &StreamUse) {
        // `done` shares all that the note's copy refers to, so nothing is destroyed under the lock.
        self.edit_note(|note| note.uses.retain(|each| !each.ends_with(done)));
    }
}

impl Access<'_> {
    /// Blocks until the CPU may make this access.
    pub(crate) fn wait_on_host(self) -> Result<()> {
        self.each_conflict(StreamUse::synchronize)
    }

    fn each_conflict(self, order: impl Fn(&StreamUse) -> Result<()>) -> Result<()> {
        for earlier in self.block.read_note(|note| note.uses.clone()).unwrap_or_default() {
            if earlier.is_done()? {
                self.block.forget_use(&earlier);
            } else if self.writes || earlier.writes {
                order(&earlier)?;
            }
        }
        Ok(())
    }
}

/// Runs `enqueue`, which puts work on `queue`, in order with all other work on `accesses`.
pub(crate) fn in_order(
    queue: &Arc<dyn Queue>,
    accesses: &[Access<'_>],
    enqueue: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let homes = || accesses.iter().filter_map(|&access| Some((access, access.block.arena()?)));
    for (access, home) in homes() {
        home.origin.check()?;
        queue.follow(&*home.queue)?;
        access.each_conflict(|earlier| earlier.precede(&**queue))?;
    }

    // Work that failed may have been queued in part, so what follows is done either way.
    let outcome = enqueue();

    let mut this = StreamUse::open(queue);
    for (access, home) in homes().filter(|(_, home)| !home.queue.is(&**queue)) {
        this.close();
        let on_host = home.queue.place() == Place::Host;
        let ordered =
            matches!(this.until, Until::Done) || !on_host && this.precede(&*home.queue).is_ok();
        if !ordered {
            access.block.note_use(StreamUse { writes: access.writes, ..this.clone() });
        }
    }
    outcome
}
