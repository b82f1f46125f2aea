//! Finds room for the buffer into which faer packs the factors of a product.
//!
//! faer allocates one in each thread, at its first large product, and aborts if it cannot. Little of it is ever
//! touched, so only a [ration](memory::is_rationed) of address space can make that fail.

use crate::memory;
use crate::threads::Team;
use braze_ir::Result;
use braze_library::{Layout, Product};
use std::cell::Cell;
use std::fs;
use std::sync::LazyLock;

/// faer takes twice the machine's level 3 caches, or a multiple of the level 2 cache where that is more.
static BUFFER_BYTES: LazyLock<usize> = LazyLock::new(|| {
    const LEAST_BYTES: usize = 16 << 20;
    LEAST_BYTES.max(2 * (0..).map_while(share_of_level_3).sum::<usize>())
});

/// What glibc reserves for a thread when that first allocates.
const THREAD_HEAP_BYTES: usize = 64 << 20;

/// Has faer allocate the calling thread's buffer now, if there is room for it.
pub(crate) fn allocate_for_caller() -> Result<()> {
    /// Too large for faer to multiply without packing.
    const SIDE: usize = 64;
    thread_local! {
        static IS_ALLOCATED: Cell<bool> = const { Cell::new(false) };
    }
    if !IS_ALLOCATED.get() {
        memory::make_room(*BUFFER_BYTES, "the packing buffer of matrix products")?;
        let layout = Layout { offset: 0, batch_strides: &[], row_stride: SIDE, column_stride: 1 };
        let product = Product { batch: &[], m: SIDE, k: SIDE, n: SIDE, factors: [layout; 2] };
        let (zeros, mut result) = (vec![0.0; SIDE * SIDE], vec![0.0; SIDE * SIDE]);
        IS_ALLOCATED.set(product.run_f32([&zeros; 2], &mut result, &Team::new(1)).is_ok());
    }
    Ok(())
}

/// Whether this many helpers could each allocate theirs.
pub(crate) fn has_room_for(helpers: usize) -> bool {
    memory::has_room(helpers * (*BUFFER_BYTES + THREAD_HEAP_BYTES))
}

fn share_of_level_3(processor: usize) -> Option<usize> {
    let read = |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{processor}/cache/index3/{name}")).ok();
    let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
    let sharers: u32 =
        read("shared_cpu_map")?.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
    (kibibytes << 10).checked_div(sharers as usize)
}
