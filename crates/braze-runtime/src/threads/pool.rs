//! The rayon pools of the process, one for each number of threads that has been asked for.

use super::board::Board;
use crate::memory;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Kernels keep spilled registers on the stack, so a helper gets as much of it as a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

pub(super) struct Pool {
    /// The helpers and the thread that they help.
    threads: usize,
    /// `None` if the system would not start them.
    helpers: OnceLock<Option<ThreadPool>>,
    /// The last is the likeliest to have helpers still waiting at it.
    idle_boards: Mutex<Vec<Arc<Board>>>,
}

impl Pool {
    /// Gives `None` in the child of a `fork`, which has its parent's pools without their threads, and perhaps with
    /// their locks held.
    pub fn of(threads: usize) -> Option<&'static Pool> {
        static OWNER: AtomicU32 = AtomicU32::new(0);
        static POOLS: Mutex<Vec<&'static Pool>> = Mutex::new(Vec::new());
        let process = std::process::id();
        if OWNER.compare_exchange(0, process, Ordering::SeqCst, Ordering::SeqCst).is_err_and(|owner| owner != process) {
            return None;
        }
        let mut pools = lock(&POOLS);
        Some(pools.iter().copied().find(|pool| pool.threads == threads).unwrap_or_else(|| {
            let pool = Box::leak(Box::new(Pool { threads, helpers: OnceLock::new(), idle_boards: Mutex::default() }));
            pools.push(pool);
            pool
        }))
    }

    pub fn lend_board(&'static self) -> Arc<Board> {
        lock(&self.idle_boards).pop().unwrap_or_else(|| Arc::new(Board::new(self, self.threads)))
    }

    pub fn take_back(&self, board: Arc<Board>) {
        lock(&self.idle_boards).push(board);
    }

    /// Starts the threads on the first use that finds room for them. They inherit the floating-point state of a run,
    /// which is the default one.
    pub fn helpers(&self) -> Option<&ThreadPool> {
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads - 1).stack_size(STACK_BYTES);
            builder.thread_name(|index| format!("braze-{index}")).build().ok()
        };
        let may_start = || memory::has_room((self.threads - 1) * STACK_BYTES);
        self.helpers.get().or_else(|| may_start().then(|| self.helpers.get_or_init(start)))?.as_ref()
    }
}

/// No panic leaves what these locks guard half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
