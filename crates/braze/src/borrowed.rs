//! The caller's own memory, as the arguments and the results of a run.

use crate::element::for_each_element;
use crate::tensor::check_length;
use crate::{DType, Element, Result, Tensor, TensorType};
use braze_runtime::{Buffer, ResultMemory, normalize_elements};
use std::fmt;

/// What [`Executable::run_into`](crate::Executable::run_into) can read an argument from.
///
/// A slice, an array or a `Vec` of [`Element`]s has no shape: it serves, in row-major order, for any parameter with
/// that many elements. A lone element has rank 0. A [`Tensor`], a [`TensorView`] or an array or a view of `ndarray`
/// must have the parameter's shape. No other crate can add to these.
pub trait Input: Source {}

/// What [`Executable::run_into`](crate::Executable::run_into) can write a result to.
///
/// These are the mutable counterparts of each [`Input`] but [`Tensor`]. Nothing is resized: a `Vec` must have its
/// length already.
pub trait Output: Sink {}

/// What is known of the type of an input or an output.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    Flat(DType, usize),
    Shaped(DType, &'a [usize]),
}

impl Form<'_> {
    pub(crate) fn ty(self) -> TensorType {
        match self {
            Form::Flat(dtype, length) => TensorType::new(dtype, &[length]),
            Form::Shaped(dtype, shape) => TensorType::new(dtype, shape),
        }
    }

    pub(crate) fn fits(self, ty: &TensorType) -> bool {
        match self {
            Form::Flat(dtype, length) => dtype == ty.dtype && length == ty.elements(),
            Form::Shaped(dtype, shape) => dtype == ty.dtype && *shape == *ty.shape,
        }
    }
}

impl fmt::Display for Form<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Form::Flat(dtype, length) => write!(f, "{length} element(s) of {dtype}"),
            Form::Shaped(..) => self.ty().fmt(f),
        }
    }
}

/// Other crates cannot name this, which seals [`Input`].
pub trait Source {
    #[doc(hidden)]
    fn source_form(&self) -> Form<'_>;
    /// The elements, if they lie in memory as in a [`Tensor`], alignment aside.
    #[doc(hidden)]
    fn dense_bytes(&self) -> Option<&[u8]>;
    /// Lays the elements out as in a [`Tensor`].
    #[doc(hidden)]
    fn copy_to_dense(&self, target: &mut [u8]) {
        target.copy_from_slice(self.dense_bytes().expect("whatever may not be dense has its own way to copy"));
    }
    /// That of a [`Tensor`].
    #[doc(hidden)]
    fn buffer(&self) -> Option<&Buffer> {
        None
    }
}

/// Other crates cannot name this, which seals [`Output`].
pub trait Sink {
    #[doc(hidden)]
    fn sink_form(&self) -> Form<'_>;
    /// The elements, if they lie in memory as in a [`Tensor`], alignment aside.
    #[doc(hidden)]
    fn dense_target(&mut self) -> Option<ResultMemory<'_>>;
    /// Takes the elements from bytes like those of a [`Tensor`].
    #[doc(hidden)]
    fn copy_from_dense(&mut self, source: &[u8]) {
        self.dense_target().expect("whatever may not be dense has its own way to copy").copy_from(source);
    }
}

/// Borrowed elements with a dtype and a shape, dense and row-major.
///
/// Making one allocates nothing up to rank 4.
#[derive(Clone)]
pub struct TensorView<'a> {
    ty: TensorType,
    bytes: &'a [u8],
}

impl<'a> TensorView<'a> {
    /// Fails unless the shape has as many elements as the slice.
    pub fn new<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<Self> {
        Self::from_bytes(TensorType::new(T::DTYPE, shape), T::slice_to_bytes(elements))
    }

    /// Borrows bytes that are read as in [`Tensor::from_bytes`]. Fails unless they are as many as the type takes.
    pub fn from_bytes(ty: TensorType, bytes: &'a [u8]) -> Result<Self> {
        check_length(&ty, bytes.len())?;
        Ok(Self { ty, bytes })
    }

    /// The dtype and the shape.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorView").field(&format_args!("{}", self.ty)).finish()
    }
}

impl Input for TensorView<'_> {}

impl Source for TensorView<'_> {
    fn source_form(&self) -> Form<'_> {
        Form::Shaped(self.ty.dtype, &self.ty.shape)
    }

    fn dense_bytes(&self) -> Option<&[u8]> {
        let stray_bits = !self.ty.dtype.byte_mask();
        let is_normal = stray_bits == 0 || self.bytes.iter().fold(0, |bits, byte| bits | byte) & stray_bits == 0;
        is_normal.then_some(self.bytes)
    }

    fn copy_to_dense(&self, target: &mut [u8]) {
        target.copy_from_slice(self.bytes);
        normalize_elements(self.ty.dtype, target);
    }
}

/// As [`TensorView`], for a run to write to.
pub struct TensorViewMut<'a> {
    ty: TensorType,
    target: ResultMemory<'a>,
}

impl<'a> TensorViewMut<'a> {
    /// Fails unless the shape has as many elements as the slice.
    pub fn new<T: Element>(shape: &[usize], elements: &'a mut [T]) -> Result<Self> {
        let ty = TensorType::new(T::DTYPE, shape);
        check_length(&ty, size_of_val(elements))?;
        Ok(Self { ty, target: T::slice_to_target(elements) })
    }

    /// Borrows bytes that are written as in [`Tensor::bytes`]. Fails unless they are as many as the type takes.
    pub fn from_bytes(ty: TensorType, bytes: &'a mut [u8]) -> Result<Self> {
        check_length(&ty, bytes.len())?;
        Ok(Self { ty, target: ResultMemory::Bytes(bytes) })
    }

    /// The dtype and the shape.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorViewMut").field(&format_args!("{}", self.ty)).finish()
    }
}

impl Output for TensorViewMut<'_> {}

impl Sink for TensorViewMut<'_> {
    fn sink_form(&self) -> Form<'_> {
        Form::Shaped(self.ty.dtype, &self.ty.shape)
    }

    fn dense_target(&mut self) -> Option<ResultMemory<'_>> {
        Some(match &mut self.target {
            ResultMemory::Bytes(bytes) => ResultMemory::Bytes(bytes),
            ResultMemory::Bools(bools) => ResultMemory::Bools(bools),
        })
    }
}

impl Tensor {
    /// What has no shape gets rank 1.
    pub(crate) fn copy_of(input: &(impl Input + ?Sized)) -> Result<Tensor> {
        Self::filled(input.source_form().ty(), |target| input.copy_to_dense(target))
    }
}

impl Input for Tensor {}

impl Source for Tensor {
    fn source_form(&self) -> Form<'_> {
        Form::Shaped(self.dtype(), self.shape())
    }

    fn dense_bytes(&self) -> Option<&[u8]> {
        Some(self.bytes())
    }

    fn buffer(&self) -> Option<&Buffer> {
        Some(&self.buffer)
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty),*) => {$(
        impl<$($generics)*> Input for $sequence {}

        impl<$($generics)*> Source for $sequence {
            fn source_form(&self) -> Form<'_> {
                Form::Flat(T::DTYPE, self.len())
            }

            fn dense_bytes(&self) -> Option<&[u8]> {
                Some(T::slice_to_bytes(self))
            }
        }

        impl<$($generics)*> Output for $sequence {}

        impl<$($generics)*> Sink for $sequence {
            fn sink_form(&self) -> Form<'_> {
                self.source_form()
            }

            fn dense_target(&mut self) -> Option<ResultMemory<'_>> {
                Some(T::slice_to_target(self))
            }
        }
    )*};
}
sequences!([T: Element] [T], [T: Element, const N: usize] [T; N], [T: Element] Vec<T>, [T: Element] Box<[T]>);

macro_rules! scalars {
    ($($element:ty: $dtype:ident),*) => {$(
        impl Input for $element {}

        impl Source for $element {
            fn source_form(&self) -> Form<'_> {
                Form::Shaped(DType::$dtype, &[])
            }

            fn dense_bytes(&self) -> Option<&[u8]> {
                std::slice::from_ref(self).dense_bytes()
            }
        }

        impl Output for $element {}

        impl Sink for $element {
            fn sink_form(&self) -> Form<'_> {
                self.source_form()
            }

            fn dense_target(&mut self) -> Option<ResultMemory<'_>> {
                std::slice::from_mut(self).dense_target()
            }
        }
    )*};
}
for_each_element!(scalars);

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<I: Input + ?Sized> Input for $reference {}

        impl<I: Input + ?Sized> Source for $reference {
            fn source_form(&self) -> Form<'_> {
                I::source_form(self)
            }

            fn dense_bytes(&self) -> Option<&[u8]> {
                I::dense_bytes(self)
            }

            fn copy_to_dense(&self, target: &mut [u8]) {
                I::copy_to_dense(self, target);
            }

            fn buffer(&self) -> Option<&Buffer> {
                I::buffer(self)
            }
        }
    )*};
}
references!(&I, &mut I);

impl<O: Output + ?Sized> Output for &mut O {}

impl<O: Output + ?Sized> Sink for &mut O {
    fn sink_form(&self) -> Form<'_> {
        O::sink_form(self)
    }

    fn dense_target(&mut self) -> Option<ResultMemory<'_>> {
        O::dense_target(self)
    }

    fn copy_from_dense(&mut self, source: &[u8]) {
        O::copy_from_dense(self, source);
    }
}
