//! Loads and stores of vectors.
//!
//! Part of a vector moves by a plain instruction if its size is a power of two, since a store then forwards to a load.
//! Any other moves under a mask, which neither touches nor faults on the rest.

use super::lanes::word_of;
use super::{Masking, QUARTER_BYTES};
use crate::x86::Emitter;
use crate::x86::assembler::Assembler;
use crate::x86::memory::Lanes;
use crate::x86::operand::{Address, Class, Register, by_width};
use braze_kernel::loops::{Access, Storage, Type, Value};
use iced_x86::Code::{self, *};

/// Lanes that span no more vectors than this are picked out of whole loads.
const MAX_SPANNED_VECTORS: usize = 4;

fn extension(storage: Storage) -> Option<Code> {
    match storage {
        Storage::Full => None,
        Storage::I8 => Some(EVEX_Vpmovsxbd_zmm_k1z_xmmm128),
        Storage::U8 => Some(EVEX_Vpmovzxbd_zmm_k1z_xmmm128),
        Storage::I16 => Some(EVEX_Vpmovsxwd_zmm_k1z_ymmm256),
        Storage::U16 => Some(EVEX_Vpmovzxwd_zmm_k1z_ymmm256),
    }
}

impl Assembler<'_> {
    /// How to touch only these lanes. It sets the mask, if one is needed.
    fn mask_for(&mut self, lanes: Lanes, masking: Masking) -> Masking {
        if lanes.is_full() {
            return Masking::None;
        }
        self.set_first_lanes(lanes.count);
        masking
    }

    fn load_run(&mut self, target: Register, lanes: Lanes) {
        let memory = lanes.address.memory();
        match (extension(lanes.storage), lanes.count * lanes.size()) {
            (None, 32) => self.emit_wide(EVEX_Vmovups_ymm_k1z_ymmm256, [target.ymm(), memory]),
            (None, bytes @ (4 | 8 | 16)) => self.load_piece(target, 0, bytes, lanes.address),
            (extension, _) => {
                let plain = by_width(lanes.ty, [EVEX_Vmovups_zmm_k1z_zmmm512, EVEX_Vmovupd_zmm_k1z_zmmm512]);
                let masking = self.mask_for(lanes, Masking::Clear);
                self.emit_masked(extension.unwrap_or(plain), [target.zmm(), memory], masking);
            }
        }
    }

    fn store_run(&mut self, source: Register, lanes: Lanes) {
        let memory = lanes.address.memory();
        let code = match (lanes.size(), lanes.count * lanes.size()) {
            (1, _) => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            (2, _) => EVEX_Vpmovdw_ymmm256_k1z_zmm,
            (_, 32) => return self.emit_wide(EVEX_Vmovups_ymmm256_k1z_ymm, [memory, source.ymm()]),
            (_, bytes @ (4 | 8 | 16)) => return self.store_piece(source, 0, bytes, lanes.address),
            _ => by_width(lanes.ty, [EVEX_Vmovups_zmmm512_k1z_zmm, EVEX_Vmovupd_zmmm512_k1z_zmm]),
        };
        let masking = self.mask_for(lanes, Masking::Keep);
        self.emit_masked(code, [memory, source.zmm()], masking);
    }

    /// Lane `i` takes lane `pick(i)`. `spare` may be `target`, but not `source`.
    fn permute_lanes(
        &mut self,
        ty: Type,
        [target, source, spare]: [Register; 3],
        pick: impl Fn(usize) -> Option<usize>,
    ) {
        self.load_order(spare, |at| word_of(ty, at, &pick));
        self.emit_wide(EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32, [target.zmm(), spare.zmm(), source.zmm()]);
    }
}

impl Emitter<'_, '_> {
    /// The stride is not 0.
    pub(super) fn load_wide(&mut self, value: Value, access: &Access) {
        let (lanes, result) = (self.locate(access, value), self.result(value));
        let span = (lanes.count - 1) * access.stride.unsigned_abs() as usize + 1;
        let vectors = span.div_ceil(lanes.capacity);
        if access.stride == 1 || lanes.count == 1 {
            self.assembler.load_run(result, lanes);
        } else if vectors == 1 || lanes.storage == Storage::Full && vectors <= MAX_SPANNED_VECTORS.min(lanes.count / 2)
        {
            self.load_spanned(result, lanes, access.stride, span);
        } else {
            self.load_by_quarters(result, lanes, |_, lane| lanes.lane(lane));
        }
    }

    /// Reads all `span` elements from the lowest lane to the highest, and drops those in between.
    fn load_spanned(&mut self, target: Register, lanes: Lanes, stride: i32, span: usize) {
        let (lowest, capacity) = (if stride < 0 { lanes.reversed() } else { lanes }, lanes.capacity);
        let position = |lane: usize| {
            let rank = if stride < 0 { lanes.count.checked_sub(lane + 1)? } else { lane };
            (rank < lanes.count).then_some(rank * stride.unsigned_abs() as usize)
        };
        let (order, assembler) = (self.temporary(Class::Vector), &mut *self.assembler);
        assembler.load_run(target, Lanes { count: span.min(capacity), ..lowest });
        if span <= capacity {
            return assembler.permute_lanes(lanes.ty, [target, target, order], position);
        }
        for first in (capacity..span).step_by(capacity) {
            // The last load ends at the highest lane.
            let start = first.min(span - capacity);
            let pick = |lane| match position(lane)? {
                position if position < first => Some(if first == capacity { position } else { lane }),
                position => (position < first + capacity).then(|| capacity + position - start),
            };
            assembler.load_order(order, |at| word_of(lanes.ty, at, pick));
            let next = lowest.address.plus((start * lanes.size()) as i64).memory();
            assembler.emit_wide(EVEX_Vpermt2ps_zmm_k1z_zmm_zmmm512b32, [target.zmm(), order.zmm(), next]);
        }
    }

    /// Loads lane by lane, as the elements are stored, and then extends them.
    pub(in crate::x86) fn load_by_quarters(
        &mut self,
        target: Register,
        lanes: Lanes,
        address_of: impl Fn(&mut Assembler, usize) -> Address,
    ) {
        let (part, size) = (self.temporary(Class::Vector), lanes.size());
        for lane in 0..lanes.count {
            let (quarter, offset) = (lane * size / QUARTER_BYTES, lane * size % QUARTER_BYTES);
            let address = address_of(self.assembler, lane);
            self.assembler.load_piece(if quarter == 0 { target } else { part }, offset, size, address);
            if quarter != 0 && (offset + size == QUARTER_BYTES || lane + 1 == lanes.count) {
                self.assembler.insert_quarter(target, part, quarter);
            }
        }
        if let Some(extend) = extension(lanes.storage) {
            self.assembler.emit_wide(extend, [target.zmm(), if size == 1 { target.xmm() } else { target.ymm() }]);
        }
    }

    /// Of more than one lane.
    pub(in crate::x86) fn store_wide(&mut self, source: Register, lanes: Lanes, stride: i32) {
        if stride == 1 {
            return self.assembler.store_run(source, lanes);
        }
        let spare = self.temporary(Class::Vector);
        if stride == -1 {
            self.assembler.permute_lanes(lanes.ty, [spare, source, spare], |lane| lanes.count.checked_sub(lane + 1));
            return self.assembler.store_run(spare, lanes.reversed());
        }
        for lane in 0..lanes.count {
            let byte = lane * lanes.ty.element.bytes();
            let (quarter, offset) = (byte / QUARTER_BYTES, byte % QUARTER_BYTES);
            if quarter != 0 && offset == 0 {
                self.assembler.extract_quarter(spare, source, quarter);
            }
            let part = if quarter == 0 { source } else { spare };
            self.assembler.store_piece(part, offset, lanes.size(), lanes.lane(lane));
        }
    }
}
