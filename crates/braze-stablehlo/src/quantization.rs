//! The element type `!quant.uniform`, whose integer `i` stands for `(i - zero_point) * scale`.

use braze_ir::{DType, Error, Kind, Result, Scalar, TensorType};
use std::fmt;

/// What MLIR allows.
const MAX_STORAGE_BITS: u32 = 32;

/// It meets the constraints of the spec.
#[derive(PartialEq, Eq)]
pub(crate) struct Quantization {
    pub storage: DType,
    /// The least and the greatest integer.
    pub range: [i64; 2],
    pub expressed: DType,
    /// With an axis there is a channel for each index along it, and otherwise one for all.
    pub axis: Option<usize>,
    pub channels: Vec<Channel>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Channel {
    /// Of the expressed dtype.
    pub scale: Scalar,
    pub zero_point: i64,
}

/// `None` if Braze or MLIR has no such dtype.
pub(crate) fn storage_dtype(is_signed: bool, bits: u32) -> Option<DType> {
    let kind = if is_signed { Kind::Signed } else { Kind::Unsigned };
    DType::ALL.iter().copied().find(|dtype| dtype.kind() == kind && dtype.bits() == bits && bits <= MAX_STORAGE_BITS)
}

pub(crate) fn full_range(storage: DType) -> [i64; 2] {
    [Scalar::lowest(storage), Scalar::highest(storage)].map(|bound| bound.to_i128() as i64)
}

impl Quantization {
    /// `channels` has the scales and the zero points.
    pub fn new(
        storage: DType,
        range: [i64; 2],
        expressed: DType,
        axis: Option<usize>,
        channels: impl IntoIterator<Item = (f64, i64)>,
    ) -> Result<Self> {
        let ([least, most], [lowest, highest]) = (range, full_range(storage));
        if !(lowest <= least && least < most && most <= highest) {
            return Err(Error::invalid(format!("{least}:{most} is not a range within {storage}")));
        }
        if !expressed.is_float() {
            return Err(Error::invalid(format!("a quantized type must express a float, and not {expressed}")));
        }
        let channel = |(stated, zero_point): (f64, i64)| {
            let scale = Scalar::from_f64(expressed, stated);
            if !(stated.is_finite() && scale.to_f64().is_finite() && scale.to_f64() > 0.0) {
                return Err(Error::invalid(format!("the scale {stated:?} is not a positive, finite {expressed}")));
            }
            if !(least..=most).contains(&zero_point) {
                return Err(Error::invalid(format!("the zero point {zero_point} is not within {least}:{most}")));
            }
            Ok(Channel { scale, zero_point })
        };
        let channels = channels.into_iter().map(channel).collect::<Result<_>>()?;
        Ok(Self { storage, range, expressed, axis, channels })
    }

    pub fn check_fits(&self, ty: &TensorType) -> Result<()> {
        match (self.axis, self.channels.len()) {
            (Some(axis), count) if ty.shape.get(axis) != Some(&count) => {
                Err(Error::invalid(format!("there are {count} scales, but a {ty} has no axis {axis} of that extent")))
            }
            _ => Ok(()),
        }
    }

    pub fn is_symmetric(&self) -> bool {
        self.channels.iter().all(|channel| channel.zero_point == 0)
    }

    /// Whether the two differ at most in their axes and channels.
    pub fn has_dtypes_of(&self, other: &Self) -> bool {
        (self.storage, self.range, self.expressed) == (other.storage, other.range, other.expressed)
    }
}

/// As MLIR spells it, with the first few channels.
impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        write!(f, "!quant.uniform<{}", self.storage)?;
        if self.range != full_range(self.storage) {
            write!(f, "<{}:{}>", self.range[0], self.range[1])?;
        }
        let shown = self.channels.iter().take(SHOWN).map(|it| format!("{}:{}", it.scale, it.zero_point));
        let channels = shown.chain((self.channels.len() > SHOWN).then(|| "...".into())).collect::<Vec<_>>().join(", ");
        match self.axis {
            Some(axis) => write!(f, ":{}:{axis}, {{{channels}}}>", self.expressed),
            None => write!(f, ":{}, {channels}>", self.expressed),
        }
    }
}
