//! Catches what a handler throws, as XLA does. Rust cannot, and Braze links no C++ library.
//!
//! A handler is called from a frame of a few instructions, whose personality routine claims every exception. The rest
//! follows the Itanium C++ ABI, which GCC's and Clang's libraries both keep.

use super::abi::{CallFrame, Handler, Outcome};
use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};

/// `_Unwind_Exception`. The object that C++ threw follows it.
#[repr(C, align(16))]
struct Exception {
    class: u64,
    cleanup: *const c_void,
    private: [usize; 2],
}

/// `std::type_info`. That of a class with one base has the third field.
#[repr(C)]
struct TypeInfo {
    methods: *const *const TypeInfo,
    name: *const c_char,
    base: *const TypeInfo,
}

/// How many words before an exception C++ keeps the type of the object.
const WORDS_TO_TYPE: usize = 10;

unsafe extern "C" {
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_SetIP(context: *mut c_void, address: usize);
    fn _Unwind_SetGR(context: *mut c_void, register: c_int, value: usize);
    fn _Unwind_DeleteException(exception: *mut Exception);
}

/// In two registers: those that a personality routine may set.
#[repr(C)]
struct Returned {
    outcome_or_exception: *mut c_void,
    has_thrown: usize,
}

/// The error describes what the handler threw.
///
/// # Safety
/// The handler may be called with this frame.
#[inline]
pub unsafe fn call(handler: Handler, frame: *mut CallFrame) -> Result<Outcome, String> {
    // SAFETY: the caller's promise.
    let Returned { outcome_or_exception: pointer, has_thrown } = unsafe { guarded(frame, handler) };
    // SAFETY: a handler returns null or an error that it owns, and the personality routine leaves an exception.
    unsafe {
        match has_thrown {
            0 => Ok((!pointer.is_null()).then(|| Box::from_raw(pointer.cast()))),
            _ => Err(end(pointer.cast())),
        }
    }
}

/// The size of the instruction after the call in [`guarded`], which an exception skips.
const SKIPPED_BYTES: usize = if cfg!(target_arch = "x86_64") { 2 } else { 4 };

/// The personality routine is named through a local label, as a 4-byte offset, so that it needs no relocation.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn guarded(frame: *mut CallFrame, handler: Handler) -> Returned {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, .Lbraze_personality",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        "xor edx, edx",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".Lbraze_personality:",
        "jmp {}",
        ".cfi_endproc",
        sym personality,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn guarded(frame: *mut CallFrame, handler: Handler) -> Returned {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, .Lbraze_personality",
        "str x30, [sp, #-16]!",
        ".cfi_adjust_cfa_offset 16",
        ".cfi_offset x30, -16",
        "blr x1",
        "mov x1, #0",
        "ldr x30, [sp], #16",
        ".cfi_adjust_cfa_offset -16",
        ".cfi_restore x30",
        "ret",
        ".Lbraze_personality:",
        "b {}",
        ".cfi_endproc",
        sym personality,
    )
}

/// Catches everything but the unwinding that ends a thread.
unsafe extern "C" fn personality(_: c_int, actions: c_int, _: u64, exception: usize, context: *mut c_void) -> c_int {
    let (is_searching, is_forced) = (actions & 1 != 0, actions & 8 != 0);
    let (found, install, keep_unwinding) = (6, 7, 8);
    if is_forced {
        return keep_unwinding;
    }
    if is_searching {
        return found;
    }
    // SAFETY: the context is the frame of `guarded`, at its call. Both targets number the two registers 0 and 1.
    unsafe {
        _Unwind_SetGR(context, 0, exception);
        _Unwind_SetGR(context, 1, 1);
        _Unwind_SetIP(context, _Unwind_GetIP(context) + SKIPPED_BYTES);
    }
    install
}

/// Describes an exception, and destroys it.
///
/// # Safety
/// It has just been caught.
#[cold]
unsafe fn end(exception: *mut Exception) -> String {
    // SAFETY: the caller's promise. C++ counts an exception as in flight until its library hears of the catch.
    unsafe {
        let what = what(exception).map_or_else(String::new, |what| format!(": {}", what.to_string_lossy()));
        match [c"__cxa_begin_catch", c"__cxa_end_catch"].map(|name| neighbour((*exception).cleanup, name)) {
            [Some(begin), Some(end)] => {
                std::mem::transmute::<*mut c_void, extern "C" fn(*mut Exception) -> *mut c_void>(begin)(exception);
                std::mem::transmute::<*mut c_void, extern "C" fn()>(end)();
            }
            _ => _Unwind_DeleteException(exception),
        }
        format!("it threw an exception{what}")
    }
}

/// The message of a class that derives from `std::exception` through single inheritance.
///
/// # Safety
/// The exception outlives the message.
unsafe fn what<'a>(exception: *mut Exception) -> Option<&'a CStr> {
    type What = extern "C" fn(*const c_void) -> *const c_char;
    // SAFETY: each step is taken only once the one before has shown what lies there. A table of virtual methods is
    // preceded by its class's type, and that of `std::exception` has two destructors and then `what`.
    unsafe {
        let (mut object, mut header) = (exception.add(1).cast::<c_void>(), exception);
        match &(*exception).class.to_be_bytes() {
            [.., b'C', b'+', b'+', 0] => {}
            // GCC's library rethrows a saved exception under a new header, which has the object in place of its type.
            b"GNUCC++\x01" => {
                object = exception.cast::<*mut c_void>().sub(WORDS_TO_TYPE).read();
                header = object.cast::<Exception>().sub(1);
            }
            _ => return None,
        }
        let mut ty = header.cast::<*const TypeInfo>().sub(WORDS_TO_TYPE).read();
        while CStr::from_ptr((*ty).name) != c"St9exception" {
            let kind = CStr::from_ptr((*(*ty).methods.sub(1).read()).name);
            ty = (kind == c"N10__cxxabiv120__si_class_type_infoE").then(|| (*ty).base)?;
        }
        let message = object.cast::<*const What>().read().add(2).read()(object);
        (!message.is_null()).then(|| CStr::from_ptr(message))
    }
}

/// A function that the library which holds `address` exports.
fn neighbour(address: *const c_void, name: &CStr) -> Option<*mut c_void> {
    let file = super::library::containing(address)?;
    // SAFETY: the library is loaded already, so no code runs, and it stays loaded.
    unsafe {
        let handle = libc::dlopen(file.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!handle.is_null()).then(|| libc::dlsym(handle, name.as_ptr())).filter(|function| !function.is_null())
    }
}
