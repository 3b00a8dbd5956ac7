//! Runs independent tasks on several threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Result, anyhow};

use crate::memory;

/// Returns the number of usable processors, given the cgroup's CPU quota and the affinity mask.
pub fn processors() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Turns a panic of `work` into an error, for a thread that others depend on.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("debwright panicked")))
}

/// Returns how many tasks can run at once if each needs a processor and `memory_each` bytes. The
/// result is at least 1.
pub fn max_parallel_tasks(memory_each: u64) -> usize {
    let usable_memory = memory::limit() / 4 * 3;
    let fitting = usable_memory / memory_each.max(1);
    processors().min(usize::try_from(fitting).unwrap_or(usize::MAX)).max(1)
}

/// Applies `work` to each item on at most `max_threads` threads, and returns the results in the
/// order of `items`.
///
/// No further items are started after a failure. As in a plain loop, the error comes from the
/// earliest item that failed.
pub fn map<T: Sync, R: Send>(
    items: &[T],
    max_threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            let result = work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            results.push((index, result));
        }
    };

    let mut results = thread::scope(|scope| {
        // If no thread can be spawned, the current thread does all the work.
        let threads: Vec<_> = (1..max_threads.min(items.len()))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, worker).ok())
            .collect();
        let mut results = worker();
        results.extend(threads.into_iter().flat_map(join));
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs `first` on a new thread and `second` on the current thread, and returns both results.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let first_thread = scope.spawn(first);
        let second_result = second();
        (join(first_thread), second_result)
    })
}

/// Waits for a thread's result, and propagates its panic.
fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[test]
fn results_and_errors_are_those_of_a_plain_loop() {
    let items: Vec<_> = (0..100).collect();
    let doubled = map(&items, 7, |item| Ok(item * 2)).unwrap();
    assert_eq!(doubled, (0..200).step_by(2).collect::<Vec<_>>());
    let failed = map(&items, 7, |item| if *item < 40 { Ok(()) } else { anyhow::bail!("{item}") });
    assert_eq!(failed.unwrap_err().to_string(), "40");
}
