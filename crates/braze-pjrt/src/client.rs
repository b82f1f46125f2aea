//! The plugin as a whole, and `PJRT_Client`. A client has no state and one device, which stands for it.

use crate::abi::Ignored;
use crate::device::{self, Device};
use crate::error::{Error, Result};
use crate::named_value::NamedValue;
use braze::STABLEHLO_VERSIONS;
use std::ffi::c_void;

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

/// With the option `platform` set to `cpu`, the client goes by that name. Options that are not Braze's are ignored.
pub fn create(options: &[NamedValue], _key_value_store: Ignored<[usize; 4]>) -> Result<&'static Device> {
    let mut client = &device::BRAZE;
    for option in options {
        match option.name()? {
            b"platform" => client = Device::of_platform(option.as_string()?)?,
            // Each process would take itself for the whole job.
            b"num_nodes" if option.as_integer()? > 1 => {
                let count = option.as_integer()?;
                return Err(Error::unimplemented(format!("Braze runs in one process, and this job has {count}")));
            }
            _ => {}
        }
    }
    Ok(client)
}

/// A host in a distributed job tells every client which processes are alive, and aborts if one does not listen.
pub fn hear_of_processes(_client: Ignored) -> Result<()> {
    Ok(())
}

pub fn destroy(_client: Ignored) -> Result<()> {
    Ok(())
}

pub fn platform_name(client: &Device) -> Result<&'static str> {
    Ok(client.platform)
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
