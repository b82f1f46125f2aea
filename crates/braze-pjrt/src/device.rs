//! `PJRT_Device`, which is its own `PJRT_DeviceDescription`.

use crate::abi::{Ignored, Transposed};
use crate::error::{Error, Result};
use crate::memory::{self, Memory};
use crate::named_value::NamedValue;

/// All of the cores that the process may use, under one of two names.
pub struct Device {
    pub platform: &'static str,
    /// Checkpoints, such as Orbax's, find their device again by this. So the cpu's is that of XLA's first.
    label: &'static str,
    /// The list of its client's devices.
    pub itself: [&'static Device; 1],
    pub memories: [&'static Memory; 3],
}

pub static BRAZE: Device = Device::new("braze", "braze:0", &BRAZE, &memory::OF_BRAZE);
pub static CPU: Device = Device::new("cpu", "cpu:0", &CPU, &memory::OF_CPU);

impl Device {
    const fn new(
        platform: &'static str,
        label: &'static str,
        itself: &'static Device,
        memories: &'static [Memory; 3],
    ) -> Self {
        Self { platform, label, itself: [itself], memories: memories.each_ref() }
    }

    pub fn of_platform(name: &[u8]) -> Result<&'static Device> {
        let found = [&BRAZE, &CPU].into_iter().find(|device| device.platform.as_bytes() == name);
        found.ok_or_else(|| Error::invalid(format!("the platform must be braze or cpu, not {}", name.escape_ascii())))
    }

    /// The memory that a host has named, or else the default one.
    pub fn memory(&self, named: Option<&Memory>) -> &'static Memory {
        self.memories[named.map_or(0, Memory::index)]
    }
}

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

pub fn device(device: &Device) -> Result<&Device> {
    Ok(device)
}

pub fn devices(client: &Device) -> Result<&[&'static Device]> {
    Ok(&client.itself)
}

pub fn look_up(client: &Device, id: i32) -> Result<&Device> {
    if id != 0 {
        return Err(Error::invalid(format!("Braze has no device {id}, only device 0")));
    }
    Ok(client)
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

pub fn kind(device: &Device) -> Result<&'static str> {
    Ok(device.platform)
}

/// What Python's `str` shows.
pub fn debug_string(device: &Device) -> Result<&'static str> {
    Ok(device.label)
}

/// What Python's `repr` shows.
pub fn to_string(_device: Ignored) -> Result<&'static str> {
    Ok("BrazeDevice(id=0)")
}
