//! The structs of XLA's FFI, version 0.6, as `xla/ffi/api/c_api.h` lays them out.
//!
//! `tests/test_ffi_abi.py` reads this file, and has a C++ compiler check each struct against the one that its comment
//! names. So the fields keep their C names.

use super::api::{Context, Failure, Future};
use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::ptr::null_mut;

/// What every handler and most functions of the API return. Whoever gets an error owns it.
pub type Outcome = Option<Box<Failure>>;

/// `XLA_FFI_Handler`, which may throw.
pub type Handler = unsafe extern "C-unwind" fn(*mut CallFrame) -> Outcome;

pub type Deleter = unsafe extern "C" fn(*mut c_void);
pub type Task = unsafe extern "C" fn(*mut c_void);

pub const METADATA_EXTENSION: i32 = 1;
/// The one kind of argument, and of result.
pub const BUFFER: i32 = 1;
pub const TOKEN_DTYPE: i32 = 17;

pub const ARRAY_ATTRIBUTE: i32 = 1;
pub const DICTIONARY_ATTRIBUTE: i32 = 2;
pub const SCALAR_ATTRIBUTE: i32 = 3;
pub const STRING_ATTRIBUTE: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Stage {
    Instantiate,
    Prepare,
    Initialize,
    Execute,
}

/// The start of most structs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header {
    pub struct_size: usize,
    pub extension_start: *mut c_void,
}

impl Header {
    pub const fn of<T>() -> Self {
        Self { struct_size: size_of::<T>(), extension_start: null_mut() }
    }
}

/// `XLA_FFI_Api_Version`
#[repr(C)]
pub struct Version {
    pub header: Header,
    pub major_version: i32,
    pub minor_version: i32,
}

/// `XLA_FFI_Metadata`
#[repr(C)]
pub struct Metadata {
    pub struct_size: usize,
    pub api_version: Version,
    pub traits: u32,
    pub state_type_id: i64,
}

/// `XLA_FFI_InternalExtension`
#[repr(C)]
pub struct Extension {
    pub struct_size: usize,
    pub r#type: i32,
    pub next: *mut c_void,
}

/// `XLA_FFI_Metadata_Extension`
#[repr(C)]
pub struct MetadataExtension {
    pub extension_base: Extension,
    pub metadata: *mut Metadata,
}

/// `XLA_FFI_Buffer`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Buffer {
    pub header: Header,
    pub dtype: i32,
    pub data: *mut u8,
    pub rank: i64,
    pub dims: *const i64,
}

/// `XLA_FFI_ByteSpan`
#[repr(C)]
pub struct ByteSpan {
    pub ptr: *const u8,
    pub len: usize,
}

/// `XLA_FFI_Scalar`
#[repr(C)]
pub struct Scalar {
    pub dtype: i32,
    pub value: *const c_void,
}

/// `XLA_FFI_Array`
#[repr(C)]
pub struct Array {
    pub dtype: i32,
    pub size: usize,
    pub data: *const u8,
}

/// `XLA_FFI_Args`
#[repr(C)]
pub struct Buffers {
    pub header: Header,
    pub size: i64,
    pub types: *const i32,
    pub args: *const *mut Buffer,
}

/// `XLA_FFI_Attrs`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dictionary {
    pub header: Header,
    pub size: i64,
    pub types: *const i32,
    pub names: *const *const ByteSpan,
    pub attrs: *const *const c_void,
}

impl Dictionary {
    pub const EMPTY: Self =
        Self { header: Header::of::<Self>(), size: 0, types: null_mut(), names: null_mut(), attrs: null_mut() };
}

/// `XLA_FFI_CallFrame`
#[repr(C)]
pub struct CallFrame {
    pub header: Header,
    pub api: *const Api,
    pub ctx: *const Context,
    pub stage: Stage,
    pub args: Buffers,
    pub rets: Buffers,
    pub attrs: Dictionary,
    pub future: *const Future,
}

/// A handler refuses a frame unless it states exactly this size, which leaves out the last field.
pub const CALL_FRAME_SIZE: usize = offset_of!(CallFrame, future);

/// `XLA_FFI_Error_Create_Args`
#[repr(C)]
pub struct CreateError {
    pub header: Header,
    pub message: *const c_char,
    pub errc: i32,
}

/// `XLA_FFI_Error_GetDetails_Args`
#[repr(C)]
pub struct ErrorDetails {
    pub header: Header,
    pub error: *const Failure,
    pub message: *const c_char,
    /// Version 0.3 lacks it.
    pub errc: i32,
}

/// `XLA_FFI_Error_Destroy_Args`
#[repr(C)]
pub struct DestroyError {
    pub header: Header,
    pub error: Outcome,
}

/// `XLA_FFI_Future_Create_Args`, `XLA_FFI_Future_SetAvailable_Args`
#[repr(C)]
pub struct OfFuture {
    pub header: Header,
    pub future: *const Future,
}

/// `XLA_FFI_Future_SetError_Args`
#[repr(C)]
pub struct FailFuture {
    pub header: Header,
    pub future: *const Future,
    pub error: Outcome,
}

/// `XLA_FFI_State_Set_Args`, `XLA_FFI_State_Get_Args`
#[repr(C)]
pub struct OfState {
    pub header: Header,
    pub ctx: *const Context,
    pub stage: i32,
    pub type_id: *const i64,
    pub state: *mut c_void,
}

/// `XLA_FFI_DeviceMemory_Allocate_Args`
#[repr(C)]
pub struct Allocate {
    pub header: Header,
    pub ctx: *const Context,
    pub size: usize,
    pub alignment: usize,
    pub data: *mut u8,
}

/// `XLA_FFI_DeviceMemory_Free_Args`
#[repr(C)]
pub struct Free {
    pub header: Header,
    pub ctx: *const Context,
    pub size: usize,
    pub data: *mut u8,
}

/// `XLA_FFI_ThreadPool_Schedule_Args`
#[repr(C)]
pub struct Schedule {
    pub header: Header,
    pub ctx: *const Context,
    pub task: Option<Task>,
    pub data: *mut c_void,
}

/// `XLA_FFI_ThreadPool_NumThreads_Args`
#[repr(C)]
pub struct CountThreads {
    pub header: Header,
    pub ctx: *const Context,
    pub num_threads: *mut i64,
}

/// `XLA_FFI_RunId_Get_Args`
#[repr(C)]
pub struct GetRunId {
    pub header: Header,
    pub ctx: *const Context,
    pub run_id: i64,
}

/// `XLA_FFI_DeviceOrdinal_Get_Args`
#[repr(C)]
pub struct GetDevice {
    pub header: Header,
    pub ctx: *const Context,
    pub device_ordinal: i32,
}

/// `XLA_FFI_InvokeContext_FindExtension_Args`
#[repr(C)]
pub struct FindExtension {
    pub header: Header,
    pub ctx: *const Context,
    pub extension_type: i64,
    pub extension: *const c_void,
}

/// `XLA_FFI_CustomOptions_Get_Args`
#[repr(C)]
pub struct GetOptions {
    pub header: Header,
    pub ctx: *const Context,
    pub attrs: *const Dictionary,
}

/// `XLA_FFI_LogicalDeviceInfo_Get_Args`
#[repr(C)]
pub struct GetLogicalDevice {
    pub header: Header,
    pub ctx: *const Context,
    pub replica_id: i32,
    pub partition_id: i32,
    pub replica_count: i32,
    pub partition_count: i32,
}

/// `XLA_FFI_TypeInfo`
#[repr(C)]
pub struct TypeInfo {
    pub header: Header,
    pub deleter: Option<Deleter>,
}

/// A function of the API. Its caller passes a valid struct, whose pointers came from Braze or are valid too.
pub type Function<Arguments> = unsafe extern "C" fn(&mut Arguments) -> Outcome;
/// A function that Braze lacks, and that reads nothing.
pub type Refusal = extern "C" fn(*mut c_void) -> Outcome;

/// Slots for the functions that later versions will add.
pub const SPARE_SLOTS: usize = 64;

/// `XLA_FFI_Api`
#[repr(C)]
pub struct Api {
    pub header: Header,
    pub api_version: Version,
    /// Only handlers that are built inside XLA use it.
    pub internal_api: *const c_void,
    pub error_create: Function<CreateError>,
    pub error_get_details: unsafe extern "C" fn(*mut ErrorDetails),
    pub error_destroy: extern "C" fn(&mut DestroyError),
    pub handler_register: Refusal,
    pub stream_get: Refusal,
    pub type_register: Refusal,
    pub invoke_context_get: Refusal,
    pub state_set: Function<OfState>,
    pub state_get: Function<OfState>,
    pub device_memory_allocate: Function<Allocate>,
    pub device_memory_free: Function<Free>,
    pub thread_pool_schedule: Function<Schedule>,
    pub thread_pool_num_threads: Function<CountThreads>,
    pub future_create: Function<OfFuture>,
    pub future_set_available: Function<OfFuture>,
    pub future_set_error: Function<FailFuture>,
    pub run_id_get: Function<GetRunId>,
    pub device_ordinal_get: Function<GetDevice>,
    pub invoke_context_find_extension: Function<FindExtension>,
    pub custom_options_get: Function<GetOptions>,
    pub logical_device_info_get: Function<GetLogicalDevice>,
    pub spare: [Refusal; SPARE_SLOTS],
}

// SAFETY: the table's only pointers to data are null.
unsafe impl Sync for Api {}
