//! The ops that the importer knows, each with its syntax in text and in bytecode. A reader resolves each name once.

pub(crate) mod forms;
mod mhlo;

use braze_ir::{BinaryOp, Elementwise, UnaryOp};
use forms::{Field::*, Form, Keywords, Shorthand, plain};

pub(crate) struct Syntax {
    pub opcode: Opcode,
    pub text: Form,
    /// For each version of the op in VHLO, from 1 on: the properties that it adds, and after a `-` those that it drops.
    pub vhlo: &'static [&'static str],
}

/// A row has the op's names in StableHLO, and whatever of its [`Syntax`] is not plain. An `own` one declares its opcode.
macro_rules! opcodes {
    (
        own { $($variant:ident ($($name:literal)|+ $(, $field:ident: $value:expr)*))* }
        shared { $($opcode:expr => ($($other:literal)|+ $(, $other_field:ident: $other_value:expr)*))* }
    ) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Opcode {
            $($variant,)*
            /// An elementwise op that has no attribute of consequence.
            Elementwise(Elementwise),
            /// The same from CHLO, whose operands broadcast.
            Broadcasting(Elementwise),
            BroadcastingCompare,
            BatchNorm(BatchNorm),
            Chlo(Chlo),
            Collective(Collective),
            DeviceId(Identity),
            Dynamic(Dynamic),
            Library(Library),
            RaggedDot,
            Scan,
            /// An op that only says where values live, when they are computed or how they are typed.
            Annotation,
            /// An op of the `check` dialect.
            Check,
            Module,
            Unknown,
        }

        fn stablehlo(name: &str) -> Syntax {
            match name {
                $($($name)|+ => Syntax { $($field: $value,)* ..Syntax::of(Opcode::$variant) },)*
                $($($other)|+ => Syntax { $($other_field: $other_value,)* ..Syntax::of($opcode) },)*
                _ => Syntax::of(elementwise(name).map_or(Opcode::Unknown, Opcode::Elementwise)),
            }
        }
    };
}

const CONVOLUTION: &str = "\
    batch_group_count feature_group_count input_batch_dimension input_feature_dimension input_spatial_dimensions \
    kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions lhs_dilation \
    output_batch_dimension output_feature_dimension output_spatial_dimensions padding precision_config rhs_dilation \
    window_reversal window_strides";

opcodes! {
    own {
        Bitcast ("bitcast_convert")
        Broadcast ("broadcast", text: plain(&[("sizes", Integers("broadcast_sizes"))]), vhlo: &["broadcast_sizes"])
        BroadcastInDim ("broadcast_in_dim",
            text: plain(&[("dims", Integers("broadcast_dimensions"))]),
            vhlo: &["broadcast_dimensions"])
        Call ("call", text: Form::Call("callee"), vhlo: &["callee"])
        Case ("case")
        Clamp ("clamp")
        Compare ("compare", text: Form::Compare, vhlo: &["compare_type comparison_direction"])
        Composite ("composite", text: Form::Composite, vhlo: &["composite_attributes decomposition name version", ""])
        Concatenate ("concatenate", text: plain(&[("dim", Integer("dimension"))]), vhlo: &["dimension"])
        Constant ("constant", text: Form::Constant, vhlo: &["value"])
        Convert ("convert")
        Convolution ("convolution",
            text: Form::Enclosed(&[("dim_numbers", ConvolutionAxes), ("window", Window)]),
            vhlo: &[CONVOLUTION])
        CustomCall ("custom_call",
            text: Form::Call("call_target_name"),
            vhlo: &[
                "api_version backend_config call_target_name called_computations has_side_effect operand_layouts \
                 output_operand_aliases result_layouts",
                "result_tilings",
            ])
        Dequantize ("uniform_dequantize")
        Dot ("dot", text: plain(&[("precision", Precisions)]))
        DotGeneral ("dot_general",
            text: plain(&[
                ("batching_dims", AxisPairs(["lhs_batching_dimensions", "rhs_batching_dimensions"])),
                ("contracting_dims", AxisPairs(["lhs_contracting_dimensions", "rhs_contracting_dimensions"])),
                ("precision", Precisions),
                ("algorithm", Algorithm),
            ]),
            vhlo: &[
                "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions \
                 rhs_contracting_dimensions",
                "accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type \
                 num_primitive_operations rhs_component_count rhs_precision_type",
                "block_scaling_config sparsity_config",
            ])
        DynamicSlice ("dynamic_slice", text: plain(&[("sizes", Integers("slice_sizes"))]), vhlo: &["slice_sizes"])
        DynamicUpdateSlice ("dynamic_update_slice")
        Einsum ("einsum" | "unary_einsum", text: plain(&[("config", Word("einsum_config"))]), vhlo: &["einsum_config"])
        Function ("func", text: Form::Function, vhlo: &["arg_attrs function_type res_attrs sym_name sym_visibility"])
        Gather ("gather",
            vhlo: &[
                "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map",
                "operand_batching_dims start_indices_batching_dims",
            ])
        GetDimensionSize ("get_dimension_size", text: plain(&[("dim", Integer("dimension"))]), vhlo: &["dimension"])
        GetTupleElement ("get_tuple_element", text: Form::TupleElement, vhlo: &["index"])
        If ("if")
        Iota ("iota", text: plain(&[("dim", Integer("iota_dimension"))]), vhlo: &["iota_dimension"])
        Map ("map", vhlo: &["dimensions"])
        OptimizationBarrier ("optimization_barrier", text: Form::Barrier)
        Pad ("pad",
            text: plain(&[
                ("low", Integers("edge_padding_low")),
                ("high", Integers("edge_padding_high")),
                ("interior", Integers("interior_padding")),
            ]),
            vhlo: &["edge_padding_high edge_padding_low interior_padding"])
        Quantize ("uniform_quantize")
        Reduce ("reduce", text: Form::Reduce, vhlo: &["dimensions"])
        ReducePrecision ("reduce_precision",
            text: plain(&[("format", FloatFormat)]),
            vhlo: &["exponent_bits mantissa_bits"])
        ReduceWindow ("reduce_window",
            vhlo: &["base_dilations padding window_dilations window_dimensions window_strides"])
        Reshape ("reshape")
        Return ("return", text: Form::Return)
        Reverse ("reverse", text: plain(&[("dims", Integers("dimensions"))]), vhlo: &["dimensions"])
        Rng ("rng", text: plain(&[("distribution", Word("rng_distribution"))]), vhlo: &["rng_distribution"])
        RngBitGenerator ("rng_bit_generator",
            text: plain(&[("algorithm", Word("rng_algorithm"))]),
            vhlo: &["rng_algorithm"])
        Scatter ("scatter",
            vhlo: &[
                "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims \
                 unique_indices update_window_dims",
                "input_batching_dims scatter_indices_batching_dims",
            ])
        Select ("select", text: Form::Plain(&[], Shorthand::Select))
        SelectAndScatter ("select_and_scatter", vhlo: &["padding window_dimensions window_strides"])
        Slice ("slice", text: Form::Slice, vhlo: &["limit_indices start_indices strides"])
        Sort ("sort", vhlo: &["dimension is_stable"])
        Token ("after_all" | "create_token")
        TorchIndexSelect ("torch_index_select", vhlo: &["batch_dims dim"])
        Transpose ("transpose", text: plain(&[("dims", Integers("permutation"))]), vhlo: &["permutation"])
        Tuple ("tuple", text: Form::Plain(&[], Shorthand::Tuple))
        While ("while", text: Form::While)
    }
    shared {
        Opcode::Annotation => ("async_done" | "async_start")
        Opcode::BatchNorm(BatchNorm::Gradient) => ("batch_norm_grad", vhlo: &["epsilon feature_index"])
        Opcode::BatchNorm(BatchNorm::Inference) => ("batch_norm_inference", vhlo: &["epsilon feature_index"])
        Opcode::BatchNorm(BatchNorm::Training) => ("batch_norm_training", vhlo: &["epsilon feature_index"])
        Opcode::Collective(Collective::AllGather) => ("all_gather",
            vhlo: &["all_gather_dim channel_id replica_groups use_global_device_ids", ""])
        Opcode::Collective(Collective::AllReduce) => ("all_reduce",
            vhlo: &["channel_id replica_groups use_global_device_ids", ""])
        Opcode::Collective(Collective::AllToAll) => ("all_to_all",
            vhlo: &["channel_id concat_dimension replica_groups split_count split_dimension", ""])
        Opcode::Collective(Collective::Broadcast) => ("collective_broadcast",
            vhlo: &["channel_id replica_groups", "has_dynamic_root"])
        Opcode::Collective(Collective::Permute) => ("collective_permute", vhlo: &["channel_id source_target_pairs"])
        Opcode::Collective(Collective::Reduce) => ("collective_reduce",
            vhlo: &["channel_id has_dynamic_root replica_groups use_global_device_ids"])
        Opcode::Collective(Collective::AllReduce) => ("cross-replica-sum", vhlo: &["replica_groups"])
        Opcode::Collective(Collective::ReduceScatter) => ("reduce_scatter",
            vhlo: &["channel_id replica_groups scatter_dimension use_global_device_ids"])
        Opcode::DeviceId(Identity::Partition) => ("partition_id")
        Opcode::DeviceId(Identity::Replica) => ("replica_id")
        Opcode::Dynamic(Dynamic::BroadcastInDim) => ("dynamic_broadcast_in_dim",
            text: plain(&[("dims", Integers("broadcast_dimensions"))]),
            vhlo: &["broadcast_dimensions"])
        Opcode::Dynamic(Dynamic::Convolution) => ("dynamic_conv", vhlo: &[CONVOLUTION, "-padding"])
        Opcode::Dynamic(Dynamic::Gather) => ("dynamic_gather",
            vhlo: &[
                "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map",
                "operand_batching_dims start_indices_batching_dims",
            ])
        Opcode::Dynamic(Dynamic::Iota) => ("dynamic_iota",
            text: plain(&[("dim", Integer("iota_dimension"))]),
            vhlo: &["iota_dimension"])
        Opcode::Dynamic(Dynamic::Pad) => ("dynamic_pad")
        Opcode::Dynamic(Dynamic::Reshape) => ("dynamic_reshape")
        Opcode::Dynamic(Dynamic::SetDimensionSize) => ("set_dimension_size",
            text: plain(&[("dim", Integer("dimension"))]),
            vhlo: &["dimension"])
        Opcode::Dynamic(Dynamic::Slice) => ("real_dynamic_slice")
        Opcode::Elementwise(BinaryOp::Complex.into()) => ("complex", text: Form::Plain(&[], Shorthand::Complex))
        Opcode::Elementwise(Elementwise::Fma) => ("fma")
        Opcode::Library(Library::Cholesky) => ("cholesky", text: plain(&[("lower", Flag("lower"))]), vhlo: &["lower"])
        Opcode::Library(Library::Fft) => ("fft",
            text: plain(&[("type", Word("fft_type")), ("length", Integers("fft_length"))]),
            vhlo: &["fft_length fft_type"])
        Opcode::Library(Library::TriangularSolve) => ("triangular_solve",
            vhlo: &["left_side lower transpose_a unit_diagonal"])
    }
}

impl Syntax {
    const fn of(opcode: Opcode) -> Self {
        Self { opcode, text: plain(&[]), vhlo: &[""] }
    }

    pub fn new(dialect: &str, name: &str) -> Self {
        const TOP_K: Keywords = &[("k", Integer("k")), ("is_stable", Flag("is_stable"))];
        let (opcode, text) = match (dialect, name) {
            ("stablehlo", _)
            | ("func", "call" | "func" | "return")
            | ("arith" | "chlo", "constant")
            | ("sdy", "return") => {
                return stablehlo(name);
            }
            ("chlo", "scan") => (Opcode::Scan, Form::Scan),
            ("chlo", "top_k") => (Opcode::Library(Library::TopK), Form::Applied(TOP_K)),
            ("chlo", _) => (chlo(name).unwrap_or(Opcode::Unknown), plain(&[])),
            ("mhlo", _) => mhlo::syntax(name),
            ("check", _) => (Opcode::Check, check_form(name)),
            ("builtin", "module") => (Opcode::Module, Form::Module),
            ("builtin", "unrealized_conversion_cast") => (Opcode::Annotation, Form::Cast),
            ("sdy", "mesh") => (Opcode::Annotation, Form::Mesh),
            ("sdy", _) => (Opcode::Annotation, Form::Sharding),
            _ => (Opcode::Unknown, Form::Unknown),
        };
        Self { text, ..Self::of(opcode) }
    }
}

fn check_form(name: &str) -> Form {
    const PROBE: Keywords = &[("probe_id", Word("probe_id")), ("iter", Integer("iteration"))];
    match name {
        "expect_close" => Form::CheckClose,
        "expect_eq_const" | "expect_almost_eq_const" => Form::CheckConstant,
        "expect_eq" | "expect_almost_eq" => Form::Plain(forms::TOLERANCE, Shorthand::Operands),
        "expect_serialized_eq" => Form::Plain(PROBE, Shorthand::Operands),
        _ => Form::Unknown,
    }
}

/// An op that is one routine of the library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Library {
    Cholesky,
    Fft,
    TopK,
    TriangularSolve,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BatchNorm {
    Gradient,
    Inference,
    Training,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Collective {
    AllGather,
    AllReduce,
    AllToAll,
    Broadcast,
    Permute,
    Reduce,
    ReduceScatter,
}

/// A coordinate of the device that runs the op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    Partition,
    Replica,
}

/// An op of CHLO that has one operand, and is made of several ops of the graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chlo {
    Conjugate,
    ConstantLike,
    IsInfinite,
    IsNegativeInfinity,
    IsPositiveInfinity,
    Square,
}

/// An op that takes a shape as an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dynamic {
    BroadcastInDim,
    Convolution,
    Gather,
    Iota,
    Pad,
    Reshape,
    SetDimensionSize,
    Slice,
}

fn chlo(name: &str) -> Option<Opcode> {
    Some(match name {
        "broadcast_compare" => Opcode::BroadcastingCompare,
        "broadcast_select" => Opcode::Broadcasting(Elementwise::Select),
        "conj" => Opcode::Chlo(Chlo::Conjugate),
        "constant_like" => Opcode::Chlo(Chlo::ConstantLike),
        "is_inf" => Opcode::Chlo(Chlo::IsInfinite),
        "is_neg_inf" => Opcode::Chlo(Chlo::IsNegativeInfinity),
        "is_pos_inf" => Opcode::Chlo(Chlo::IsPositiveInfinity),
        "ragged_dot" => Opcode::RaggedDot,
        "square" => Opcode::Chlo(Chlo::Square),
        _ => match name.strip_prefix("broadcast_") {
            Some(name) => Opcode::Broadcasting(BinaryOp::from_name(name)?.into()),
            None => Opcode::Elementwise(elementwise(name)?),
        },
    })
}

/// The unary or binary op of this name.
pub(crate) fn elementwise(name: &str) -> Option<Elementwise> {
    UnaryOp::from_name(name).map(Elementwise::Unary).or_else(|| BinaryOp::from_name(name).map(Elementwise::Binary))
}
