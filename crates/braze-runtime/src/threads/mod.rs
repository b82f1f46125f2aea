//! Shares the tiles of a step among threads.
//!
//! Entering a rayon pool takes as long as many a step does. So the thread that runs a plan stays outside the pool and
//! starts on each step at once, having posted it on a [`Board`]. Helpers are detached jobs in the pool: they serve the
//! board while steps keep coming, and end when it has been quiet for a moment.

mod board;
mod pace;
mod pool;

pub(crate) use pace::Pace;

use crate::fork::Lock;
use crate::{Shift, memory, thread_number};
use board::{Board, Task};
use pool::Pool;
use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The least work, in nanoseconds, that is worth a thread that is already waiting for it.
const WORK_PER_THREAD: u64 = 3_000;
/// The least work that is worth waking a thread for.
const WAKING_WORK: u64 = 60_000;
/// Roughly the nanoseconds that each seat adds to a step, whose ranges are dealt and searched one after another.
const SEAT_COST: u64 = 200;

/// Whether a step is large enough that [`Team::share`] might use a second thread.
#[inline]
pub(crate) fn may_share(tiles: usize, work: u64) -> bool {
    work >= 2 * WORK_PER_THREAD && tiles > 1
}

/// A step takes `work / seats + SEAT_COST * seats`, which is least at a square root.
fn useful_seats(work: u64) -> usize {
    (work / WORK_PER_THREAD).min((work / SEAT_COST).isqrt()) as usize
}

/// The pool for the tasks of custom calls, if the system will start it. It has all `threads`, since a handler usually
/// just waits for its tasks. Even one is a thread of its own, because a task may wait for its handler too.
pub(crate) fn task_pool(threads: usize) -> Option<&'static rayon::ThreadPool> {
    Pool::of(threads + 1)?.helpers()
}

/// The threads of one run. It costs nothing until a step is shared.
pub(crate) struct Team {
    pub threads: usize,
    board: OnceCell<Option<Arc<Board>>>,
    /// Work that helpers would have shared, had they been awake. It lets a stretch of short steps wake them.
    unshared_work: Cell<u64>,
    is_rationed: OnceCell<bool>,
    keeps_brief_steps: Cell<bool>,
    /// What has gone to paced blocks within the one at hand, whose own pace is not to blame for it.
    inner_time: Cell<Duration>,
    /// Those since they were last handed in, if they are timed.
    shifts: Option<Lock<Vec<Shift>>>,
}

impl Team {
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            board: OnceCell::new(),
            unshared_work: Cell::new(0),
            is_rationed: OnceCell::new(),
            keeps_brief_steps: Cell::new(false),
            inner_time: Cell::default(),
            shifts: None,
        }
    }

    pub fn time_shifts(&mut self) {
        self.shifts = Some(Lock::default());
    }

    pub fn hand_in(&self, shifts: &mut Vec<Shift>) {
        if let Some(own) = &self.shifts {
            shifts.append(&mut own.lock());
        }
    }

    /// Asks the system at most once in a run.
    pub fn is_rationed(&self) -> bool {
        *self.is_rationed.get_or_init(memory::is_rationed)
    }

    /// Runs a block, sharing its brief steps or not as `pace` says, and tells that how long it took.
    ///
    /// A pace is only advice, so nothing waits for it. After a `fork`, the thread that holds it may not exist.
    pub fn paced<T>(&self, pace: &Mutex<Pace>, block: impl FnOnce() -> T) -> T {
        let is_alone = pace.try_lock().is_ok_and(|pace| pace.is_alone());
        let outer = (self.keeps_brief_steps.replace(is_alone), self.inner_time.take());
        let start = Instant::now();
        let outcome = block();
        let time = start.elapsed();
        let own_time = time.saturating_sub(self.inner_time.replace(outer.1 + time));
        if let Ok(mut pace) = pace.try_lock() {
            pace.record(own_time);
        }
        self.keeps_brief_steps.set(outer.0);
        outcome
    }

    /// Calls `task` with ranges that cover `0..tiles` once, and with the seat of the thread that makes the call. Seats
    /// are below the number of threads. `work` is roughly the nanoseconds that one thread would take for all tiles.
    ///
    /// A panic in a task resumes here, once every thread has left the task.
    pub fn share(&self, tiles: usize, work: u64, task: Task<'_>) {
        if self.threads > 1
            && may_share(tiles, work)
            && !(work < pace::BRIEF_WORK && self.keeps_brief_steps.get())
            && let Some(board) = self.board.get_or_init(|| Pool::of(self.threads).map(Pool::lend_board))
        {
            let useful = useful_seats(work).min(self.threads).min(tiles);
            let seats = self.affordable_seats(board.staffed_seats(useful), useful, work);
            if seats > 1 {
                let timed = self.shifts.as_ref().map(|shifts| timed(task, shifts));
                let task = timed.as_ref().map_or(task, |timed| timed);
                // SAFETY: the board is lent to this team alone, which neither other threads nor the task can reach.
                return unsafe { board.run(seats, tiles, work, task) };
            }
        }
        task(0, 0..tiles);
    }

    /// The seats that have a thread already, and one more for each [`WAKING_WORK`] that has been short of threads.
    fn affordable_seats(&self, staffed: usize, useful: usize, work: u64) -> usize {
        let unshared_work = self.unshared_work.take().saturating_add(work);
        let seats = useful.min(staffed.saturating_add((unshared_work / WAKING_WORK) as usize));
        if seats == staffed && staffed < useful {
            self.unshared_work.set(unshared_work);
        }
        seats
    }
}

/// The task, keeping one shift for each helper that runs some of it.
fn timed(task: Task<'_>, shifts: &Lock<Vec<Shift>>) -> impl Fn(usize, Range<usize>) + Sync {
    move |seat, tiles| {
        let start = Instant::now();
        task(seat, tiles);
        if seat > 0 {
            let (end, thread, mut shifts) = (Instant::now(), thread_number(), shifts.lock());
            match shifts.iter_mut().find(|shift| shift.thread == thread) {
                Some(shift) => shift.time.end = end,
                None => shifts.push(Shift { thread, time: start..end }),
            }
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if let Some(board) = self.board.take().flatten() {
            board.pool().take_back(board);
        }
    }
}

#[cfg(test)]
mod tests;
