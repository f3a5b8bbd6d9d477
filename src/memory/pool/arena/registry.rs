//! The list of arenas, and the exact peak of the bytes in use across them.
//!
//! A shared counter would make every thread's every call contend. Instead each arena has a quota,
//! and the quotas sum to at most the peak. An arena within its quota cannot be setting a new peak,
//! so only one that would pass it comes here, to raise the peak or share out the slack again.
//!
//! That visits every arena that is awake. One that has stood still since the last visit goes
//! dormant until its next call, so idle streams cost nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory::bfc::ChunkId;
use crate::memory::pool::Stats;
use crate::memory::pool::arena::{Arena, SlowPathFlag, State};
use crate::memory::trace::Recorder;

#[derive(Default)]
pub(in crate::memory::pool) struct ArenaRegistry {
    arenas: Vec<Arc<Arena>>,
    awake: Vec<Account>,
    /// Arenas whose stream is gone, and that have had a hole since they were last inherited from.
    pub(in crate::memory::pool) retired: Vec<Arc<Arena>>,
    pub(in crate::memory::pool) capturing: bool,
    /// The miss_path's figures as of its last call, so that reading them never waits for a driver.
    pub(in crate::memory::pool) supplied: Stats,
    /// The bytes in use in dormant arenas.
    dormant: u64,
    peak: u64,
    /// Here because this lock puts all arenas' slow calls in one order.
    pub(in crate::memory::pool) recorder: Option<Recorder>,
}

struct Account {
    arena: Arc<Arena>,
    in_use_at_last_visit: u64,
}

impl ArenaRegistry {
    pub(in crate::memory::pool) fn arenas(&self) -> &[Arc<Arena>] {
        &self.arenas
    }

    pub(in crate::memory::pool) fn peak(&self) -> u64 {
        self.peak
    }

    pub(in crate::memory::pool) fn open(&mut self, arena: &Arc<Arena>) {
        let flags = &mut arena.lock().flags;
        flags.set(SlowPathFlag::Dormant, true);
        flags.set(SlowPathFlag::Recording, self.recorder.is_some());
        flags.set(SlowPathFlag::Capturing, self.capturing);
        arena.position.store(self.arenas.len(), Relaxed);
        self.arenas.push(Arc::clone(arena));
        // Waking an arena then allocates nothing.
        self.awake.reserve(self.arenas.len() - self.awake.len());
    }

    /// Forgets an arena that has no live block.
    pub(in crate::memory::pool) fn close(&mut self, arena: &Arena) {
        let position = arena.position.load(Relaxed);
        if self.arenas.get(position).is_some_and(|listed| listed.is(arena)) {
            self.arenas.swap_remove(position);
            self.arenas.get(position).inspect(|moved| moved.position.store(position, Relaxed));
        }
        self.awake.retain(|account| !account.arena.is(arena));
    }

    /// Notes that no stream allocates from `arena` any longer.
    pub(in crate::memory::pool) fn retire(&mut self, arena: &Arc<Arena>) {
        let has_had_memory = arena.lock().heap.has_had_memory();
        if has_had_memory { self.retired.push(Arc::clone(arena)) } else { self.close(arena) }
    }

    /// Makes a hole of a block that is counted out, in `arena`, whose state is locked.
    pub(in crate::memory::pool) fn free(
        &mut self,
        arena: &Arena,
        state: &mut State,
        chunk: ChunkId,
    ) {
        state.heap.free(chunk);
        if state.flags.has(SlowPathFlag::Retired) {
            state.flags.set(SlowPathFlag::Retired, false);
            self.retired.push(arena.shared());
        }
    }

    /// Lets the bytes in use in `arena`, whose state is locked, change again.
    pub(in crate::memory::pool) fn wake(&mut self, arena: &Arena, state: &mut State) {
        if state.flags.has(SlowPathFlag::Dormant) {
            state.flags.set(SlowPathFlag::Dormant, false);
            self.dormant -= state.in_use;
            self.awake.push(Account { arena: arena.shared(), in_use_at_last_visit: u64::MAX });
        }
    }

    /// Counts a new block of `bytes` in `arena`.
    pub(in crate::memory::pool) fn charge(&mut self, arena: &Arena, bytes: u64) {
        {
            let mut state = arena.lock();
            self.wake(arena, &mut state);
            if state.in_use + bytes <= state.quota {
                return state.count_in(bytes);
            }
        }
        // With no quota anywhere the total can only fall while it is added up, so the sum cannot
        // count two blocks that were never live together.
        self.withdraw_quotas(arena);
        arena.lock().count_in(bytes);
        let mut total = self.dormant;
        for account in &mut self.awake {
            account.in_use_at_last_visit = account.arena.lock().in_use;
            total += account.in_use_at_last_visit;
        }
        self.peak = self.peak.max(total);

        let share = (self.peak - total) / self.awake.len() as u64;
        for account in &self.awake {
            account.arena.lock().quota = account.in_use_at_last_visit + share;
        }
    }

    fn withdraw_quotas(&mut self, caller: &Arena) {
        self.awake.retain(|account| {
            let mut state = account.arena.lock();
            state.quota = 0;
            let idle = state.in_use == account.in_use_at_last_visit && !account.arena.is(caller);
            if idle {
                state.flags.set(SlowPathFlag::Dormant, true);
                self.dormant += state.in_use;
            }
            !idle
        });
    }
}
