//! The table of functions that a host gets, in the order of `PJRT_Api` 0.114.

use crate::abi::{self, Header};
use crate::buffer::{self, Buffer};
use crate::error::{self, Error, Result};
use crate::executable::{self, Executable, LoadedExecutable};
use crate::extensions::{self, Extension};
use crate::{analysis, client, device, event, execute, memory, serialization, transfer, view};

const SLOT_COUNT: usize = 138;

pub type Slot = unsafe extern "C" fn(*mut Header) -> Option<Box<Error>>;

/// `PJRT_Api`.
#[repr(C)]
pub struct Api {
    struct_size: usize,
    extensions: &'static Extension,
    version: Version,
    slots: [Slot; SLOT_COUNT],
}

#[repr(C)]
struct Version {
    header: Header,
    major: i32,
    minor: i32,
}

pub static API: Api = Api {
    struct_size: size_of::<Api>(),
    extensions: extensions::FIRST,
    version: Version { header: Header::of::<Version>(), major: 0, minor: 114 },
    slots: SLOTS,
};

pub fn destroy<T>(object: Option<Box<T>>) -> Result<()> {
    drop(object);
    Ok(())
}

/// Hosts call a slot without checking it for null, so one that names no function answers UNIMPLEMENTED.
macro_rules! slot {
    ($name:ident) => {
        slot!($name, || Err::<(), _>(Error::unimplemented(concat!("Braze lacks PJRT_", stringify!($name)))))
    };
    ($name:ident, $function:expr) => {{
        unsafe extern "C" fn entry(arguments: *mut Header) -> Option<Box<Error>> {
            // SAFETY: the host passes this slot's argument struct, which the function's signature mirrors.
            unsafe { abi::call(stringify!($name), $function, arguments) }
        }
        entry
    }};
}

pub(crate) use slot;

macro_rules! slots {
    ($($name:ident $(=> $function:expr)?,)*) => {
        const SLOTS: [Slot; SLOT_COUNT] = [$(slot!($name $(, $function)?),)*];
    };
}

slots! {
    Error_Destroy => destroy::<Error>,
    Error_Message => error::message,
    Error_GetCode => error::code,
    Plugin_Initialize => client::initialize,
    Plugin_Attributes => client::plugin_attributes,
    Event_Destroy => event::destroy,
    Event_IsReady => event::is_ready,
    Event_Error => event::outcome,
    Event_Await => event::outcome,
    Event_OnReady => event::on_ready,
    Client_Create => client::create,
    Client_Destroy => client::destroy,
    Client_PlatformName => client::platform_name,
    Client_ProcessIndex => client::process_index,
    Client_PlatformVersion => client::platform_version,
    Client_Devices => device::devices,
    Client_AddressableDevices => device::devices,
    Client_LookupDevice => device::look_up,
    Client_LookupAddressableDevice => device::look_up,
    Client_AddressableMemories => memory::all,
    Client_Compile => executable::compile,
    Client_DefaultDeviceAssignment => client::default_device_assignment,
    Client_BufferFromHostBuffer => transfer::from_host,
    DeviceDescription_Id => device::index,
    DeviceDescription_ProcessIndex => device::index,
    DeviceDescription_Attributes => device::description_attributes,
    DeviceDescription_Kind => device::kind,
    DeviceDescription_DebugString => device::debug_string,
    DeviceDescription_ToString => device::to_string,
    Device_GetDescription => device::device,
    Device_IsAddressable => device::is_addressable,
    Device_LocalHardwareId => device::index,
    Device_AddressableMemories => memory::all,
    Device_DefaultMemory => memory::default,
    Device_MemoryStats,
    Memory_Id => memory::id,
    Memory_Kind => memory::kind,
    Memory_DebugString => memory::kind,
    Memory_ToString => memory::kind,
    Memory_AddressableByDevices => memory::devices,
    Executable_Destroy => destroy::<Executable>,
    Executable_Name => executable::name,
    Executable_NumReplicas => executable::copies,
    Executable_NumPartitions => executable::copies,
    Executable_NumOutputs => executable::output_count,
    Executable_SizeOfGeneratedCodeInBytes => analysis::code_bytes,
    Executable_GetCostAnalysis => analysis::costs,
    Executable_OutputMemoryKinds => executable::output_memory_kinds,
    Executable_OptimizedProgram,
    Executable_Serialize => serialization::serialize,
    LoadedExecutable_Destroy => destroy::<LoadedExecutable>,
    LoadedExecutable_GetExecutable => executable::executable,
    LoadedExecutable_AddressableDevices => executable::devices,
    LoadedExecutable_Delete => executable::delete,
    LoadedExecutable_IsDeleted => executable::is_deleted,
    LoadedExecutable_Execute => execute::execute,
    Executable_DeserializeAndLoad => serialization::load,
    LoadedExecutable_Fingerprint,
    Buffer_Destroy => destroy::<Buffer>,
    Buffer_ElementType => buffer::element_type,
    Buffer_Dimensions => buffer::dimensions,
    Buffer_UnpaddedDimensions => buffer::dimensions,
    Buffer_DynamicDimensionIndices => buffer::dynamic_dimensions,
    Buffer_GetMemoryLayout,
    Buffer_OnDeviceSizeInBytes => buffer::size_in_bytes,
    Buffer_Device => buffer::device,
    Buffer_Memory => buffer::memory,
    Buffer_Delete => buffer::delete,
    Buffer_IsDeleted => buffer::is_deleted,
    Buffer_CopyToDevice => transfer::copy_to_device,
    Buffer_ToHostBuffer => transfer::to_host,
    Buffer_IsOnCpu => buffer::is_on_cpu,
    Buffer_ReadyEvent => buffer::ready_event,
    Buffer_UnsafePointer => buffer::address,
    Buffer_IncreaseExternalReferenceCount => buffer::add_external_reference,
    Buffer_DecreaseExternalReferenceCount => buffer::drop_external_reference,
    Buffer_OpaqueDeviceMemoryDataPointer => buffer::address,
    CopyToDeviceStream_Destroy,
    CopyToDeviceStream_AddChunk,
    CopyToDeviceStream_TotalBytes,
    CopyToDeviceStream_GranuleSize,
    CopyToDeviceStream_CurrentBytes,
    TopologyDescription_Create,
    TopologyDescription_Destroy,
    TopologyDescription_PlatformName,
    TopologyDescription_PlatformVersion,
    TopologyDescription_GetDeviceDescriptions,
    TopologyDescription_Serialize,
    TopologyDescription_Attributes,
    Compile,
    Executable_OutputElementTypes => executable::output_element_types,
    Executable_OutputDimensions => executable::output_dimensions,
    Buffer_CopyToMemory => transfer::copy_to_memory,
    Client_CreateViewOfDeviceBuffer => view::create,
    Executable_Fingerprint => analysis::fingerprint,
    Client_TopologyDescription,
    Executable_GetCompiledMemoryStats => analysis::memory_statistics,
    Memory_Kind_Id => memory::id,
    ExecuteContext_Create => execute::create_context,
    ExecuteContext_Destroy => execute::destroy_context,
    Buffer_CopyRawToHost,
    AsyncHostToDeviceTransferManager_Destroy,
    AsyncHostToDeviceTransferManager_TransferData,
    Client_CreateBuffersForAsyncHostToDevice,
    AsyncHostToDeviceTransferManager_RetrieveBuffer,
    AsyncHostToDeviceTransferManager_Device,
    AsyncHostToDeviceTransferManager_BufferCount,
    AsyncHostToDeviceTransferManager_BufferSize,
    AsyncHostToDeviceTransferManager_SetBufferError,
    AsyncHostToDeviceTransferManager_AddMetadata,
    Client_DmaMap,
    Client_DmaUnmap,
    Client_CreateUninitializedBuffer => transfer::uninitialized,
    Client_UpdateGlobalProcessInfo => client::hear_of_processes,
    TopologyDescription_Deserialize,
    Client_CreateAliasBuffer,
    Client_FulfillAliasBuffer,
    LoadedExecutable_GetDeviceAssignment => executable::device_assignment,
    Client_CreateErrorBuffer,
    AsyncHostToDeviceTransferManager_TransferLiteral,
    Buffer_CopyRawToHostFuture,
    Device_PoisonExecution,
    Device_CreateAsyncTrackingEvent,
    AsyncTrackingEvent_Destroy,
    Executable_GetCompileOptions,
    Buffer_DonateWithControlDependency,
    Event_Create,
    Event_Set,
    Device_GetAttributes => device::attributes,
    Client_Load,
    LoadedExecutable_AddressableDeviceLogicalIds => executable::logical_device_ids,
    Buffer_Bitcast,
    Error_ForEachPayload => error::for_each_payload,
    TopologyDescription_Fingerprint,
    Executable_ParameterMemoryKinds,
    Device_ClearMemoryStats,
    TopologyDescription_MakeCanonicalShapeForMemorySpace,
    TopologyDescription_GetMemorySpaceKindIds,
}
