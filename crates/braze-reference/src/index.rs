//! Multidimensional indices, and tensors that are read or made through them.

use braze_ir::{Dims, Literal, Padding, Scalar, TensorType, WindowAxis};

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Dims> {
    (0..shape.iter().product()).map(|position| index_at(shape, position))
}

pub fn index_at(shape: &[usize], mut position: usize) -> Dims {
    let mut index = Dims::from_elem(0, shape.len());
    for (coordinate, &extent) in index.iter_mut().zip(shape).rev() {
        *coordinate = position % extent;
        position /= extent;
    }
    index
}

pub fn position_of(shape: &[usize], index: &[usize]) -> usize {
    assert_eq!(shape.len(), index.len());
    shape.iter().zip(index).fold(0, |position, (&extent, &coordinate)| {
        assert!(coordinate < extent, "{index:?} is outside {shape:?}");
        position * extent + coordinate
    })
}

pub fn at(tensor: &Literal, index: &[usize]) -> Scalar {
    tensor.get(position_of(&tensor.ty().shape, index))
}

pub fn tabulate(ty: &TensorType, mut element: impl FnMut(&[usize]) -> Scalar) -> Literal {
    Literal::from_scalars(ty.clone(), |position| element(&index_at(&ty.shape, position)))
}

/// The axes of a tensor of this rank that are in none of the lists.
pub fn other_axes(rank: usize, lists: &[&[usize]]) -> Dims {
    (0..rank).filter(|axis| !lists.iter().any(|list| list.contains(axis))).collect()
}

pub fn pick(coordinates: &[usize], axes: &[usize]) -> Dims {
    axes.iter().map(|&axis| coordinates[axis]).collect()
}

/// The index that has each list of coordinates at its list of axes, and 0 elsewhere.
pub fn assemble(rank: usize, parts: &[(&[usize], &[usize])]) -> Dims {
    let mut index = Dims::from_elem(0, rank);
    for (axes, coordinates) in parts {
        axes.iter().zip(*coordinates).for_each(|(&axis, &coordinate)| index[axis] = coordinate);
    }
    index
}

/// The row-major positions of each run of elements along an axis.
pub fn lines(shape: &[usize], axis: usize) -> impl Iterator<Item = Vec<usize>> {
    let (extent, stride) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let starts = (0..shape.iter().product()).filter(move |position: &usize| (position / stride).is_multiple_of(extent));
    starts.map(move |start| (0..extent).map(|step| start + step * stride).collect())
}

/// The operand coordinate that padding moves to `coordinate`, if it is not padding that lies there.
pub fn unpad(padding: Padding, extent: usize, coordinate: usize) -> Option<usize> {
    let dilated = usize::try_from(coordinate as i64 - padding.low).ok()?;
    let spacing = padding.interior + 1;
    (dilated % spacing == 0 && dilated / spacing < extent).then_some(dilated / spacing)
}

pub fn window_shape(window: &[WindowAxis]) -> Dims {
    window.iter().map(|axis| axis.size).collect()
}

/// The operand index under one element of one placement of a window, if it is not padding that lies there.
pub fn under_window(window: &[WindowAxis], shape: &[usize], placement: &[usize], offset: &[usize]) -> Option<Dims> {
    let coordinate = |(axis, window): (usize, &WindowAxis)| {
        unpad(window.padding, shape[axis], placement[axis] * window.stride + offset[axis] * window.dilation)
    };
    window.iter().enumerate().map(coordinate).collect()
}

/// Tensors of one shape, as the tuple of their elements at each row-major position.
pub type Tuples = Vec<Vec<Scalar>>;

pub fn tuple_at(tensors: &[Literal], position: usize) -> Vec<Scalar> {
    tensors.iter().map(|tensor| tensor.get(position)).collect()
}

pub fn zip(tensors: &[Literal]) -> Tuples {
    (0..tensors[0].ty().elements()).map(|position| tuple_at(tensors, position)).collect()
}

pub fn unzip<'a>(tuples: &Tuples, types: impl IntoIterator<Item = &'a TensorType>) -> Vec<Literal> {
    let tensor = |(which, ty): (usize, &TensorType)| Literal::from_scalars(ty.clone(), |at| tuples[at][which]);
    types.into_iter().enumerate().map(tensor).collect()
}
