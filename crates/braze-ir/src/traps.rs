//! The kinds of fault that can stop a run.

use crate::Error;
use std::ops::{BitOr, BitOrAssign};
use std::str::FromStr;

/// A set of the kinds of fault that make a run fail. Join them with `|`, or parse `"invalid,divide"`, `"all"` or `"none"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traps(u8);

impl Traps {
    /// No fault stops a run.
    pub const NONE: Traps = Traps(0);
    /// NaN from operands that hold none, or a float converted to an integer that cannot hold it.
    pub const INVALID: Traps = Traps(1);
    /// An exact infinity from finite operands, as in `1 / 0` and `log(0)`, or an integer divided by zero.
    pub const DIVIDE: Traps = Traps(2);
    /// A finite result that is too large for its float dtype.
    pub const OVER: Traps = Traps(4);
    /// A result that is too large for its signed integer dtype.
    pub const INT_OVER: Traps = Traps(8);
    /// All four.
    pub const ALL: Traps = Traps(15);

    /// Any NaN among the operands of arithmetic, as on Graphcore's IPU.
    #[doc(hidden)]
    pub const NAN_OPERAND: Traps = Traps(16);
    /// An infinity that is no overflow is invalid, because the op's mode makes NaN of it.
    #[doc(hidden)]
    pub const EXACT_INFINITY_IS_INVALID: Traps = Traps(32);
    /// So is an overflow.
    #[doc(hidden)]
    pub const OVERFLOW_IS_INVALID: Traps = Traps(64);

    /// By the names of `numpy.errstate`.
    #[doc(hidden)]
    pub const NAMED: [(&str, Traps); 4] =
        [("invalid", Self::INVALID), ("divide", Self::DIVIDE), ("over", Self::OVER), ("int_over", Self::INT_OVER)];

    /// Whether the set has no member.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the two sets have a member in common.
    pub const fn intersects(self, other: Traps) -> bool {
        self.0 & other.0 != 0
    }

    /// The members that `other` lacks.
    #[must_use]
    pub const fn without(self, other: Traps) -> Traps {
        Traps(self.0 & !other.0)
    }
}

impl BitOr for Traps {
    type Output = Traps;

    fn bitor(self, other: Traps) -> Traps {
        Traps(self.0 | other.0)
    }
}

impl BitOrAssign for Traps {
    fn bitor_assign(&mut self, other: Traps) {
        self.0 |= other.0;
    }
}

impl FromStr for Traps {
    type Err = Error;

    fn from_str(list: &str) -> Result<Traps, Error> {
        let known = || Self::NAMED.into_iter().chain([("all", Self::ALL), ("none", Self::NONE)]);
        list.split(',').map(str::trim).try_fold(Self::NONE, |traps, word| {
            let (_, named) = known().find(|(name, _)| name.eq_ignore_ascii_case(word)).ok_or_else(|| {
                let names = known().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
                Error::invalid(format!("there is no trap {word:?}: expected a list, with commas, of {names}"))
            })?;
            Ok(traps | named)
        })
    }
}

/// What a run has to look out for in the code that an op becomes. It never changes how that code is fused or scheduled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Watch {
    pub traps: Traps,
    /// The op is no single machine operation, so any NaN or infinity that comes out of its steps may be its fault.
    pub is_opaque: bool,
    /// The op combines elements, which uses them even if its result is then discarded.
    pub combines: bool,
}

impl Watch {
    pub const NONE: Watch = Watch { traps: Traps::NONE, is_opaque: false, combines: false };
}

impl BitOrAssign for Watch {
    fn bitor_assign(&mut self, other: Watch) {
        self.traps |= other.traps;
        self.is_opaque |= other.is_opaque;
        self.combines |= other.combines;
    }
}
