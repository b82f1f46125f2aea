//! Dots and convolutions.

use super::Value;
use super::elementwise::broadcast_shapes;
use super::window::{Sliding, sliding_setters};
use crate::{Error, Result, TensorType};
use braze_ir::{Dims, DotDims, Op};

/// The settings of [`Value::convolution`].
///
/// By default the input and the result have a batch axis, a feature axis and then the spatial axes. The kernel has an
/// axis of output features, one of input features and then the spatial axes.
///
/// ```
/// # use braze::{DType, builder::{Builder, Convolution}};
/// # let builder = Builder::new("layer");
/// let images = builder.parameter(DType::F32, &[8, 28, 28, 3]);
/// let kernel = builder.parameter(DType::F32, &[3, 3, 3, 16]);
/// let same = Convolution::new().with_layouts("NHWC", "HWIO", "NHWC").with_padding(&[(1, 1), (1, 1)]);
/// assert_eq!(images.convolution(kernel, &same).shape()?, [8, 28, 28, 16]);
/// # braze::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Convolution {
    sliding: Sliding,
    layouts: Option<[String; 3]>,
    feature_groups: usize,
    batch_groups: usize,
    is_direct: bool,
}

impl Default for Convolution {
    fn default() -> Self {
        Self::new()
    }
}

impl Convolution {
    /// The default settings.
    pub fn new() -> Self {
        Self { sliding: Sliding::default(), layouts: None, feature_groups: 1, batch_groups: 1, is_direct: false }
    }

    /// Names each axis with a letter, as JAX does. `N` and `C` are the batch and the features of the input and the
    /// result, and `O` and `I` the kernel's output and input features. Any other letters are spatial axes, which the
    /// other settings list in the order that `input` has them.
    #[must_use]
    pub fn with_layouts(mut self, input: &str, kernel: &str, result: &str) -> Self {
        self.layouts = Some([input, kernel, result].map(String::from));
        self
    }

    sliding_setters!("each spatial axis");

    /// Splits the input and the output features into this many groups, which are convolved apart.
    #[must_use]
    pub fn with_feature_groups(mut self, groups: usize) -> Self {
        self.feature_groups = groups;
        self
    }

    /// Splits the batch and the output features into this many groups, which are convolved apart.
    #[must_use]
    pub fn with_batch_groups(mut self, groups: usize) -> Self {
        self.batch_groups = groups;
        self
    }

    /// Makes each result the sum of its own products, as JAX's `precision="highest"` does. Otherwise a large 3x3
    /// convolution takes Winograd's form, which is faster and rounds differently.
    #[must_use]
    pub fn with_highest_precision(mut self) -> Self {
        self.is_direct = true;
        self
    }

    /// For the input, the kernel and the result: the two axes that are not spatial, and then the others.
    fn axes(&self, rank: usize) -> Result<[Dims; 3]> {
        let Some(layouts @ [input, kernel, result]) = &self.layouts else {
            return Ok(std::array::from_fn(|_| (0..rank).collect()));
        };
        let axes = |layout: &str, roles: &str| {
            let letters = roles.chars().chain(input.chars().filter(|letter| !"NC".contains(*letter)));
            let axes: Option<Dims> = letters.map(|letter| layout.chars().position(|other| other == letter)).collect();
            axes.filter(|axes| axes.len() == rank && layout.chars().count() == rank).ok_or_else(|| {
                let expected = format!("layouts of {rank} axes, with N and C or O and I, and the same other letters");
                Error::invalid(format!("convolution: expected {expected}, got {layouts:?}"))
            })
        };
        Ok([axes(input, "NC")?, axes(kernel, "OI")?, axes(result, "NC")?])
    }

    fn op(&self, input: &TensorType, kernel: &TensorType) -> Result<Op> {
        if input.rank() < 2 || kernel.rank() != input.rank() {
            let message = format!("convolution: expected one rank of at least 2, got {input} and {kernel}");
            return Err(Error::invalid(message));
        }
        let [input_axes, kernel_axes, output_axes] = self.axes(input.rank())?;
        let sizes: Dims = kernel_axes[2..].iter().map(|&axis| kernel.shape[axis]).collect();
        let (window, &Self { feature_groups, batch_groups, .. }) = (self.sliding.axes("convolution", &sizes)?, self);
        let op = braze_ir::Convolution {
            input_axes,
            kernel_axes,
            output_axes,
            window,
            feature_groups,
            batch_groups,
            accumulator: None,
            is_direct: self.is_direct,
        };
        Ok(Op::Convolution(Box::new(op)))
    }
}

/// # Products
impl Value<'_> {
    /// The matrix product, as NumPy's `matmul`. A value of rank 1 is a vector, and the axes before the last two are a
    /// batch, which broadcasts.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.builder.one(|| {
            let (left, right) = (self.ty()?, self.builder.type_of(other)?);
            let summed = (left.rank().saturating_sub(1), right.rank().saturating_sub(2));
            if left.rank() == 0 || left.shape.get(summed.0) != right.shape.get(summed.1) {
                return Err(Error::invalid(format!("matmul: expected extents that meet, got {left} and {right}")));
            }
            if left.rank() == 1 || right.rank() <= 2 {
                return Ok(self.dot_general(other, &[summed], &[]));
            }
            let [(left_batch, left), (right_batch, right)] = [&left, &right].map(|ty| ty.shape.split_at(ty.rank() - 2));
            let batch = broadcast_shapes("matmul", left_batch, right_batch)?;
            let batched = |value: Self, matrix| value.broadcast_to(&[&batch[..], matrix].concat());
            let (rank, pairs) = (batch.len(), (0..batch.len()).map(|axis| (axis, axis)).collect::<Vec<_>>());
            Ok(batched(self, left).dot_general(batched(other, right), &[(rank + 1, rank)], &pairs))
        })
    }

    /// Sums products over the `contracting` axes, for each index of the `batch` axes. Each pair has an axis of this
    /// value and one of `other`. The result has the batch axes, then this value's remaining axes, then those of
    /// `other`.
    #[track_caller]
    pub fn dot_general(self, other: Self, contracting: &[(usize, usize)], batch: &[(usize, usize)]) -> Self {
        let sides = |pairs: &[(usize, usize)]| pairs.iter().copied().collect::<(Dims, Dims)>().into();
        let dims = DotDims { batch: sides(batch), contracting: sides(contracting), accumulator: None, word: None };
        self.builder.op(Op::Dot(Box::new(dims)), &[self, other])
    }

    /// Slides `kernel` over this value and sums the products, as a neural network does: the kernel is not flipped.
    #[track_caller]
    pub fn convolution(self, kernel: Self, settings: &Convolution) -> Self {
        self.builder
            .one(|| self.builder.add(settings.op(&self.ty()?, &self.builder.type_of(kernel)?)?, &[self, kernel]))
    }
}
