//! The arrays and views of `ndarray`.

use crate::support::{check, executable};
use braze::builder::Builder;
use braze::{DType, ErrorKind, Tensor};
use ndarray::{Array, Array2, ArrayView2, Ix1, Ix2, IxDyn, ShapeBuilder, arr0, array, s};

#[test]
fn any_layout_is_read_and_written() {
    let double = executable(|b| {
        let x = b.parameter(DType::I32, &[3, 4]);
        vec![x * 2, (x % 3).eq(0)]
    });
    let numbers = |rows, columns| Array::from_shape_fn((rows, columns), |(row, column)| (10 * row + column) as i32);
    let (plain, tall, large, row) = (numbers(3, 4), numbers(4, 3), numbers(6, 9), array![1, 2, 3, 4]);
    let sources: [ArrayView2<i32>; 5] = [
        plain.view(),
        tall.t(),
        large.slice(s![1..4, 2..6]),
        large.slice(s![..;-2, 1..;2]),
        row.broadcast((3, 4)).unwrap(),
    ];
    for x in sources {
        let (mut y, mut flags) = (Array2::<i32>::zeros((3, 4)), Array2::from_elem((3, 4).f(), false));
        double.run_into(&[&x], &mut [&mut y, &mut flags]).unwrap();
        assert_eq!((y, flags), (&x * 2, x.mapv(|number| number % 3 == 0)));

        let (mut actual, mut expected) = (large.clone(), large.clone());
        double.run_into(&[&x], &mut [&mut actual.slice_mut(s![..;2, 1..;-2]), &mut [false; 12]]).unwrap();
        expected.slice_mut(s![..;2, 1..;-2]).assign(&(&x * 2));
        assert_eq!(actual, expected);
        assert_eq!(Tensor::from_array(&x).unwrap().as_array::<i32, Ix2>().unwrap(), x);
    }
}

#[test]
fn a_shared_array_is_unshared_before_it_is_written() {
    let negate = executable(|b| vec![-b.parameter(DType::I32, &[2])]);
    let x = array![1, 2].into_shared();
    let mut y = x.clone();
    negate.run_into(&[&x], &mut [&mut y]).unwrap();
    assert_eq!((x.to_vec(), y.to_vec()), (vec![1, 2], vec![-1, -2]));
}

#[test]
fn arrays_keep_their_shapes() {
    let builder = Builder::new("constant");
    check(builder.constant(array![[1, 2, 3], [4, 5, 6]].t()), &[3, 2], &[1, 4, 2, 5, 3, 6]);
    check(builder.constant(arr0(true)), &[], &[true]);

    let empty = Tensor::from_array(&Array2::<f32>::zeros((0, 3))).unwrap();
    assert_eq!(empty.as_array::<f32, IxDyn>().unwrap().shape(), [0, 3]);
    assert!(empty.as_array::<f32, Ix1>().is_err() && empty.as_array::<f64, Ix2>().is_err());

    let negate = executable(|b| vec![-b.parameter(DType::I32, &[2, 1])]);
    let error = negate.run_into(&[&array![[1, 2]]], &mut [&mut [0; 2]]).unwrap_err();
    assert_eq!(error.message(), "argument 0 of test must be tensor<2x1xi32>, not tensor<1x2xi32>");

    let one = arr0(1f64);
    assert_eq!(Tensor::from_array(&one.broadcast(1 << 50).unwrap()).unwrap_err().kind(), ErrorKind::Exhausted);
    assert_eq!(Tensor::from_array(&one.broadcast(1 << 62).unwrap()).unwrap_err().kind(), ErrorKind::Invalid);
}
