//! What JAX's `memory_analysis`, `cost_analysis` and `as_text` show. Nothing is worked out until it is asked for.
//!
//! PJRT's own way to show a program takes only XLA's IR, and jaxlib asks for that at every compile. So the Python
//! package gets the text from [`plan_text`] instead, naming the executable by its fingerprint.

use super::Executable;
use crate::abi::{NamedValue, Output, Transposed};
use crate::error::Result;
use braze::TensorType;
use braze_runtime::fork::{Lazy, Lock};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// By fingerprint.
static LIVING: Lock<BTreeMap<String, Arc<braze::Executable>>> = Lock::new(BTreeMap::new());

/// A compiled program, which can be found by its fingerprint for as long as this lives.
pub struct Analysis {
    pub compiled: Arc<braze::Executable>,
    /// A serial number, so equal programs do not share one.
    fingerprint: String,
    costs: Lazy<[NamedValue; 6]>,
}

impl Analysis {
    pub fn new(compiled: Arc<braze::Executable>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let fingerprint = COUNT.fetch_add(1, Ordering::Relaxed).to_string();
        LIVING.lock().insert(fingerprint.clone(), Arc::clone(&compiled));
        Self { compiled, fingerprint, costs: Lazy::new() }
    }
}

impl Drop for Analysis {
    fn drop(&mut self) {
        LIVING.lock().remove(&self.fingerprint);
    }
}

pub fn fingerprint(executable: &Executable) -> Result<&str> {
    Ok(&executable.analysis.fingerprint)
}

/// The steps, buffers and kernels of the executable that has this fingerprint, unless it has been destroyed.
pub fn plan_text(fingerprint: &str) -> Option<String> {
    let compiled = LIVING.lock().get(fingerprint).cloned()?;
    Some(format!("Braze plan of {}\n{}", compiled.name(), compiled.listing()))
}

/// But for the parallelism, each step counts once, however often it runs, and with the whole of each of its buffers.
pub fn costs(executable: &Executable) -> Result<Transposed<'_, NamedValue>> {
    let Analysis { compiled, costs, .. } = &executable.analysis;
    Ok(Transposed(costs.get_or_init(|| {
        let plan = compiled.plan();
        let steps = plan.blocks.iter().flatten();
        let operands = steps.clone().flat_map(|step| &plan.operands[step.operands.clone()]);
        let bytes = operands.map(|operand| operand.bytes).fold(0, usize::saturating_add);
        let (flops, transcendentals) = (compiled.cost().flops as usize, compiled.cost().transcendentals as usize);
        let count = |name, figure: usize| NamedValue::integer(name, figure.try_into().unwrap_or(i64::MAX));
        [
            count("flops", flops),
            count("transcendentals", transcendentals),
            count("bytes accessed", bytes),
            count("kernels", plan.scratch_bytes.len()),
            count("steps", steps.count()),
            NamedValue::float("parallelism", plan.estimate().parallelism() as f32),
        ]
    })))
}

pub fn code_bytes(executable: &Executable) -> Result<usize> {
    Ok(executable.analysis.compiled.code_bytes())
}

/// The outputs of `PJRT_Executable_GetCompiledMemoryStats`, in bytes. jaxlib shows garbage for one that is left out.
#[repr(C)]
pub struct MemoryStatistics {
    code: usize,
    arguments: usize,
    results: usize,
    aliased: usize,
    temporaries: usize,
    /// The same five figures for a separate host memory, which Braze does not have.
    host: [usize; 5],
    peak: usize,
    /// With the code.
    total: usize,
    /// The same as the peak, as nothing is freed during a run.
    allocated: usize,
    /// The part of that which outlasts a run, and the part which does not.
    lasting: usize,
    heap: usize,
}

impl Output for MemoryStatistics {
    type Raw = Self;

    fn into_raw(self) -> Self {
        self
    }
}

pub fn memory_statistics(executable: &Executable) -> Result<MemoryStatistics> {
    let compiled = &executable.analysis.compiled;
    let arguments = compiled.parameters().iter().map(TensorType::bytes).sum();
    let results = compiled.results().iter().map(TensorType::bytes).sum();
    let aliased = compiled.donated_parameters().iter().map(|&index| compiled.parameters()[index].bytes()).sum();
    let (code, temporaries) = (compiled.code_bytes(), compiled.temporary_bytes() + compiled.prepared_bytes());
    let lasting = arguments + results - aliased;
    let peak = lasting + temporaries;
    let (total, allocated, heap) = (peak + code, peak, temporaries);
    Ok(MemoryStatistics {
        code,
        arguments,
        results,
        aliased,
        temporaries,
        host: [0; 5],
        peak,
        total,
        allocated,
        lasting,
        heap,
    })
}
