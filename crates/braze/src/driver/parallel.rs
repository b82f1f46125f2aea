//! Shares the last two phases among threads, since each kernel goes through them on its own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Maps the items in order, on up to `threads` threads that last as long as the call.
///
/// Those take no lock of Braze's, so the caller may wait for them inside a [section](braze_runtime::fork::Section).
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, make: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = threads.min(items.len());
    if threads < 2 || braze_runtime::is_rationed() {
        return items.iter().map(make).collect();
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(claimed.map_while(|position| Some((position, make(items.get(position)?)))))
    };
    let mut made = thread::scope(|scope| {
        // If the system starts fewer, the others do their share.
        let helpers = Vec::from_iter((1..threads).map_while(|_| thread::Builder::new().spawn_scoped(scope, work).ok()));
        let mut made = work();
        for helper in helpers {
            made.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        made
    });
    made.sort_unstable_by_key(|&(position, _)| position);
    made.into_iter().map(|(_, result)| result).collect()
}
