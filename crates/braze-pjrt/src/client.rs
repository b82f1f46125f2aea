//! The plugin as a whole, and `PJRT_Client`, which has no state.

use crate::abi::{Ignored, RawSlice};
use crate::error::{Error, Result};
use crate::named_value::NamedValue;
use braze::STABLEHLO_VERSIONS;
use std::ffi::c_void;

pub const PLATFORM: &str = "braze";

/// Any object will do, as long as its address is not null.
static CLIENT: u8 = 0;

const fn widen([major, minor, patch]: [u32; 3]) -> [i64; 3] {
    [major as i64, minor as i64, patch as i64]
}

/// The host serializes programs for the older of its own version and the current one here.
static ATTRIBUTES: [NamedValue; 2] = [
    NamedValue::list("stablehlo_minimum_version", &const { widen(*STABLEHLO_VERSIONS.start()) }),
    NamedValue::list("stablehlo_current_version", &const { widen(*STABLEHLO_VERSIONS.end()) }),
];

pub fn initialize() -> Result<()> {
    Ok(())
}

pub fn plugin_attributes() -> Result<&'static [NamedValue]> {
    Ok(&ATTRIBUTES)
}

pub fn create(_options: Ignored<RawSlice<c_void>>, _key_value_store: Ignored<[usize; 4]>) -> Result<&'static u8> {
    Ok(&CLIENT)
}

pub fn destroy(_client: Ignored) -> Result<()> {
    Ok(())
}

pub fn platform_name(_client: Ignored) -> Result<&'static str> {
    Ok(PLATFORM)
}

pub fn platform_version(_client: Ignored) -> Result<&'static str> {
    Ok(concat!("Braze ", env!("CARGO_PKG_VERSION")))
}

pub fn process_index(_client: Ignored) -> Result<i32> {
    Ok(0)
}

pub fn default_device_assignment(
    _client: Ignored,
    replicas: i32,
    partitions: i32,
    capacity: usize,
    device_ids: *mut c_void,
) -> Result<()> {
    if (replicas, partitions) != (1, 1) {
        let message = format!("Braze has one device, too few for {replicas} replicas of {partitions} partitions");
        return Err(Error::invalid(message));
    }
    if capacity == 0 || device_ids.is_null() {
        return Err(Error::invalid("there is no room for the device assignment"));
    }
    // SAFETY: the host's array has room for `capacity` ints.
    unsafe { device_ids.cast::<i32>().write(0) };
    Ok(())
}
