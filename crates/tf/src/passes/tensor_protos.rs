//! Reading the constants that TensorFlow's tools print as `#tf_type<tensor_proto : "0x…">`.

use litesmith_ir::text::{ParseOptions, Parser, Source};
use litesmith_ir::{Attr, Error, Module, Op, OpRef, Pass, Registry, Result, error};
use litesmith_tensor::Blob;

use crate::import::values;
use crate::proto::{self, TensorProto, text};

const OPENING: &str = "#tf_type<tensor_proto";
const MARK: &[u8] = b"tftensor$";

pub static DECODE_TENSOR_PROTOS: Pass =
    Pass::new("Turn constants in protocol-buffer form into dense ones", |module, _, session| {
        decode_tensor_protos(module, session.registry)
    });

pub fn decode_tensor_protos(module: &mut Module, registry: &Registry) -> Result<()> {
    let ops = module.all_ops().into_iter();
    Error::collect(
        ops.filter_map(|op| decode(module, op, registry).err().map(|error| module.op(op).blame(error))),
    )
}

fn decode(module: &mut Module, op: Op, registry: &Registry) -> Result<()> {
    // Only numbers have a dense form.
    if !matches!(module.results(op), &[result] if module.ty(result).dtype().is_some()) {
        return Ok(());
    }
    let Some(bytes) = tensor_proto_in(module.op(op), registry)? else { return Ok(()) };
    let message: TensorProto = proto::decode(bytes.into(), "its value")?;
    module.set_attr(op, "value", values::tensor(&message, &Blob::from_vec(Vec::<u8>::new()))?);
    Ok(())
}

/// The serialized message, if the op is a constant in this form.
pub fn tensor_proto_in(op: OpRef, registry: &Registry) -> Result<Option<Vec<u8>>> {
    let Some(Attr::Opaque(attr)) = op.attr("value") else { return Ok(None) };
    let Some(rest) = attr.strip_prefix(OPENING) else { return Ok(None) };
    let mut parser =
        Parser::new(Source::new("tensor_proto", rest.trim_start()), registry, ParseOptions::default());
    parser.expect(":")?;
    let bytes = parser.hex_string()?;
    let fields = bytes.strip_prefix(MARK).ok_or_else(|| error!("its value is not a tensor"))?;
    text::tensor_to_binary(fields).map(Some)
}
