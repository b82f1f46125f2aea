//! Windows that slide over a tensor.

use super::check_count;
use crate::{Error, Result};
use braze_ir::{Padding, WindowAxis};

/// How a window moves, whatever its size. What is left unset has strides and dilations of 1, and no padding.
#[derive(Clone, Debug, Default)]
pub(super) struct Sliding {
    pub strides: Option<Vec<usize>>,
    pub padding: Option<Vec<(isize, isize)>>,
    pub dilations: Option<Vec<usize>>,
    pub input_dilations: Option<Vec<usize>>,
}

impl Sliding {
    pub fn axes(&self, op: &str, sizes: &[usize]) -> Result<Vec<WindowAxis>> {
        fn each<T: Clone>(op: &str, what: &str, given: &Option<Vec<T>>, default: T, rank: usize) -> Result<Vec<T>> {
            let list = given.clone().unwrap_or_else(|| vec![default; rank]);
            check_count(op, what, list.len(), rank).map(|()| list)
        }
        let rank = sizes.len();
        let strides = each(op, "strides", &self.strides, 1, rank)?;
        let padding = each(op, "padding", &self.padding, (0, 0), rank)?;
        let dilations = each(op, "dilations", &self.dilations, 1, rank)?;
        let input_dilations = each(op, "input dilations", &self.input_dilations, 1, rank)?;
        let axis = |axis: usize| {
            let interior = input_dilations[axis].checked_sub(1);
            let interior =
                interior.ok_or_else(|| Error::invalid(format!("{op}: expected a positive dilation, got 0")))?;
            let padding = Padding { low: padding[axis].0 as i64, high: padding[axis].1 as i64, interior };
            Ok(WindowAxis { size: sizes[axis], stride: strides[axis], dilation: dilations[axis], padding })
        };
        (0..rank).map(axis).collect()
    }
}

/// The setters of a type that has a field `sliding`.
macro_rules! sliding_setters {
    ($axes:literal) => {
        #[doc = concat!("Sets how far the window moves at a time along ", $axes, ". The default is 1.")]
        #[must_use]
        pub fn with_strides(mut self, strides: &[usize]) -> Self {
            self.sliding.strides = Some(strides.to_vec());
            self
        }

        #[doc = concat!("Sets the padding before and after ", $axes, ". A negative one crops. The default is none.")]
        #[must_use]
        pub fn with_padding(mut self, padding: &[(isize, isize)]) -> Self {
            self.sliding.padding = Some(padding.to_vec());
            self
        }

        #[doc = concat!("Sets how far apart the window's elements are along ", $axes, ". The default is 1.")]
        #[must_use]
        pub fn with_dilations(mut self, dilations: &[usize]) -> Self {
            self.sliding.dilations = Some(dilations.to_vec());
            self
        }

        #[doc = concat!("Spreads the input's elements this far apart along ", $axes, ", with padding between them.")]
        #[must_use]
        pub fn with_input_dilations(mut self, dilations: &[usize]) -> Self {
            self.sliding.input_dilations = Some(dilations.to_vec());
            self
        }
    };
}
pub(super) use sliding_setters;

/// A box that slides over a tensor, for pooling.
///
/// ```
/// # use braze::builder::{Builder, Value, Window};
/// # let builder = Builder::new("pool");
/// let image = builder.parameter(braze::DType::F32, &[28, 28]);
/// let window = Window::new(&[2, 2]).with_strides(&[2, 2]);
/// assert_eq!(image.reduce_window(f32::NEG_INFINITY, &window, Value::maximum).shape()?, [14, 14]);
/// # braze::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Window {
    sizes: Vec<usize>,
    sliding: Sliding,
}

impl Window {
    /// A window with this extent along each axis.
    pub fn new(sizes: &[usize]) -> Self {
        Self { sizes: sizes.to_vec(), sliding: Sliding::default() }
    }

    sliding_setters!("each axis");

    pub(super) fn axes(&self, op: &str) -> Result<Vec<WindowAxis>> {
        self.sliding.axes(op, &self.sizes)
    }
}
