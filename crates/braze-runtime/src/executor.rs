//! A plan joined to its machine code, and the memory that each run of it takes.

use crate::run::{self, Run, Watcher};
use crate::threads::{self, Pace, Team};
use crate::verify::verify;
use crate::{Buffer, HostHandler, isolate, memory};
use braze_codegen::{Code, Context, Entry, Generator, Interrupt};
use braze_compiler::plan::{ALIGNMENT, Action, Place, Plan};
use braze_compiler::{Donation, Observer};
use braze_ir::{Error, Graph, Result, TensorType};
use smallvec::SmallVec;
use std::fmt;
use std::sync::{Arc, Mutex};

/// Keeps the scratch memory of two threads out of one pair of cache lines, which processors fetch together.
const SCRATCH_ALIGNMENT: usize = 128;

type Buffers = SmallVec<[Arc<Buffer>; 8]>;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub generator: Generator,
    /// How many threads a run may use, the caller's included.
    pub threads: usize,
    /// Whether the compiler checks each stage's contract.
    pub verify: bool,
}

/// Runs one plan, on any number of threads at once.
pub struct Executor {
    plan: Plan,
    /// By kernel. They point into `code`.
    entries: Vec<Entry>,
    code: Code,
    threads: usize,
    /// By block, or none at all on one thread.
    paces: Vec<Option<Mutex<Pace>>>,
    /// The size of each thread's scratch memory, which follows the arena.
    scratch_stride: usize,
    scratch_start: usize,
    temporary_bytes: usize,
    /// Those, with the arguments and the results that do not reuse one.
    peak_bytes: usize,
}

impl Executor {
    /// The observer hears the compiler's stages, and then `assembly`.
    pub fn compile(graph: &Graph, donations: &[Donation], settings: Settings, observe: Observer<'_>) -> Result<Self> {
        let Settings { generator, threads, verify } = settings;
        let (vector_bytes, library_products) = (generator.vector_bytes(), library_multiplies_faster(generator));
        let settings = braze_compiler::Settings { vector_bytes, library_products, verify };
        let plan = braze_compiler::compile(graph, donations, settings, observe)?;
        // SAFETY: the compiler's plans keep their contract.
        let executor = unsafe { Self::load(plan, generator, threads) }?;
        let listing = fmt::from_fn(|f| match Code::listing(generator, &executor.plan.kernels) {
            Ok(listing) => f.write_str(&listing),
            Err(error) => writeln!(f, "no listing: {error}"),
        });
        observe("assembly", &listing);
        Ok(executor)
    }

    /// # Safety
    /// The plan must keep the contract in its documentation. In particular each kernel stays within its operands and
    /// its scratch memory, writes only results and the arena, and has independent tiles.
    pub unsafe fn load(plan: Plan, generator: Generator, threads: usize) -> Result<Self> {
        verify(&plan)?;
        let code = Code::generate(generator, &plan.kernels)?;
        let entries = (0..plan.kernels.len()).map(|kernel| code.entry(kernel)).collect();
        let scratch_bytes = plan.kernels.iter().map(|kernel| kernel.scratch_bytes).max().unwrap_or(0);
        let scratch_stride = scratch_bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        let scratch_start = plan.arena_bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        let shares_a_kernel = plan.blocks.iter().flatten().any(|step| match step.action {
            Action::Kernel { tiles, work, .. } => threads::may_share(tiles, work),
            _ => false,
        });
        let temporary_bytes = scratch_start + scratch_stride * if shares_a_kernel { threads.max(1) } else { 1 };
        let fresh_results = plan.results.iter().zip(&plan.donors).filter(|(_, donor)| donor.is_none());
        let tensors = plan.parameters.iter().chain(fresh_results.map(|(ty, _)| ty));
        let peak_bytes = tensors.map(TensorType::bytes).fold(temporary_bytes, usize::saturating_add);
        let paces = if threads > 1 { Pace::of_blocks(&plan) } else { Vec::new() };
        Ok(Self { plan, entries, code, threads, paces, scratch_stride, scratch_start, temporary_bytes, peak_bytes })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn code_bytes(&self) -> usize {
        self.code.bytes()
    }

    /// The arena and every thread's scratch memory.
    pub fn temporary_bytes(&self) -> usize {
        self.temporary_bytes
    }

    /// Fails, as a run would, if the machine has too little memory for one.
    #[inline]
    pub fn check_memory(&self) -> Result<()> {
        memory::check(self.peak_bytes, "the program's arguments, results and temporaries")
    }

    /// Gives the results. A donor is overwritten if nothing else holds it, and copied otherwise.
    ///
    /// The interrupt is heard after each trip of a loop and each large step. A run that it stops fails.
    pub fn run(&self, arguments: impl IntoIterator<Item = Arc<Buffer>>, interrupt: Interrupt) -> Result<Buffers> {
        self.run_watched(arguments, interrupt, None, &mut ())
    }

    /// As [`Executor::run`], handing host calls to `host` and telling `watcher` of each step.
    pub fn run_watched(
        &self,
        arguments: impl IntoIterator<Item = Arc<Buffer>>,
        interrupt: Interrupt,
        host: Option<&HostHandler>,
        watcher: &mut impl Watcher,
    ) -> Result<Buffers> {
        self.check_memory()?;
        isolate(|| {
            let mut arguments: Buffers = arguments.into_iter().collect();
            let sizes = arguments.iter().map(|argument| argument.len());
            if !sizes.eq(self.plan.parameters.iter().map(TensorType::bytes)) {
                return Err(Error::invalid("the arguments do not have the sizes of the plan's parameters"));
            }
            let team = Team::new(self.threads);
            let mut results = Buffers::new();
            for (ty, donor) in self.plan.results.iter().zip(&self.plan.donors) {
                results.push(match *donor {
                    Some(donor) => take_over(&mut arguments[donor], &team)?,
                    None => Arc::new(Buffer::new(ty.bytes())?),
                });
            }
            let temporary = (self.temporary_bytes > 0).then(|| Buffer::new(self.temporary_bytes)).transpose()?;
            let arena = temporary.as_ref().map_or(std::ptr::without_provenance_mut(ALIGNMENT), Buffer::address);
            let addresses = self.addresses(&arguments, &results, arena);
            let run = Run {
                plan: &self.plan,
                entries: &self.entries,
                addresses: &addresses,
                context: Context::new(arena.wrapping_add(self.scratch_start), interrupt),
                scratch_stride: self.scratch_stride,
                team: &team,
                paces: &self.paces,
                host,
            };
            // SAFETY: the plan keeps its contract, every buffer has the size that it states and outlives the call, and
            // nothing outside this function holds a result or the temporary memory.
            unsafe { run.program(watcher) }?;
            Ok(results)
        })
    }

    fn addresses(&self, arguments: &[Arc<Buffer>], results: &[Arc<Buffer>], arena: *mut u8) -> SmallVec<[*mut u8; 16]> {
        let addresses = self.plan.operands.iter().map(|operand| match operand.place {
            Place::Parameter(index) => arguments[index].address(),
            Place::Result(index) => results[index].address(),
            Place::Constant(index) => self.plan.constants[index].bytes().as_ptr().cast_mut(),
            Place::Arena(offset) => arena.wrapping_add(offset),
        });
        addresses.collect()
    }
}

/// The library has the machine's widest vectors, and a finely scheduled inner loop where Cranelift has none.
fn library_multiplies_faster(generator: Generator) -> bool {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return true;
    }
    generator != Generator::Avx2
}

/// A buffer with the donor's contents that nothing outside the run holds.
fn take_over(donor: &mut Arc<Buffer>, team: &Team) -> Result<Arc<Buffer>> {
    if Arc::get_mut(donor).is_some() {
        return Ok(Arc::clone(donor));
    }
    let copy = Buffer::new(donor.len())?;
    // SAFETY: both buffers have this length, and the copy is ours alone.
    unsafe { run::copy(donor.address(), copy.address(), donor.len(), team) };
    Ok(Arc::new(copy))
}
