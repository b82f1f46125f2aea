//! Turns scheduled tasks into a plan: gives every buffer a place, and every distinct kernel a number.

mod arena;
mod lending;
mod overlap;

use crate::estimate;
use crate::kernel::{Binding, Kernel, Statement};
use crate::schedule::KernelBody;
use arena::Packer;
use braze_fusion::stage::{BufferId, Expr};
use braze_fusion::task::{Buffers, Library, Program, Task, Use, UsesBuffers, Work};
use braze_ir::{Metadata, Result};
use braze_machine::Caches;
use braze_plan::{Action, BlockId, Estimate, LibraryCall, Operand, Operands, Place, Plan, RowOrder, Step};
use overlap::Footprint;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt;

/// A plan without its kernels and its signature, and the kernels, not yet lowered.
pub struct Assembly {
    pub plan: Plan,
    pub kernels: Vec<Kernel>,
    /// By operand of the plan: why its buffer exists.
    pub reasons: Vec<&'static str>,
}

impl fmt::Display for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.explained(&self.reasons).fmt(f)?;
        self.kernels.iter().enumerate().try_for_each(|(number, kernel)| write!(f, "\nkernel {number}:\n{kernel}"))
    }
}

pub fn assemble(program: Program<KernelBody>, caches: Caches) -> Result<Assembly> {
    let users = count_users(&program);
    let Program { buffers, constants, functions } = program;
    let mut assembler = Assembler {
        users,
        buffers: &buffers,
        caches,
        arena: Packer::default(),
        operands: Vec::new(),
        uses: Vec::new(),
        pinned_steps: 0,
        blocks: Vec::new(),
        function_blocks: Vec::new(),
        kernels: FxHashMap::default(),
    };
    let mut callee_operands = 0;
    for tasks in functions {
        callee_operands = assembler.operands.len();
        let block = assembler.block(tasks)?;
        assembler.function_blocks.push(block);
    }
    // A callee may run at any time, so its buffers are in use from where it is written down to the end.
    for position in 0..callee_operands {
        assembler.touch(assembler.operands[position]);
    }

    let Assembler { arena, operands, blocks, kernels, .. } = assembler;
    let (offsets, arena_bytes) = arena.pack(caches.aliasing_bytes)?;
    let reasons = operands.iter().map(|&id| buffers[id].reason).collect();
    let operand = |id| Operand {
        place: buffers[id].place.unwrap_or_else(|| Place::Arena(offsets[&id])),
        bytes: buffers[id].bytes(),
    };
    let operands = operands.into_iter().map(operand).collect();
    let mut kernels: Vec<(Kernel, usize)> = kernels.into_iter().collect();
    kernels.sort_unstable_by_key(|(_, number)| *number);
    let plan = Plan { constants, arena_bytes, operands, blocks, ..Plan::default() };
    Ok(Assembly { plan, kernels: kernels.into_iter().map(|(kernel, _)| kernel).collect(), reasons })
}

/// By buffer: 1 if just one kernel uses it and nothing else does, and otherwise some other number.
fn count_users(program: &Program<KernelBody>) -> Vec<u32> {
    let mut users = vec![0u32; program.buffers.iter().count()];
    let mut latest = vec![0; users.len()];
    for (number, task) in (1..).zip(program.tasks()) {
        match &task.work {
            Work::Compute(loops) => loops.each_use(&mut |buffer, _| {
                users[buffer.index()] += u32::from(std::mem::replace(&mut latest[buffer.index()], number) != number);
            }),
            Work::While { carries, predicate, .. } => {
                carries.iter().for_each(|carry| users[carry.buffer.index()] += 2);
                users[predicate.index()] += 2;
            }
            Work::Case { selector, .. } => users[selector.index()] += 2,
            Work::Pipeline(_) | Work::Library(_) | Work::Barrier(_) | Work::Call { .. } => {
                task.each_use(&mut |buffer, _| users[buffer.index()] += 2)
            }
        }
    }
    users
}

/// How often a step runs its blocks.
fn likely_trips(work: &Work<KernelBody>) -> f64 {
    let Work::While { trips, body, .. } = work else { return 1.0 };
    let chunk_trips = body.iter().find_map(|task| match &task.work {
        Work::Compute(loops) => loops.chunk_trips,
        _ => None,
    });
    trips.likely() as f64 / chunk_trips.unwrap_or(1) as f64
}

/// How far assembly has come.
#[derive(Clone, Copy)]
struct Mark {
    operands: usize,
    pinned_steps: usize,
    time: usize,
}

/// A loop may store its carries whether or not a stage does.
fn written_buffers(loops: &KernelBody) -> FxHashSet<BufferId> {
    let mut written = FxHashSet::default();
    Statement::all(&loops.body).for_each(|statement| match statement {
        Statement::Nest(nest) => written.extend(nest.stage.stores.iter().map(|store| store.buffer)),
        Statement::While { carries, .. } => written.extend(carries.iter().map(|carry| carry.buffer)),
        Statement::Case { .. } | Statement::Scope { .. } => {}
    });
    written
}

struct Assembler<'a> {
    buffers: &'a Buffers,
    caches: Caches,
    users: Vec<u32>,
    arena: Packer,
    operands: Vec<BufferId>,
    /// By operand.
    uses: Vec<Use>,
    /// How many steps so far must run on the calling thread, and in their turn.
    pinned_steps: usize,
    blocks: Vec<Vec<Step>>,
    function_blocks: Vec<BlockId>,
    kernels: FxHashMap<Kernel, usize>,
}

impl Assembler<'_> {
    fn touch(&mut self, buffer: BufferId) {
        if self.buffers[buffer].place.is_none() {
            self.arena.touch(buffer, self.buffers[buffer].bytes());
        }
    }

    fn add_operands(&mut self, buffers: &[BufferId], is_written: impl Fn(&BufferId) -> bool) -> Operands {
        self.uses.extend(buffers.iter().map(|buffer| if is_written(buffer) { Use::Write } else { Use::Read }));
        self.arena.next_step();
        buffers.iter().for_each(|&buffer| self.touch(buffer));
        self.operands.extend(buffers);
        self.operands.len() - buffers.len()..self.operands.len()
    }

    fn block(&mut self, mut tasks: Vec<Task<KernelBody>>) -> Result<BlockId> {
        let lent = lending::arrange(&mut tasks, self.buffers, &self.users);
        let (mut steps, mut marks) = (Vec::with_capacity(tasks.len()), vec![self.mark()]);
        for (Task { work, metadata: Metadata { location, traps }, label }, lent) in tasks.into_iter().zip(lent) {
            let trips = likely_trips(&work);
            let (action, operands) = self.action(work)?;
            lent.inspect(|&buffer| self.touch(buffer));
            let estimate = self.estimate(&action, &operands).repeated(trips);
            steps.push(Step { action, operands, location, traps, label, estimate, overlap: None });
            marks.push(self.mark());
        }
        self.add_overlaps(&mut steps, &marks);
        self.blocks.push(steps);
        Ok(self.blocks.len() - 1)
    }

    fn mark(&self) -> Mark {
        Mark { operands: self.operands.len(), pinned_steps: self.pinned_steps, time: self.arena.time() }
    }

    /// There is a mark before each step, and one after the last.
    fn add_overlaps(&mut self, steps: &mut [Step], marks: &[Mark]) {
        let footprint = |position: usize| {
            let [before, after] = [marks[position], marks[position + 1]];
            let range = || before.operands..after.operands;
            let is_pinned = after.pinned_steps > before.pinned_steps;
            Footprint { operands: &self.operands[range()], uses: &self.uses[range()], is_pinned }
        };
        overlap::find(steps, footprint, self.buffers);
        for (position, step) in steps.iter().enumerate() {
            if let Some(overlap) = &step.overlap {
                let [before, after] = [marks[position], marks[position + overlap.waits.len()]];
                self.arena.hold(&self.operands[before.operands..after.operands], before.time + 1, after.time);
            }
        }
    }

    /// Of one trip, if it is a loop.
    fn estimate(&self, action: &Action, operands: &Operands) -> Estimate {
        let mut sizes = self.operands[operands.clone()].iter().map(|&buffer| self.buffers[buffer].bytes());
        let of_block = |&block: &BlockId| Estimate::of(&self.blocks[block]);
        match action {
            &Action::Kernel { tiles, work, .. } => estimate::tiles(work as f64, tiles),
            Action::Library(call) => estimate::library(call, sizes.fold(0, usize::saturating_add)),
            Action::Copy => estimate::copy(sizes.next().unwrap_or(0)),
            Action::While { condition, body } => of_block(condition) + of_block(body),
            Action::Case(branches) => {
                let most = branches.iter().map(of_block).max_by(|a, b| a.work.total_cmp(&b.work)).unwrap_or_default();
                // Work that may be left out altogether is mostly there for a rare case, as beside Winograd's form.
                const SELDOM: f64 = 1.0 / 16.0;
                most.repeated(if branches.iter().any(|branch| of_block(branch).work == 0.0) { SELDOM } else { 1.0 })
            }
            Action::Call(callee) => of_block(callee),
        }
    }

    fn action(&mut self, work: Work<KernelBody>) -> Result<(Action, Operands)> {
        Ok(match work {
            Work::Compute(loops) => {
                let written = written_buffers(&loops);
                let (action, arguments) = match self.as_copy(&loops) {
                    Some(buffers) => (Action::Copy, buffers.to_vec()),
                    None => self.kernel(loops)?,
                };
                (action, self.add_operands(&arguments, |buffer| written.contains(buffer)))
            }
            Work::Barrier(_) | Work::Pipeline(_) => unreachable!("scheduling ends these"),
            Work::Library(library) => {
                let Library { mut call, inputs, outputs, comparator } = *library;
                if let (LibraryCall::Sort { order, .. }, Some(stage)) = (&mut call, comparator) {
                    *order = RowOrder::Comparator(self.number(Kernel::serial(stage)));
                }
                let is_pure =
                    matches!(call, LibraryCall::Matmul { .. } | LibraryCall::Sort { .. } | LibraryCall::Op { .. });
                self.pinned_steps += usize::from(!is_pure);
                let operands = self.add_operands(&[&inputs[..], &outputs].concat(), |buffer| outputs.contains(buffer));
                (Action::Library(Box::new(call)), operands)
            }
            Work::While { carries, condition, predicate, body, .. } => {
                // Nothing before the loop need have written a carry.
                self.arena.next_step();
                carries.iter().for_each(|carry| self.touch(carry.buffer));
                self.arena.enter_loop();
                let condition = self.block(condition)?;
                let operands = self.add_operands(&[predicate], |_| false);
                let body = self.block(body)?;
                self.arena.leave_loop();
                (Action::While { condition, body }, operands)
            }
            Work::Case { selector, branches } => {
                let operands = self.add_operands(&[selector], |_| false);
                let blocks = branches.into_iter().map(|branch| self.block(branch)).collect::<Result<_>>()?;
                (Action::Case(blocks), operands)
            }
            Work::Call { function, .. } => {
                // All calls of a function use the same buffers.
                self.pinned_steps += 1;
                (Action::Call(self.function_blocks[function]), self.add_operands(&[], |_| false))
            }
        })
    }

    /// The source and the target, if all that the loops do is to copy one whole buffer to another.
    fn as_copy(&self, loops: &KernelBody) -> Option<[BufferId; 2]> {
        let [Statement::Nest(nest)] = &loops.body[..] else { return None };
        let ([(Expr::Load(source, index), _)], [store]) = (&nest.stage.exprs[..], &nest.stage.stores[..]) else {
            return None;
        };
        let is_whole = |buffer: BufferId| self.buffers[buffer].elements == nest.stage.points();
        (*index == store.index && *source != store.buffer && is_whole(*source) && is_whole(store.buffer))
            .then_some([*source, store.buffer])
    }

    fn number(&mut self, kernel: Kernel) -> usize {
        let next = self.kernels.len();
        *self.kernels.entry(kernel).or_insert(next)
    }

    /// How much scratch memory a buffer takes, if only these loops use it and it is small enough.
    fn scratch_bytes(&self, id: BufferId, loops: &KernelBody) -> Option<usize> {
        if let Some(area) = loops.areas.iter().find(|area| area.buffer == id) {
            return Some(area.bytes);
        }
        let (buffer, is_private) = (&self.buffers[id], self.buffers[id].place.is_none() && self.users[id.index()] == 1);
        match loops.tiling {
            _ if !is_private => None,
            // Every thread has scratch memory of its own, so larger temporaries go to the arena.
            None => Some(buffer.bytes()).filter(|&bytes| bytes <= self.caches.l1_bytes),
            Some(tiling) => {
                loops.row_buffers.contains(&id).then(|| buffer.bytes() / tiling.rows * tiling.rows_per_tile)
            }
        }
    }

    fn pack_scratch(&self, statements: &[Statement], loops: &KernelBody, packer: &mut Packer) {
        let touch = |packer: &mut Packer, buffer| {
            if let Some(bytes) = self.scratch_bytes(buffer, loops) {
                packer.touch(buffer, bytes);
            }
        };
        for statement in statements {
            packer.next_step();
            match statement {
                Statement::Nest(nest) => nest.stage.each_use(&mut |buffer, _| touch(packer, buffer)),
                Statement::While { carries, condition, predicate, body, .. } => {
                    carries.iter().for_each(|carry| touch(packer, carry.buffer));
                    packer.enter_loop();
                    self.pack_scratch(condition, loops, packer);
                    touch(packer, *predicate);
                    self.pack_scratch(body, loops, packer);
                    carries.iter().for_each(|carry| touch(packer, carry.buffer));
                    packer.leave_loop();
                }
                Statement::Scope { body, .. } => {
                    packer.enter_loop();
                    self.pack_scratch(body, loops, packer);
                    packer.leave_loop();
                }
                Statement::Case { selector, branches } => {
                    touch(packer, *selector);
                    branches.iter().for_each(|branch| self.pack_scratch(branch, loops, packer));
                }
            }
        }
    }

    /// Numbers the buffers in order of appearance, so that equal loops over different buffers are one kernel.
    fn kernel(&mut self, mut loops: KernelBody) -> Result<(Action, Vec<BufferId>)> {
        let mut packer = Packer::default();
        self.pack_scratch(&loops.body, &loops, &mut packer);
        let (offsets, scratch_bytes) = packer.pack(self.caches.aliasing_bytes)?;

        for statement in &mut loops.body {
            if let Statement::Nest(nest) = statement {
                nest.schedule.prefetches.retain(|prefetch| !offsets.contains_key(&prefetch.buffer));
            }
        }

        let (mut bindings, mut arguments, mut local_ids) = (Vec::new(), Vec::new(), FxHashMap::default());
        let mut rename = |id: BufferId| {
            *local_ids.entry(id).or_insert_with(|| {
                bindings.push(match (offsets.get(&id), loops.tiling) {
                    (Some(&offset), Some(tiling)) => {
                        let area = loops.areas.iter().find(|area| area.buffer == id);
                        let row_bytes = area.map_or(self.buffers[id].bytes() / tiling.rows, |area| area.row_bytes);
                        Binding::Tile { offset, row_bytes }
                    }
                    (Some(&offset), None) => Binding::Scratch { offset },
                    (None, _) => {
                        arguments.push(id);
                        Binding::Argument(arguments.len() - 1)
                    }
                });
                BufferId(bindings.len() as u32 - 1)
            })
        };
        Statement::rename_buffers(&mut loops.body, &mut rename);
        let kernel = self.number(Kernel { bindings, scratch_bytes, tiling: loops.tiling, body: loops.body });
        let (tiles, parts) = loops.tiling.map_or((1, 1), |tiling| (tiling.tiles(), tiling.parts()));
        Ok((Action::Kernel { kernel, tiles, parts, work: loops.work as u64 }, arguments))
    }
}
