//! A list that only grows and has no lock, so that a forked child can use it whatever the parent's
//! other threads were doing.

use std::convert::Infallible;
use std::{fmt, iter};

use once_cell::race::OnceBox;

/// A lock-free, append-only list. An item stays at its address until the list is dropped.
pub struct AppendList<T>(OnceBox<Node<T>>);

struct Node<T> {
    item: T,
    rest: AppendList<T>,
}

impl<T> AppendList<T> {
    /// An empty list, which allocates nothing.
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        iter::successors(self.0.get(), |node| node.rest.0.get()).map(|node| &node.item)
    }

    /// Appends `item`.
    pub fn push(&self, item: T) -> &T {
        let mut node = Box::new(Node { item, rest: Self::new() });
        let mut list = self;
        loop {
            let outcome = list.0.set(node);
            let occupant = list.0.get().expect("this thread or another has just set it");
            match outcome {
                Ok(()) => return &occupant.item,
                Err(refused) => (node, list) = (refused, &occupant.rest),
            }
        }
    }

    /// The first item that `matches`, or else a new one from `make`, which must match.
    ///
    /// Threads that race may each call `make`, but all get the same item, and the rest are dropped.
    pub fn find_or_push(&self, matches: impl Fn(&T) -> bool, make: impl Fn() -> T) -> &T {
        let Ok(item) = self.find_or_try_push(matches, || Ok::<_, Infallible>(make()));
        item
    }

    /// Like [`find_or_push`](Self::find_or_push), but appends nothing if `make` fails.
    pub fn find_or_try_push<E>(
        &self,
        matches: impl Fn(&T) -> bool,
        make: impl Fn() -> Result<T, E>,
    ) -> Result<&T, E> {
        let make_node = || make().map(|item| Box::new(Node { item, rest: Self::new() }));
        let mut list = self;
        loop {
            let node = list.0.get_or_try_init(make_node)?;
            if matches(&node.item) {
                return Ok(&node.item);
            }
            list = &node.rest;
        }
    }
}

impl<T> Default for AppendList<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for AppendList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn racing_threads_share_one_item_for_each_key_and_lose_no_push() {
        let (keys, pushed) = (AppendList::new(), AppendList::new());
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for key in 0..100 {
                        assert_eq!(*keys.find_or_push(|&item| item == key, || key), key);
                        assert_eq!(*pushed.push(key), key);
                    }
                });
            }
        });
        assert!(keys.iter().copied().eq(0..100));
        assert_eq!(pushed.iter().count(), 400);
    }

    #[test]
    fn a_failure_appends_nothing() {
        let list = AppendList::new();
        list.push(1);
        assert_eq!(list.find_or_try_push(|&item| item == 2, || Err("no")), Err("no"));
        assert_eq!(list.find_or_try_push(|&item| item == 1, || Err("no")), Ok(&1));
        assert_eq!(list.iter().count(), 1);
    }
}
