//! The names that the text form gives to fields and to data types.

/// The names of `DataType`, in the order of their numbers.
const DATA_TYPES: &str = "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 \
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64";
/// What a reference to a type, such as `DT_FLOAT_REF`, adds to its number.
pub(super) const REFERENCE_OFFSET: usize = 100;

/// The fields of `GraphDef`, so that telling a file's format does not build the schema.
pub(super) const GRAPH_FIELDS: [&str; 5] = ["node", "library", "version", "versions", "debug_info"];

crate::proto_schema! {
    pub(super) GRAPH:
    GraphDef { node: [NodeDef] = 1, library: Library = 2, version: int64 = 3, versions: VersionDef = 4, debug_info: Skipped = 5 }
    VersionDef { producer: int64 = 1, min_consumer: int64 = 2, bad_consumers: [int64] = 3 }
    NodeDef {
        name: bytes = 1, op: bytes = 2, input: [bytes] = 3, device: bytes = 4, attr: [AttrEntry] = 5,
        experimental_debug_info: Origins = 6, experimental_type: Skipped = 7
    }
    Origins { original_node_names: [bytes] = 1, original_func_names: [bytes] = 2 }
    AttrEntry { key: bytes = 1, value: AttrValue = 2 }
    AttrValue {
        list: ListValue = 1, s: bytes = 2, i: int64 = 3, f: float = 4, b: bool = 5, type: DataType = 6,
        shape: TensorShape = 7, tensor: TensorProto = 8, placeholder: bytes = 9, func: NameAttrList = 10
    }
    ListValue {
        s: [bytes] = 2, i: [int64] = 3, f: [float] = 4, b: [bool] = 5, type: [DataType] = 6, shape: [TensorShape] = 7,
        tensor: [TensorProto] = 8, func: [NameAttrList] = 9
    }
    NameAttrList { name: bytes = 1, attr: [AttrEntry] = 2 }
    TensorShape { dim: [Dim] = 2, unknown_rank: bool = 3 }
    Dim { size: int64 = 1, name: bytes = 2 }
    TensorProto {
        dtype: DataType = 1, tensor_shape: TensorShape = 2, version_number: int64 = 3, tensor_content: bytes = 4,
        float_val: [float] = 5, double_val: [double] = 6, int_val: [int64] = 7, string_val: [bytes] = 8,
        scomplex_val: [float] = 9, int64_val: [int64] = 10, bool_val: [bool] = 11, dcomplex_val: [double] = 12,
        half_val: [int64] = 13, resource_handle_val: [Skipped] = 14, variant_val: [Skipped] = 15,
        uint32_val: [int64] = 16, uint64_val: [uint64] = 17
    }
    Library { function: [FunctionDef] = 1, gradient: [GradientDef] = 2, registered_gradients: [Skipped] = 3 }
    GradientDef { function_name: bytes = 1, gradient_func: bytes = 2 }
    FunctionDef {
        signature: OpDef = 1, node_def: [NodeDef] = 3, ret: [TextEntry] = 4, attr: [AttrEntry] = 5,
        control_ret: [TextEntry] = 6, arg_attr: [ArgEntry] = 7, resource_arg_unique_id: [NumberEntry] = 8
    }
    TextEntry { key: bytes = 1, value: bytes = 2 }
    NumberEntry { key: int64 = 1, value: int64 = 2 }
    ArgEntry { key: int64 = 1, value: ArgAttrs = 2 }
    ArgAttrs { attr: [AttrEntry] = 1 }
    OpDef {
        name: bytes = 1, input_arg: [ArgDef] = 2, output_arg: [ArgDef] = 3, attr: [AttrDef] = 4, summary: bytes = 5,
        description: bytes = 6, deprecation: Skipped = 8, is_aggregate: bool = 16, is_stateful: bool = 17,
        is_commutative: bool = 18, allows_uninitialized_input: bool = 19, control_output: [bytes] = 20,
        is_distributed_communication: bool = 21
    }
    ArgDef {
        name: bytes = 1, description: bytes = 2, type: DataType = 3, type_attr: bytes = 4, number_attr: bytes = 5,
        type_list_attr: bytes = 6, handle_data: [Skipped] = 7, is_ref: bool = 16, experimental_full_type: Skipped = 17
    }
    AttrDef {
        name: bytes = 1, type: bytes = 2, default_value: AttrValue = 3, description: bytes = 4, has_minimum: bool = 5,
        minimum: int64 = 6, allowed_values: Skipped = 7
    }
}

/// The number of a name such as `DT_FLOAT`.
pub fn data_type(name: &str) -> Option<i32> {
    let (name, offset) = name.strip_suffix("_REF").map_or((name, 0), |name| (name, REFERENCE_OFFSET));
    let name = name.strip_prefix("DT_")?;
    let code = DATA_TYPES.split_whitespace().position(|own| own == name)?;
    Some((code + offset) as i32)
}

pub fn data_type_name(code: usize) -> Option<String> {
    let name = DATA_TYPES.split_whitespace().nth(code % REFERENCE_OFFSET)?;
    Some(format!("DT_{name}{}", if code > REFERENCE_OFFSET { "_REF" } else { "" }))
}
