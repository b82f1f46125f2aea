//! The call behind [`Op::Patch`](braze_kernel::loops::Op::Patch). The hot path is a test and a branch. A cold stub puts
//! the operands in the frame and calls a thunk that preserves every register, so the allocator sees no call.

use super::assembler::Section;
use super::flags::Flags;
use super::operand::{Place, RAX};
use super::{Emitter, frame};
use crate::thunk::Callee;
use braze_kernel::loops::Value;
use braze_kernel::routine::Routine;
use iced_x86::Code::*;

impl Emitter<'_, '_> {
    pub(super) fn patch(&mut self, value: Value, routine: Routine, mask: Value, usual: Value, arguments: [Value; 2]) {
        let (ty, mask) = (self.function.ty(value), self.register(mask));
        let arguments = arguments.map(|argument| self.place(argument));
        let result = self.result_from(value, usual);
        let [mask_area, value_area, argument_areas @ ..] = frame::STAGING.map(frame::at);
        let assembler = &mut *self.assembler;
        let (stub, resume) = (assembler.label(), assembler.label());
        if ty.is_vector {
            assembler.emit(VEX_Vtestps_ymm_ymmm256, [mask.ymm(); 2]);
        } else {
            assembler.emit(VEX_Vmovd_rm32_xmm, [RAX.low(4), mask.xmm()]);
            assembler.emit(Test_rm32_r32, [RAX.low(4); 2]);
        }
        assembler.jump_if(Flags::NotEqual, stub);
        assembler.bind(resume);

        assembler.section = Section::Cold;
        assembler.bind(stub);
        assembler.save(ty, mask_area, mask);
        assembler.save(ty, value_area, result);
        for (argument, area) in arguments.into_iter().zip(argument_areas) {
            if let Place::Register(register) = argument {
                assembler.save(ty, area, register);
            } else {
                assembler.copy(ty, result, argument);
                assembler.save(ty, area, result);
                // The other argument may be in this very register.
                assembler.copy(ty, result, Place::Memory(value_area));
            }
        }
        let request = [routine as u8, ty.element.bytes() as u8, self.function.lanes(ty) as u8, 0];
        assembler.copy_immediate(RAX, u32::from_le_bytes(request).into());
        assembler.call(self.thunks.offset(Callee::PatchLanes));
        assembler.copy(ty, result, Place::Memory(value_area));
        assembler.jump(resume);
        assembler.section = Section::Body;
    }
}
