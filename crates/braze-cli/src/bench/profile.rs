//! Times each step of a plan as it runs.

use braze_compiler::plan::{Action, BlockId, LibraryCall, Plan, Step};
use braze_runtime::Watcher;
use std::time::{Duration, Instant};

/// Loops can take any number of steps. The timeline keeps the first so many, and the loops that they are in.
pub const MAX_SPANS: usize = 100_000;

/// The sum of the times that a step was taken.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub time: Duration,
    pub calls: u64,
}

/// One time that a step was taken.
pub struct Span {
    pub block: BlockId,
    pub step: usize,
    pub start: Instant,
    pub time: Duration,
}

pub struct Profile {
    /// By block and step.
    pub costs: Vec<Vec<Cost>>,
    pub spans: Vec<Span>,
    /// How many steps have started.
    pub started: usize,
    /// When each step that is under way started, and whether it is to have a span.
    open: Vec<(Instant, bool)>,
}

impl Profile {
    pub fn new(plan: &Plan) -> Self {
        let costs = plan.blocks.iter().map(|block| vec![Cost::default(); block.len()]).collect();
        Self { costs, spans: Vec::new(), started: 0, open: Vec::new() }
    }
}

impl Watcher for Profile {
    fn start(&mut self) {
        self.started += 1;
        self.open.push((Instant::now(), self.started <= MAX_SPANS));
    }

    fn finish(&mut self, block: BlockId, step: usize) {
        let (start, has_span) = self.open.pop().expect("a step starts before it finishes");
        let (time, cost) = (start.elapsed(), &mut self.costs[block][step]);
        *cost = Cost { time: cost.time + time, calls: cost.calls + 1 };
        if has_span {
            self.spans.push(Span { block, step, start, time });
        }
    }
}

/// Whether the step's time is that of other steps.
pub fn is_control(step: &Step) -> bool {
    matches!(step.action, Action::While { .. } | Action::Case(_) | Action::Call(_))
}

/// Kernels have the numbers that `braze show` gives them.
pub fn name(step: &Step) -> String {
    match &step.action {
        Action::Kernel { kernel, .. } => format!("kernel {kernel}"),
        Action::Library(call) => match &**call {
            LibraryCall::Product { batch, m, k, n, .. } => match batch.iter().product() {
                1usize => format!("product {m}x{k} by {k}x{n}"),
                count => format!("{count} products {m}x{k} by {k}x{n}"),
            },
            LibraryCall::Sort { rows, length, .. } => format!("sort {rows}x{length}"),
            LibraryCall::TopK { rows, length, k, .. } => format!("top {k} of {rows}x{length}"),
            LibraryCall::Linalg { op, .. } => op.name().to_owned(),
            LibraryCall::Host { .. } => "callback".to_owned(),
            LibraryCall::Custom(call) => call.target.clone(),
            LibraryCall::Fft { input, .. } => format!("fft of {input}"),
        },
        Action::Copy => "copy".to_owned(),
        Action::While { .. } => "while".to_owned(),
        Action::Case(_) => "case".to_owned(),
        Action::Call(_) => "call".to_owned(),
    }
}

/// The innermost line of the source that the step comes from, or nothing if the program does not say.
pub fn source(step: &Step) -> String {
    match step.location.frames().next() {
        Some(frame) if frame.function.is_empty() => format!("{}:{}", frame.file, frame.line),
        Some(frame) => format!("{}:{} in {}", frame.file, frame.line, frame.function),
        None => String::new(),
    }
}
