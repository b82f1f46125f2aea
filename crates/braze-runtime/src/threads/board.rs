//! Where one thread, the poster, offers a step at a time to whichever helpers are there.
//!
//! A step is cut into units, and each seat is dealt a contiguous range of them, so that a thread meets the same data in
//! step after step. A thread claims units from the front of its own range, and then from the back of the others'.
//!
//! The poster waits for claimed units and for nothing else: a helper that is late or descheduled just finds its range
//! gone. That is also what keeps the borrowed task alive. A helper looks at the job only after a claim has succeeded,
//! and the poster stays until each claim is reported done. A claim begun during one step that succeeds during the next
//! is simply a claim on the next.

use super::pool::Pool;
use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The least work in a unit, in nanoseconds, which bounds the cost of claiming.
const UNIT_WORK: u64 = 1_000;
/// A range of units fits one atomic word.
const MAX_UNITS: usize = 1 << 16;
/// A claim takes this fraction of what is left in a range: few claims at first, and fine ones at the end.
const CLAIM_DIVISOR: u64 = 3;
/// How long a thread polls before it gives up its core.
const PATIENCE: Duration = Duration::from_micros(100);
/// How long it polls before it starts to let other threads on its core go first.
const SELFISHNESS: Duration = Duration::from_micros(20);

/// Takes a seat and a range of tiles.
pub(crate) type Task<'a> = &'a (dyn Fn(usize, Range<usize>) + Sync);

struct Job<'a> {
    task: Task<'a>,
    tiles: usize,
    units: usize,
}

/// Has a pair of cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Default)]
struct Seat {
    /// The start of the range in the low half, and its end in the high half.
    unclaimed: Padded<AtomicU64>,
    /// Whether a helper is here or on its way.
    is_staffed: AtomicBool,
}

#[derive(Default)]
struct Notice {
    /// Counts the steps posted.
    step: AtomicU64,
    /// How many seats the latest was dealt to.
    seats: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
}

pub(super) struct Board {
    pool: &'static Pool,
    /// The poster has the first.
    seats: Box<[Seat]>,
    notice: Padded<Notice>,
    unfinished_units: Padded<AtomicUsize>,
    poster_sleeps: AtomicBool,
    finished: Condvar,
    /// The first panic of the step. The poster sleeps on this lock too.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Board {
    pub fn new(pool: &'static Pool, seats: usize) -> Self {
        Self {
            pool,
            seats: (0..seats).map(|_| Seat::default()).collect(),
            notice: Padded::default(),
            unfinished_units: Padded::default(),
            poster_sleeps: AtomicBool::new(false),
            finished: Condvar::new(),
            panic: Mutex::new(None),
        }
    }

    pub fn pool(&self) -> &'static Pool {
        self.pool
    }

    /// How many of the first `seats` have a thread, counting the poster's and stopping at the first that has none.
    pub fn staffed_seats(&self, seats: usize) -> usize {
        1 + self.seats[1..seats].iter().take_while(|seat| seat.is_staffed.load(Relaxed)).count()
    }

    /// Runs a step on up to `seats` threads, of which the caller is one. There are at least as many tiles as seats.
    ///
    /// # Safety
    /// No other call on this board is in progress.
    pub unsafe fn run(self: &Arc<Self>, seats: usize, tiles: usize, work: u64, task: Task<'_>) {
        let dealt = &self.seats[..seats];
        let units = ((work / UNIT_WORK) as usize).min(MAX_UNITS).max(seats).min(tiles);
        let job = Job { task, tiles, units };
        let notice = &self.notice.0;
        self.unfinished_units.0.store(units, Relaxed);
        notice.job.store((&raw const job).cast_mut().cast(), Relaxed);
        notice.seats.store(seats, Relaxed);
        for (index, seat) in dealt.iter().enumerate() {
            let (start, end) = (units * index / seats, units * (index + 1) / seats);
            seat.unclaimed.0.store(start as u64 | (end as u64) << 32, Release);
        }
        notice.step.fetch_add(1, SeqCst);
        self.work(0, seats);
        self.wait_for_claims();
        let panic = lock(&self.panic).take();
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }

    /// Returns when nothing is left to claim. It never unwinds.
    fn work(self: &Arc<Self>, seat: usize, seats: usize) {
        self.catching(|| self.recruit(seat, seats));
        let mut done = 0;
        for owner in (seat..seats).chain(0..seat) {
            while let Some(units) = self.seats[owner].claim(owner == seat) {
                // SAFETY: the claim acquired the poster's writes, and the poster keeps the job alive until the claim
                // is reported below.
                let job = unsafe { &*self.notice.0.job.load(Relaxed) };
                let tile = |unit: usize| (unit as u128 * job.tiles as u128 / job.units as u128) as usize;
                self.catching(|| (job.task)(seat, tile(units.start)..tile(units.end)));
                done += units.len();
            }
        }
        if done > 0 && self.unfinished_units.0.fetch_sub(done, SeqCst) == done && self.poster_sleeps.load(SeqCst) {
            drop(lock(&self.panic));
            self.finished.notify_one();
        }
    }

    fn catching(&self, work: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(work)) {
            lock(&self.panic).get_or_insert(payload);
        }
    }

    /// Waking a thread takes microseconds, so seats form a tree in which each wakes two more.
    fn recruit(self: &Arc<Self>, seat: usize, seats: usize) {
        for child in 2 * seat + 1..seats.min(2 * seat + 3) {
            let is_staffed = &self.seats[child].is_staffed;
            if !is_staffed.load(SeqCst)
                && let Some(helpers) = self.pool.helpers()
                && !is_staffed.swap(true, SeqCst)
            {
                let board = Arc::clone(self);
                helpers.spawn(move || board.help(child));
            }
        }
    }

    /// A helper's whole life.
    fn help(self: &Arc<Self>, seat: usize) {
        let (notice, is_staffed) = (&self.notice.0, &self.seats[seat].is_staffed);
        let mut served = 0;
        let invitation = |served: u64| {
            let step = notice.step.load(SeqCst);
            let seats = notice.seats.load(Relaxed);
            (step != served && seat < seats).then_some((step, seats))
        };
        loop {
            while let Some((step, seats)) = poll(|| invitation(served)) {
                served = step;
                self.work(seat, seats);
            }
            is_staffed.store(false, SeqCst);
            // Whoever posted a step just now may have counted on this helper.
            if invitation(served).is_none() || is_staffed.swap(true, SeqCst) {
                return;
            }
        }
    }

    fn wait_for_claims(&self) {
        let is_finished = || self.unfinished_units.0.load(SeqCst) == 0;
        if poll(|| is_finished().then_some(())).is_none() {
            self.poster_sleeps.store(true, SeqCst);
            drop(self.finished.wait_while(lock(&self.panic), |_| !is_finished()));
            self.poster_sleeps.store(false, Relaxed);
        }
    }
}

impl Seat {
    fn claim(&self, from_front: bool) -> Option<Range<usize>> {
        let unclaimed = &self.unclaimed.0;
        let mut word = unclaimed.load(Relaxed);
        loop {
            let (start, end) = (word & u64::from(u32::MAX), word >> 32);
            let count = (end - start).div_ceil(CLAIM_DIVISOR);
            if count == 0 {
                return None;
            }
            let (first, rest) = if from_front { (start, word + count) } else { (end - count, word - (count << 32)) };
            match unclaimed.compare_exchange_weak(word, rest, Acquire, Relaxed) {
                Ok(_) => return Some(first as usize..(first + count) as usize),
                Err(current) => word = current,
            }
        }
    }
}

/// No panic leaves what a board's lock guards half changed, and the child of a `fork` is lent no board.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tries until `attempt` gives something or patience runs out.
fn poll<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    const ATTEMPTS_PER_CLOCK_READING: usize = 32;
    let mut start = None;
    loop {
        for _ in 0..ATTEMPTS_PER_CLOCK_READING {
            if let Some(found) = attempt() {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > PATIENCE {
            return None;
        } else if waited > SELFISHNESS {
            std::thread::yield_now();
        }
    }
}
