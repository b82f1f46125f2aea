//! The threads and the memory that the library borrows from its caller.

use braze_machine::RATES;
use bytemuck::Pod;
use std::iter::Zip;
use std::marker::PhantomData;
use std::ops::{DerefMut, Range};
use std::slice::ChunksMut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A request for this many bytes of scratch memory failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory(pub usize);

pub type Result<T> = std::result::Result<T, OutOfMemory>;

/// Gives that many bytes, aligned to at least 16, with any contents.
pub type Allocator = fn(usize) -> Result<Box<dyn DerefMut<Target = [u8]> + Send>>;

/// # Safety
/// [`Pools::share`] must do as it says, since tasks write to shared memory on the strength of it.
pub unsafe trait Pools {
    /// How many threads may take part. It may affect speed, and never a result.
    fn threads(&self) -> usize;

    /// Calls `run`, perhaps on several threads, with disjoint ranges that cover `0..tasks`, and returns when all calls
    /// have. `work` is roughly the nanoseconds that one thread would take for them all.
    fn share(&self, tasks: usize, work: u64, run: &(dyn Fn(Range<usize>) + Sync));

    fn allocator(&self) -> Allocator;
}

/// The pools inside a task: one thread, and the same memory.
pub(crate) struct Alone(pub Allocator);

// SAFETY: one range covers all tasks.
unsafe impl Pools for Alone {
    fn threads(&self) -> usize {
        1
    }

    fn share(&self, tasks: usize, _: u64, run: &(dyn Fn(Range<usize>) + Sync)) {
        run(0..tasks);
    }

    fn allocator(&self) -> Allocator {
        self.0
    }
}

/// [`Pools::share`] for tasks that allocate.
pub(crate) fn try_share(
    pools: &dyn Pools,
    tasks: usize,
    work: u64,
    run: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let failure = OnceLock::new();
    pools.share(tasks, work, &|tasks| {
        if let Err(error) = run(tasks) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// [`try_share`] with a task for each `length` elements of a slice. `run` takes some chunks, with their numbers.
pub(crate) fn share_chunks<T: Send>(
    pools: &dyn Pools,
    elements: &mut [T],
    length: usize,
    work: u64,
    run: impl Fn(Zip<Range<usize>, ChunksMut<'_, T>>) -> Result<()> + Sync,
) -> Result<()> {
    let (total, elements) = (elements.len(), Disjoint::new(elements));
    try_share(pools, total.div_ceil(length), work, |tasks| {
        // SAFETY: the ranges of tasks are disjoint.
        let own = unsafe { elements.part(tasks.start * length..total.min(tasks.end * length)) };
        run(tasks.zip(own.chunks_mut(length)))
    })
}

/// Whether a test holds for each of some ranges that cover `0..length`, where it reads `bytes` for each position.
pub(crate) fn holds_throughout(
    pools: &dyn Pools,
    length: usize,
    bytes: usize,
    holds: &(dyn Fn(Range<usize>) -> bool + Sync),
) -> bool {
    const RUN: usize = 4096;
    let run = |number: usize| holds(number * RUN..length.min((number + 1) * RUN));
    // Most tests that fail do so at once, and then no other thread hears of them.
    let all = AtomicBool::new(run(0));
    if length > RUN && all.load(Relaxed) {
        pools.share((length - 1) / RUN, ((length * bytes) as f64 / RATES.bytes_per_nanosecond) as u64, &|mut runs| {
            if !runs.all(|number| all.load(Relaxed) && run(number + 1)) {
                all.store(false, Relaxed);
            }
        });
    }
    all.into_inner()
}

/// Whether jobs that each keep about `parallelism` threads busy end sooner one after another than with a thread each.
pub(crate) fn are_best_in_turn(jobs: usize, parallelism: usize, pools: &dyn Pools) -> bool {
    2 * jobs <= parallelism.min(pools.threads())
}

/// Runs jobs in turn, with all threads, [if that is best](are_best_in_turn), and else with a thread each. `work` is roughly
/// the nanoseconds of one.
pub(crate) fn share_jobs(
    pools: &dyn Pools,
    jobs: usize,
    parallelism: usize,
    work: u64,
    run: &(dyn Fn(usize, &dyn Pools) -> Result<()> + Sync),
) -> Result<()> {
    if are_best_in_turn(jobs, parallelism, pools) {
        return (0..jobs).try_for_each(|job| run(job, pools));
    }
    let alone = Alone(pools.allocator());
    try_share(pools, jobs, jobs as u64 * work, |mut jobs| jobs.try_for_each(|job| run(job, &alone)))
}

/// Elements with any values.
pub(crate) struct Scratch<T>(Box<dyn DerefMut<Target = [u8]> + Send>, PhantomData<T>);

impl<T: Pod> Scratch<T> {
    pub fn new(allocator: Allocator, length: usize) -> Result<Self> {
        Ok(Self(allocator(length.saturating_mul(size_of::<T>()))?, PhantomData))
    }

    pub fn as_slice(&mut self) -> &mut [T] {
        if self.0.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(&mut self.0[..]) }
    }
}

/// A slice of which several tasks each write their own part.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    length: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: sharing it only lets threads take parts that do not overlap, as splitting the slice would.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), length: slice.len(), borrow: PhantomData }
    }

    /// The same memory, as arrays. Whoever takes parts of both answers for their overlap.
    pub fn as_chunks<const LENGTH: usize>(&self) -> Disjoint<'a, [T; LENGTH]> {
        Disjoint { start: self.start.cast(), length: self.length / LENGTH, borrow: PhantomData }
    }

    /// The address of a range that lies within the slice.
    pub fn address(&self, range: Range<usize>) -> *mut T {
        assert!(range.start <= range.end && range.end <= self.length, "a part lies outside its slice");
        self.start.wrapping_add(range.start)
    }

    /// # Safety
    /// Nothing else uses these elements while the part lives.
    pub unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        // SAFETY: the range is within the borrowed slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.address(range.clone()), range.len()) }
    }
}

/// Numbers of threads on both sides of most choices.
#[cfg(test)]
pub(crate) const TEST_THREADS: [usize; 3] = [1, 2, 37];

/// Pools for tests: they run ranges of random sizes on real threads, and hand out dirty memory.
#[cfg(test)]
pub(crate) struct TestPools {
    pub threads: usize,
    pub allocator: Allocator,
}

#[cfg(test)]
impl TestPools {
    pub fn new(threads: usize) -> Self {
        let allocator: Allocator = |bytes| {
            // The system allocator aligns blocks of 16 bytes or more to 16.
            let mut memory = vec![0xff; bytes + 16];
            memory.truncate(bytes);
            Ok(Box::new(memory))
        };
        Self { threads, allocator }
    }

    pub fn without_memory() -> Self {
        Self { threads: 2, allocator: |bytes| Err(OutOfMemory(bytes)) }
    }
}

#[cfg(test)]
// SAFETY: the ranges lie between sorted cuts, and the scope joins every thread.
unsafe impl Pools for TestPools {
    fn threads(&self) -> usize {
        self.threads
    }

    fn share(&self, tasks: usize, work: u64, run: &(dyn Fn(Range<usize>) + Sync)) {
        let mut random = fastrand::Rng::with_seed(work);
        let mut cuts: Vec<usize> = (1..self.threads).map(|_| random.usize(..=tasks)).chain([0, tasks]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        std::thread::scope(|scope| {
            let mut ranges = cuts.windows(2).map(|pair| pair[0]..pair[1]);
            let own = ranges.next_back();
            ranges.for_each(|range| _ = scope.spawn(move || run(range)));
            own.map(run);
        });
    }

    fn allocator(&self) -> Allocator {
        self.allocator
    }
}
