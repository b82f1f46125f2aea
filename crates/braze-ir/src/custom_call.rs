//! A call of native code that a user has registered under a name.

use crate::{DType, Dims, Literal, Scalar, TensorType};
use std::collections::BTreeMap;

/// A constant that configures a custom call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Scalar(Scalar),
    /// Its target sees the elements in row-major order, and not the shape.
    Array(Literal),
    /// Any bytes.
    String(Box<[u8]>),
    Dictionary(Attributes),
}

pub type Attributes = BTreeMap<String, Attribute>;

/// An operand or a result of a custom call, as its target sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub ty: TensorType,
    /// The axes in the order in which they lie in memory, the outermost first.
    pub layout: Dims,
    /// Whether the tensor, which then has no elements, stands for a StableHLO token.
    pub is_token: bool,
}

impl Port {
    pub fn row_major(ty: TensorType) -> Self {
        Self { layout: (0..ty.rank()).collect(), ty, is_token: false }
    }

    pub fn is_empty(&self) -> bool {
        self.ty.shape.contains(&0)
    }

    /// The row-major tensor that lies in memory as this one does.
    pub fn dense_type(&self) -> TensorType {
        TensorType { dtype: self.ty.dtype, shape: self.layout.iter().map(|&axis| self.ty.shape[axis]).collect() }
    }
}

/// How the operands and the results of a node answer to the ports of its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallForm {
    /// One for one.
    Declared,
    /// The same, after the compiler's token, a rank-0 bool that orders effects.
    Chained,
    /// The compiler's token if the call has effects; then the ports that are aliased, pair by pair; then the others.
    /// Each has its [dense type](Port::dense_type), and those without elements are left out.
    Dense,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomCall {
    pub target: String,
    pub attributes: Attributes,
    pub operands: Vec<Port>,
    pub results: Vec<Port>,
    /// The positions of an operand and of a result that the target is given in one buffer.
    pub aliases: Vec<[usize; 2]>,
    /// As for a [`HostCall`](crate::HostCall).
    pub has_effects: bool,
    pub form: CallForm,
}

impl CustomCall {
    /// The operands, then the results.
    pub fn ports(&self) -> [&[Port]; 2] {
        [&self.operands, &self.results]
    }

    /// The positions of the operands' ports and of the results', in the order of the [dense form](CallForm::Dense).
    pub fn dense_order(&self) -> [Vec<usize>; 2] {
        [0, 1].map(|side| {
            let ports = self.ports()[side];
            let mut order: Vec<usize> = self.aliases.iter().map(|alias| alias[side]).collect();
            let mut is_aliased = vec![false; ports.len()];
            order.iter().for_each(|&position| is_aliased[position] = true);
            order.extend((0..ports.len()).filter(|&position| !is_aliased[position]));
            order.retain(|&position| !ports[position].is_empty());
            order
        })
    }

    /// How many leading operands of the dense form share a buffer with the result of the same number. The compiler's
    /// token is one of them.
    pub fn updated_count(&self) -> usize {
        let aliased = self.aliases.iter().filter(|&&[operand, _]| !self.operands[operand].is_empty());
        usize::from(self.has_effects) + aliased.count()
    }

    /// The types of the node's operands and of its results.
    pub fn node_types(&self) -> [Vec<TensorType>; 2] {
        let token = (self.has_effects && self.form != CallForm::Declared).then(|| TensorType::scalar(DType::Bool));
        let order = (self.form == CallForm::Dense).then(|| self.dense_order());
        [0, 1].map(|side| {
            let (ports, token) = (self.ports()[side], token.iter().cloned());
            match &order {
                Some(order) => token.chain(order[side].iter().map(|&position| ports[position].dense_type())).collect(),
                None => token.chain(ports.iter().map(|port| port.ty.clone())).collect(),
            }
        })
    }
}
