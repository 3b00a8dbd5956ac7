//! Doing the same to several things at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

/// This heeds the cgroup's CPU quota and the affinity mask.
pub fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many tasks that each take so many bytes have a processor and room.
pub fn room_for(memory_each: u64) -> usize {
    let fitting = super::memory::limit() / 4 * 3 / memory_each.max(1);
    processors().min(usize::try_from(fitting).unwrap_or(usize::MAX)).max(1)
}

/// The results in the order of `items`, from at most `at_once` threads. After a failure no more
/// items are begun, and the error is that of the earliest that failed, as in a plain loop.
pub fn map<T: Sync, R: Send>(
    items: &[T],
    at_once: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return done };
            let result = work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            done.push((index, result));
        }
    };
    let mut done = std::thread::scope(|scope| {
        // Where no thread can be had, this one does it all.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let helpers = Vec::from_iter((1..at_once.min(items.len())).filter_map(start));
        let mut done = worker();
        done.extend(helpers.into_iter().flat_map(finish));
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Both results, of which the first is made on a thread of its own.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (finish(first), second)
    })
}

fn finish<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[test]
fn results_and_errors_are_those_of_a_plain_loop() {
    let items = Vec::from_iter(0..100);
    let doubled = map(&items, 7, |item| Ok(item * 2)).unwrap();
    assert_eq!(doubled, Vec::from_iter((0..200).step_by(2)));
    let failed = map(&items, 7, |item| if *item < 40 { Ok(()) } else { anyhow::bail!("{item}") });
    assert_eq!(failed.unwrap_err().to_string(), "40");
}
