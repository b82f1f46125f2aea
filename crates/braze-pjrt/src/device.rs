//! `PJRT_Device`, which is its own `PJRT_DeviceDescription`.
//!
//! There is only one, so the answer to a question about it does not depend on which object is asked.

use crate::abi::{Ignored, Transposed};
use crate::client::PLATFORM;
use crate::error::{Error, Result};
use crate::named_value::NamedValue;

/// All of the cores that the process may use.
pub struct Device {
    id: i32,
}

static DEVICE: Device = Device { id: 0 };
static DEVICES: [&Device; 1] = [&DEVICE];

/// The owner and deleter that follow static data in a struct. Hosts call the deleter without checking it for null.
#[repr(C)]
pub struct Unowned {
    owner: usize,
    deleter: extern "C" fn(usize),
}

pub const UNOWNED: Unowned = {
    extern "C" fn keep(_owner: usize) {}
    Unowned { owner: 0, deleter: keep }
};

pub fn device(_object: Ignored) -> Result<&'static Device> {
    Ok(&DEVICE)
}

pub fn devices(_object: Ignored) -> Result<&'static [&'static Device]> {
    Ok(&DEVICES)
}

pub fn look_up(_client: Ignored, id: i32) -> Result<&'static Device> {
    if id != DEVICE.id {
        return Err(Error::invalid(format!("Braze has no device {id}, only device {}", DEVICE.id)));
    }
    Ok(&DEVICE)
}

/// The number of the device, or of its process.
pub fn index(_object: Ignored) -> Result<i32> {
    Ok(0)
}

pub fn is_addressable(_device: Ignored) -> Result<bool> {
    Ok(true)
}

pub fn attributes(_device: Ignored) -> Result<(&'static [NamedValue], Unowned)> {
    Ok((&[], UNOWNED))
}

pub fn description_attributes(_device: Ignored) -> Result<Transposed<'static, NamedValue>> {
    Ok(Transposed(&[]))
}

pub fn kind(_device: Ignored) -> Result<&'static str> {
    Ok(PLATFORM)
}

/// What Python's `str` shows.
pub fn debug_string(_device: Ignored) -> Result<&'static str> {
    Ok("braze:0")
}

/// What Python's `repr` shows.
pub fn to_string(_device: Ignored) -> Result<&'static str> {
    Ok("BrazeDevice(id=0)")
}
