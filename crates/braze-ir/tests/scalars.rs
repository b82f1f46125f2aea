//! Scalars hold the values that their formats' definitions give.

use braze_ir::DType::*;
use braze_ir::{BinaryOp, DType, Scalar};

const INF: f64 = f64::INFINITY;

/// From the documentation of `ml_dtypes`: the least positive and the greatest finite value, and the number of NaNs.
const RANGES: [(DType, f64, f64, usize); 13] = [
    (F4E2M1FN, 0.5, 6.0, 0),
    (F6E2M3FN, 0.125, 7.5, 0),
    (F6E3M2FN, 0.0625, 28.0, 0),
    (F8E3M4, 1.0 / 64.0, 15.5, 30),
    (F8E4M3, 1.0 / 512.0, 240.0, 14),
    (F8E4M3FN, 1.0 / 512.0, 448.0, 2),
    (F8E4M3FNUZ, 1.0 / 1024.0, 240.0, 1),
    (F8E4M3B11FNUZ, 1.0 / 8192.0, 30.0, 1),
    (F8E5M2, 1.0 / 65536.0, 57344.0, 6),
    (F8E5M2FNUZ, 1.0 / 131072.0, 57344.0, 1),
    (F8E5M3FNU, 1.0 / 131072.0, 114688.0, 1),
    (F8E8M0FNU, 1.0 / (1_u128 << 127) as f64, (1_u128 << 127) as f64, 1),
    (F16, 1.0 / 16777216.0, 65504.0, 2046),
];

fn scalars(dtype: DType) -> impl Iterator<Item = Scalar> + Clone {
    (0..1 << dtype.bits()).map(move |bits| Scalar::from_bits(dtype, bits))
}

#[test]
fn narrow_floats_have_their_ranges_and_survive_a_round_trip() {
    for (dtype, least, largest, nans) in RANGES {
        let values = scalars(dtype).map(Scalar::to_f64);
        let positive = values.clone().filter(|&value| value > 0.0 && value < INF);
        assert_eq!((positive.clone().fold(INF, f64::min), positive.fold(0.0, f64::max)), (least, largest), "{dtype}");
        assert_eq!(values.clone().filter(|value| value.is_nan()).count(), nans, "{dtype}");
        assert_eq!(Scalar::lowest(dtype).to_f64(), values.clone().fold(INF, f64::min));
        assert_eq!(Scalar::highest(dtype).to_f64(), values.fold(-INF, f64::max));
        for scalar in scalars(dtype).filter(|scalar| !scalar.to_f64().is_nan()) {
            assert_eq!(Scalar::from_f64(dtype, scalar.to_f64()), scalar);
        }
    }
}

#[test]
fn values_that_a_dtype_lacks_round_once() {
    let cases = [
        (F16, (1.0 + 1.0 / 2048.0_f64).next_up(), 0x3c01),
        (F16, 1.0 + 1.0 / 2048.0, 0x3c00),
        (F16, 65520.0, 0x7c00),
        (BF16, (1.0 + 3.0 / 256.0_f64).next_down(), 0x3f81),
        (BF16, -1e300, 0xff80),
        (F8E4M3FN, 464.0, 0x7e),
        (F8E4M3FN, 465.0, 0x7f),
        (F8E4M3FNUZ, -1e-30, 0x00),
        (F8E4M3FNUZ, INF, 0x80),
        (F4E2M1FN, -INF, 0x0f),
        (F4E2M1FN, f64::NAN, 0x08),
        (F8E5M3FNU, -0.0, 0x00),
        (F8E5M3FNU, -1e-30, 0xff),
        (F8E5M3FNU, 118784.0, 0xfe),
        (F8E5M3FNU, 118785.0, 0xff),
        (F8E8M0FNU, 3.0, 0x81),
        (F8E8M0FNU, 1e-300, 0x00),
        (F8E8M0FNU, 0.0, 0xff),
    ];
    for (dtype, value, bits) in cases {
        assert_eq!(Scalar::from_f64(dtype, value).bits(), bits, "{value} as {dtype}");
    }
}

#[test]
fn identities_exist_only_where_the_dtype_holds_them() {
    let bits = |op: BinaryOp, dtype| op.identity(dtype).map(Scalar::bits);
    assert_eq!([F8E5M2, F8E5M2FNUZ, F8E8M0FNU].map(|dtype| bits(BinaryOp::Add, dtype)), [Some(0x80), Some(0), None]);
    assert_eq!([F8E4M3FN, I4, C64].map(|dtype| bits(BinaryOp::Max, dtype)), [Some(0xfe), Some(8), None]);
}
