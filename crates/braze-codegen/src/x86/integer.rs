//! Scalar integers, in general registers. The upper half of a register that holds an `I32` has any bits.

use super::Emitter;
use super::assembler::Assembler;
use super::flags::Flags;
use super::operand::{Operand, Place, RAX, RDX, Register, by_width};
use super::schedule::{flag_comparison, immediate};
use braze_loops::ir::{Binary, Condition, Shift, Type, Value};
use iced_x86::Code::{self, *};
use iced_x86::OpKind;

/// The forms of a two-operand instruction, each for 32 and for 64 bits.
pub(super) struct Arithmetic {
    register: [Code; 2],
    byte: [Code; 2],
    immediate: [Code; 2],
}

pub(super) const ADD: Arithmetic = Arithmetic {
    register: [Add_r32_rm32, Add_r64_rm64],
    byte: [Add_rm32_imm8, Add_rm64_imm8],
    immediate: [Add_rm32_imm32, Add_rm64_imm32],
};
pub(super) const SUB: Arithmetic = Arithmetic {
    register: [Sub_r32_rm32, Sub_r64_rm64],
    byte: [Sub_rm32_imm8, Sub_rm64_imm8],
    immediate: [Sub_rm32_imm32, Sub_rm64_imm32],
};
pub(super) const AND: Arithmetic = Arithmetic {
    register: [And_r32_rm32, And_r64_rm64],
    byte: [And_rm32_imm8, And_rm64_imm8],
    immediate: [And_rm32_imm32, And_rm64_imm32],
};
const OR: Arithmetic = Arithmetic {
    register: [Or_r32_rm32, Or_r64_rm64],
    byte: [Or_rm32_imm8, Or_rm64_imm8],
    immediate: [Or_rm32_imm32, Or_rm64_imm32],
};
const XOR: Arithmetic = Arithmetic {
    register: [Xor_r32_rm32, Xor_r64_rm64],
    byte: [Xor_rm32_imm8, Xor_rm64_imm8],
    immediate: [Xor_rm32_imm32, Xor_rm64_imm32],
};
pub(super) const CMP: Arithmetic = Arithmetic {
    register: [Cmp_r32_rm32, Cmp_r64_rm64],
    byte: [Cmp_rm32_imm8, Cmp_rm64_imm8],
    immediate: [Cmp_rm32_imm32, Cmp_rm64_imm32],
};

const LEA: [Code; 2] = [Lea_r32_m, Lea_r64_m];

impl Assembler {
    pub fn arithmetic(&mut self, op: &Arithmetic, ty: Type, target: Register, source: Place) {
        self.emit(by_width(ty, op.register), [target.holding(ty), source.holding(ty)]);
    }

    pub fn arithmetic_immediate(&mut self, op: &Arithmetic, ty: Type, target: Operand, value: i32) {
        if i8::try_from(value).is_ok() {
            let kind = by_width(ty, [OpKind::Immediate8to32, OpKind::Immediate8to64]);
            self.emit(by_width(ty, op.byte), [target, Operand::Immediate(kind, value.into())]);
        } else {
            self.emit(by_width(ty, op.immediate), [target, Operand::immediate(ty, value)]);
        }
    }

    fn shift(&mut self, shift: Shift, ty: Type, target: Register, amount: u8) {
        let codes = match shift {
            Shift::Left => [Shl_rm32_imm8, Shl_rm64_imm8],
            Shift::RightLogical => [Shr_rm32_imm8, Shr_rm64_imm8],
            Shift::RightArithmetic => [Sar_rm32_imm8, Sar_rm64_imm8],
            Shift::RotateLeft => [Rol_rm32_imm8, Rol_rm64_imm8],
        };
        if amount != 0 {
            self.emit(by_width(ty, codes), [target.holding(ty), Operand::byte(amount)]);
        }
    }
}

impl Emitter<'_> {
    pub(super) fn integer_binary(&mut self, value: Value, op: Binary, a: Value, b: Value) {
        let ty = self.function.ty(value);
        let swaps = op.commutes(ty.element)
            && immediate(self.function, b).is_none()
            && (immediate(self.function, a).is_some() || self.best_to_overwrite(value, &[a, b]) == 1);
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        match (op, immediate(self.function, b)) {
            (Binary::Add, Some(addend)) => self.add_immediate(value, a, addend),
            (Binary::Sub, Some(subtrahend)) if subtrahend != i32::MIN => self.add_immediate(value, a, -subtrahend),
            (Binary::Add, None) if self.register_of(a).is_some() && self.dying_register(a).is_none() => {
                let sum = self.register(a).at(0).indexed(self.register(b), 1);
                let result = self.result(value);
                self.assembler.emit(by_width(ty, LEA), [result.holding(ty), sum.memory()]);
            }
            (Binary::Add, _) => self.two_operand(value, &ADD, a, b),
            (Binary::Sub, _) => self.two_operand(value, &SUB, a, b),
            (Binary::And, _) => self.two_operand(value, &AND, a, b),
            (Binary::Or, _) => self.two_operand(value, &OR, a, b),
            (Binary::Xor, _) => self.two_operand(value, &XOR, a, b),
            (Binary::Mul, Some(factor)) => self.multiply_immediate(value, a, factor),
            (Binary::Mul, None) => {
                let (b, result) = (self.source(b), self.result_from(value, a));
                self.assembler.emit(by_width(ty, [Imul_r32_rm32, Imul_r64_rm64]), [result.holding(ty), b]);
            }
            (Binary::Div | Binary::DivUnsigned, Some(divisor @ 2..)) => {
                self.divide_by_constant(value, op == Binary::Div, a, divisor as u32);
            }
            (Binary::Div | Binary::DivUnsigned, _) => self.divide(value, op == Binary::Div, a, b),
            (Binary::Min | Binary::Max, _) => {
                let (b, result) = (self.place(b), self.result_from(value, a));
                let loses = if op == Binary::Min { Flags::Greater } else { Flags::Less };
                self.assembler.arithmetic(&CMP, ty, result, b);
                self.assembler.emit(by_width(ty, loses.forms().moves), [result.holding(ty), b.holding(ty)]);
            }
            (Binary::MulHigh(_) | Binary::MulHalves(_) | Binary::MulPairs, _) => unreachable!("{op:?} takes vectors"),
            (Binary::AndNot, _) => {
                let (a, b, result) = (self.register(a), self.source(b), self.result(value));
                let code = by_width(ty, [VEX_Andn_r32_r32_rm32, VEX_Andn_r64_r64_rm64]);
                self.assembler.emit(code, [result.holding(ty), a.holding(ty), b]);
            }
            (Binary::Shift(shift), _) => {
                let codes = match shift {
                    Shift::Left => [VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64],
                    Shift::RightLogical => [VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64],
                    Shift::RightArithmetic => [VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64],
                    Shift::RotateLeft => unreachable!("rotations are by constants"),
                };
                let (amount, a, result) = (self.register(b), self.source(a), self.result(value));
                self.assembler.emit(by_width(ty, codes), [result.holding(ty), a, amount.holding(ty)]);
            }
        }
    }

    fn two_operand(&mut self, value: Value, op: &Arithmetic, a: Value, b: Value) {
        let ty = self.function.ty(value);
        if let Some(b) = immediate(self.function, b) {
            let result = self.result_from(value, a);
            self.assembler.arithmetic_immediate(op, ty, result.holding(ty), b);
        } else {
            let (b, result) = (self.place(b), self.result_from(value, a));
            self.assembler.arithmetic(op, ty, result, b);
        }
    }

    fn add_immediate(&mut self, value: Value, a: Value, addend: i32) {
        let (ty, a, result) = (self.function.ty(value), self.register(a), self.result(value));
        self.assembler.emit(by_width(ty, LEA), [result.holding(ty), a.at(addend).memory()]);
    }

    fn multiply_immediate(&mut self, value: Value, a: Value, factor: i32) {
        let ty = self.function.ty(value);
        match factor {
            2 | 3 | 5 | 9 => {
                let (a, result) = (self.register(a), self.result(value));
                self.assembler
                    .emit(by_width(ty, LEA), [result.holding(ty), a.at(0).indexed(a, factor as u8 - 1).memory()]);
            }
            1.. if factor.count_ones() == 1 => self.integer_shift(value, Shift::Left, a, factor.ilog2() as u8),
            _ => {
                let (a, result) = (self.source(a), self.result(value));
                let code = by_width(ty, [Imul_r32_rm32_imm32, Imul_r64_rm64_imm32]);
                self.assembler.emit(code, [result.holding(ty), a, Operand::immediate(ty, factor)]);
            }
        }
    }

    fn divide(&mut self, value: Value, is_signed: bool, a: Value, b: Value) {
        let ty = self.function.ty(value);
        self.claim(RDX);
        let divisor = self.source(b);
        self.copy_value(RAX, a);
        if is_signed {
            self.assembler.emit(by_width(ty, [Cdq, Cqo]), []);
            self.assembler.emit(by_width(ty, [Idiv_rm32, Idiv_rm64]), [divisor]);
        } else {
            self.assembler.copy_immediate(RDX, 0);
            self.assembler.emit(by_width(ty, [Div_rm32, Div_rm64]), [divisor]);
        }
        let result = self.result(value);
        self.assembler.copy(ty, result, Place::Register(RAX));
    }

    /// Multiplies by a 65-bit reciprocal that is rounded up, after Granlund and Montgomery. An `I32` is extended first.
    fn divide_by_constant(&mut self, value: Value, is_signed: bool, a: Value, divisor: u32) {
        let (ty, wide) = (self.function.ty(value), Type::INDEX);
        self.claim(RDX);
        let dividend = self.result_from(value, a);
        let assembler = &mut *self.assembler;
        match (ty.element.bytes(), is_signed) {
            (4, true) => assembler.emit(Movsxd_r64_rm32, [dividend.r64(), dividend.low(4)]),
            (4, false) => assembler.emit(Mov_r32_rm32, [dividend.low(4); 2]),
            _ => {}
        }
        let exponent = (divisor - 1).ilog2() as u8;
        let precision = if is_signed { 64 } else { 65 };
        // The cast drops the reciprocal's top bit, which adding the dividend makes up for.
        assembler.copy_immediate(RAX, ((1u128 << (precision + exponent)) / u128::from(divisor) + 1) as u64);
        if is_signed {
            assembler.emit(Imul_rm64, [dividend.r64()]);
            assembler.arithmetic(&ADD, wide, RDX, Place::Register(dividend));
            assembler.shift(Shift::RightArithmetic, wide, RDX, exponent);
            assembler.shift(Shift::RightLogical, wide, dividend, 63);
            assembler.arithmetic(&ADD, wide, dividend, Place::Register(RDX));
        } else {
            assembler.emit(Mul_rm64, [dividend.r64()]);
            assembler.arithmetic(&SUB, wide, dividend, Place::Register(RDX));
            assembler.shift(Shift::RightLogical, wide, dividend, 1);
            assembler.arithmetic(&ADD, wide, dividend, Place::Register(RDX));
            assembler.shift(Shift::RightLogical, wide, dividend, exponent);
        }
    }

    pub(super) fn integer_shift(&mut self, value: Value, shift: Shift, a: Value, amount: u8) {
        let result = self.result_from(value, a);
        self.assembler.shift(shift, self.function.ty(value), result, amount);
    }

    /// Every processor with AVX2 has the instruction.
    pub(super) fn integer_count_ones(&mut self, value: Value, a: Value) {
        let (ty, a, result) = (self.function.ty(value), self.source(a), self.result(value));
        self.assembler.emit(by_width(ty, [Popcnt_r32_rm32, Popcnt_r64_rm64]), [result.holding(ty), a]);
    }

    /// Gives the condition under which the comparison holds.
    fn compare_into_flags(&mut self, condition: Condition, a: Value, b: Value) -> Flags {
        let ty = self.function.ty(a);
        let swaps = self.register_of(a).is_none() && immediate(self.function, b).is_none();
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let a = self.register(a);
        if let Some(b) = immediate(self.function, b) {
            self.assembler.arithmetic_immediate(&CMP, ty, a.holding(ty), b);
        } else {
            let b = self.place(b);
            self.assembler.arithmetic(&CMP, ty, a, b);
        }
        match (condition, swaps) {
            (Condition::Eq, _) => Flags::Equal,
            (Condition::Ne, _) => Flags::NotEqual,
            (Condition::Lt, false) => Flags::Less,
            (Condition::Lt, true) => Flags::Greater,
            (Condition::Le, false) => Flags::LessOrEqual,
            (Condition::Le, true) => Flags::GreaterOrEqual,
        }
    }

    /// Gives the condition under which a scalar integer is not zero.
    pub(super) fn set_flags(&mut self, value: Value) -> Flags {
        if let Some((condition, a, b)) = flag_comparison(self.function, value) {
            return self.compare_into_flags(condition, a, b);
        }
        let (ty, register) = (self.function.ty(value), self.register(value));
        self.assembler.emit(by_width(ty, [Test_rm32_r32, Test_rm64_r64]), [register.holding(ty); 2]);
        Flags::NotEqual
    }

    pub(super) fn integer_compare(&mut self, value: Value, condition: Condition, a: Value, b: Value) {
        let holds = self.compare_into_flags(condition, a, b);
        let (ty, result) = (self.function.ty(value), self.result(value));
        self.assembler.copy_immediate(result, 0);
        self.assembler.emit(holds.forms().set_byte, [result.low(1)]);
        self.assembler.emit(by_width(ty, [Neg_rm32, Neg_rm64]), [result.holding(ty)]);
    }

    pub(super) fn integer_select(&mut self, value: Value, mask: Value, set: Value, clear: Value) {
        let holds = self.set_flags(mask);
        let (condition, moved, kept) = match self.best_to_overwrite(value, &[clear, set]) {
            0 => (holds, set, clear),
            _ => (holds.negated(), clear, set),
        };
        let (ty, moved, result) = (self.function.ty(value), self.source(moved), self.result_from(value, kept));
        self.assembler.emit(by_width(ty, condition.forms().moves), [result.holding(ty), moved]);
    }
}
