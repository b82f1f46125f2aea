//! Holds a `fork` back until other threads have left jaxlib's own locks.
//!
//! jaxlib lets go of the GIL to free an array, and takes a lock then that every call of a jitted function needs. The
//! thread that gets the GIL often preempts it there, and if that one forks, the child hangs at its first call. Since the
//! GIL is held throughout a fork, such a thread needs only a moment on a core to come to rest.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A thread that has run for this long without the GIL is at some longer task.
const MOMENT: Duration = Duration::from_micros(500);
/// For a thread that gets no core.
const PATIENCE: Duration = Duration::from_secs(2);

/// Each run calls it, so a process that never uses Braze forks as it would without.
#[inline]
pub fn enable() {
    static IS_ENABLED: AtomicBool = AtomicBool::new(false);
    if !IS_ENABLED.load(Relaxed) && !IS_ENABLED.swap(true, Relaxed) {
        // SAFETY: the handler only reads files and clocks, and returns within its patience.
        unsafe { libc::pthread_atfork(Some(settle), None, None) };
    }
}

extern "C" fn settle() {
    let (start, mut first_seen, mut quiet_rounds) = (Instant::now(), HashMap::new(), 0);
    // One round could miss a thread that is woken by another as that comes to rest.
    while quiet_rounds < 2 && start.elapsed() < PATIENCE {
        let is_brief = |&(thread, time): &(i32, Duration)| time < *first_seen.entry(thread).or_insert(time) + MOMENT;
        if runnable_threads().filter(is_brief).count() == 0 {
            quiet_rounds += 1;
        } else {
            quiet_rounds = 0;
            std::thread::sleep(MOMENT / 10);
        }
    }
}

/// The other threads that run or wait for a core, each with the time that it has run.
fn runnable_threads() -> impl Iterator<Item = (i32, Duration)> {
    // SAFETY: it only asks.
    let own = unsafe { libc::syscall(libc::SYS_gettid) };
    fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(move |entry| {
        let thread: i32 = entry.file_name().to_str()?.parse().ok().filter(|&thread| own != thread as libc::c_long)?;
        // The state follows the thread's name, which is in parentheses and may hold any.
        let status = fs::read(entry.path().join("stat")).ok()?;
        status.rsplit(|&byte| byte == b')').next().filter(|rest| rest.starts_with(b" R"))?;
        // This is how the kernel numbers the clocks that `pthread_getcpuclockid` gives.
        let (clock, mut time) = (!thread << 3 | 6, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: `time` is valid for the write.
        let is_alive = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
        is_alive.then(|| (thread, Duration::new(time.tv_sec as u64, time.tv_nsec as u32)))
    })
}
