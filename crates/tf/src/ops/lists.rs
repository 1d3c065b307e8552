//! Tensor lists, which `TensorArray` and recurrent layers are made of.

use litesmith_ir::eval::control as plan;
use litesmith_ir::{Attr, Type, attrs};
use litesmith_ops::control::Planned;

use super::prelude::*;

/// A longer list comes from a damaged file.
const LONGEST_LIST: usize = 1 << 24;
const ELEMENT_DTYPE: AttrSpec = unread("element_dtype");

rows! {
    EMPTY_TENSOR_LIST = tf!(EmptyTensorList(element_shape, max_num_elements) -> handle: variant)
        .control(|_, _| compute(|_| Ok(List::default().into())));
    TENSOR_LIST_RESERVE = tf!(TensorListReserve(element_shape, num_elements) -> handle: variant)
        .control(|_, _| compute(|inputs| Ok(List::default().resized(&inputs[1])?.into())));
    TENSOR_LIST_FROM_TENSOR = tf!(TensorListFromTensor(tensor, element_shape) -> output_handle: variant)
        .control(|_, _| compute(|inputs| Ok(List(rows_of(&inputs[0])?.into_iter().map(Some).collect()).into())));
    TENSOR_LIST_RESIZE = tf!(TensorListResize(input_handle, size) -> output_handle: variant)
        .control(|_, _| compute(|inputs| Ok(List::of(inputs)?.resized(&inputs[1])?.into())));
    TENSOR_LIST_LENGTH = tf!(TensorListLength(input_handle) -> length: int32)
        .control(|_, _| compute(|inputs| Ok(Tensor::scalar(List::of(inputs)?.0.len() as i32))));
    /// A list does not keep the shape that it was declared with, so that of its first item stands in.
    TENSOR_LIST_ELEMENT_SHAPE = tf!(TensorListElementShape(input_handle) -> element_shape: shape_type)
        .control(|op, _| {
            let dtype = result_dtype(op, 0)?;
            plan(move |inputs, _| {
                let first = List::of(&inputs)?.0.into_iter().flatten().next();
                ShapeOf(dtype).eval(&[first.ok_or_else(|| error!("the list has no item to take a shape from"))?])
            })
        });
    TENSOR_LIST_SET_ITEM = tf!(TensorListSetItem(input_handle, index, item) -> output_handle: variant)
        .attrs(&[flag("resize_if_index_out_of_bounds", false)])
        .control(|op, _| {
            let grows = op.bool("resize_if_index_out_of_bounds")?;
            compute(move |inputs| Ok(List::of(inputs)?.with(inputs[1].to_i64()?, inputs[2].clone(), grows)?.into()))
        });
    TENSOR_LIST_PUSH_BACK = tf!(TensorListPushBack(input_handle, tensor) -> output_handle: variant)
        .control(|_, _| compute(|inputs| Ok(List([List::of(inputs)?.0, vec![Some(inputs[1].clone())]].concat()).into())));
    TENSOR_LIST_SCATTER_INTO_EXISTING_LIST = tf!(TensorListScatterIntoExistingList(input_handle, tensor, indices) -> output_handle: variant)
        .control(|_, _| compute(|inputs| {
            let mut items = inputs[2].to_i64s()?.into_iter().zip(rows_of(&inputs[1])?);
            Ok(items.try_fold(List::of(inputs)?, |list, (index, item)| list.with(index, item, true))?.into())
        }));
    TENSOR_LIST_GET_ITEM = tf!(TensorListGetItem(input_handle, index, element_shape) -> item: element_dtype).attrs(&[ELEMENT_DTYPE])
        .control(|op, _| {
            let dtype = result_dtype(op, 0)?;
            compute(move |inputs| List::of(inputs)?.item(inputs[1].to_i64()?, dtype, &inputs[2]))
        });
    TENSOR_LIST_GATHER = tf!(TensorListGather(input_handle, indices, element_shape) -> values: element_dtype).attrs(&[ELEMENT_DTYPE])
        .control(|op, _| reading(op, |stacked, inputs| Gather { axis: Some(0), batch_dims: 0 }.eval(&[stacked, inputs[1].clone()])));
    TENSOR_LIST_CONCAT_V2 = tf!(TensorListConcatV2(input_handle, element_shape, leading_dims) -> tensor: element_dtype, lengths: int64)
        .control(|_, _| plan(|inputs, _| {
            let items: Option<Vec<_>> = List::of(&inputs)?.0.into_iter().collect();
            let items = items.ok_or_else(|| error!("an item of the list was never set"))?;
            Ok(vec![data::concat(&items, 0)?, Tensor::vector(items.iter().map(|item| item.shape()[0] as i64).collect())])
        }));
    TENSOR_LIST_STACK = tf!(TensorListStack(input_handle, element_shape) -> tensor: element_dtype).attrs(&[int("num_elements", -1)])
        .control(|op, _| reading(op, |stacked, _| Ok(vec![stacked])));
    TENSOR_LIST_POP_BACK = tf!(TensorListPopBack(input_handle, element_shape) -> output_handle: variant, tensor: element_dtype)
        .formula(|f| expand(f, pop));
    TENSOR_LIST_SPLIT = tf!(TensorListSplit(tensor, element_shape, lengths) -> output_handle: variant)
        .formula(|f| expand(f, split));
    TENSOR_LIST_SCATTER_V2 = tf!(TensorListScatterV2(tensor, indices, element_shape, num_elements) -> output_handle: variant)
        .formula(|f| expand(f, scatter));
    TENSOR_LIST_SCATTER = tf!(TensorListScatter(tensor, indices, element_shape) -> output_handle: variant)
        .formula(|f| expand(f, scatter));

    // TensorFlow 1's arrays, which become lists before anything computes with them.
    TENSOR_ARRAY_V3 = tf!(TensorArrayV3(size) -> handle: resource, flow: float32)
        .attrs(&[attr("dtype", AttrKind::Any), unread("element_shape"), flag("dynamic_size", false)])
        .effect(Effect::Reads)
        // Loops may still carry the handle by then, but nothing looks at it.
        .control(|_, _| plan(|_, _| Ok(vec![List::default().into(), Tensor::scalar(0f32)])));
    TENSOR_ARRAY_WRITE_V3 = tf!(TensorArrayWriteV3(handle, index, value, flow_in) -> flow_out: float32).effect(Effect::Writes);
    TENSOR_ARRAY_SCATTER_V3 = tf!(TensorArrayScatterV3(handle, indices, value, flow_in) -> flow_out: float32).effect(Effect::Writes);
    TENSOR_ARRAY_READ_V3 = tf!(TensorArrayReadV3(handle, index, flow_in) -> value: dtype).effect(Effect::Reads);
    TENSOR_ARRAY_GATHER_V3 = tf!(TensorArrayGatherV3(handle, indices, flow_in) -> value: dtype).effect(Effect::Reads);
    TENSOR_ARRAY_SIZE_V3 = tf!(TensorArraySizeV3(handle, flow_in) -> size: int32).effect(Effect::Reads);
}

/// An op that gives a list of items of `dtype`, as the op that is being expanded does.
fn list_op<'g>(def: &'static OpDef, operands: &[Expr<'g>], dtype: DType) -> Expr<'g> {
    let (g, attrs) = (operands[0].g, attrs!["element_dtype" => Attr::Type(dtype.into())]);
    g.op_as(def, operands, attrs, g.read(|op| op.module.ty(op.results()[0])))
}

fn pop<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let ([list, element_shape], dtype) = (g.operands()?, g.result_dtype(1)?);
    let attrs = attrs!["element_dtype" => Attr::Type(dtype.into())];
    let on_list = |def, operands: &[Expr<'g>], ty| g.op_as(def, operands, attrs.clone(), ty);
    let last = on_list(&TENSOR_LIST_LENGTH, &[list], Type::tensor(DType::I32, &[])) - 1.0;
    let item = on_list(&TENSOR_LIST_GET_ITEM, &[list, last, element_shape], Type::unranked(dtype));
    Ok(vec![on_list(&TENSOR_LIST_RESIZE, &[list, last], g.read(|op| op.result_type(0))?), item])
}

fn split<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [rows, _, lengths] = g.operands()?;
    let (ends, count) = (lengths.cast(DType::I32).running_sum(0), lengths.size());
    let starts = ends - lengths.cast(DType::I32);
    g.for_each(count, &[list_op(&TENSOR_LIST_RESERVE, &[g.int(-1), count], rows.dtype())], |index, lists| {
        let item = rows.take(g.op(&super::RANGE, &[starts.take(index), ends.take(index), g.int(1)]));
        Ok(vec![list_op(&TENSOR_LIST_SET_ITEM, &[lists[0], index, item], rows.dtype())])
    })
}

fn scatter<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [rows, indices, element_shape] = g.operands()?;
    let count = g.all_operands().get(3).map_or_else(|| g.int(0), |count| count.max(0.0));
    let blank = list_op(&TENSOR_LIST_RESERVE, &[element_shape, count], rows.dtype());
    Ok(vec![list_op(&TENSOR_LIST_SCATTER_INTO_EXISTING_LIST, &[blank, rows, indices], rows.dtype())])
}

/// `None` for an item that was never set, which reads as zeros.
#[derive(Clone, Default)]
struct List(Vec<Option<Tensor>>);

impl From<List> for Tensor {
    fn from(list: List) -> Self {
        Self::from_object(list)
    }
}

impl List {
    /// The first operand.
    fn of(inputs: &[Tensor]) -> Result<Self> {
        inputs[0].object().cloned().ok_or_else(|| error!("{} is not a list", inputs[0]))
    }

    fn resized(mut self, len: &Tensor) -> Result<Self> {
        let len = usize::try_from(len.to_i64()?).ok().filter(|&len| len <= LONGEST_LIST);
        self.0.resize(len.ok_or_else(|| error!("a list cannot have that length"))?, None);
        Ok(self)
    }

    fn with(mut self, index: i64, item: Tensor, grows: bool) -> Result<Self> {
        if grows && index >= self.0.len() as i64 {
            self = self.resized(&Tensor::scalar(index.saturating_add(1)))?;
        }
        *self.0.get_mut(index as usize).ok_or_else(|| error!("the index {index} is outside the list"))? =
            Some(item);
        Ok(self)
    }

    fn item(self, index: i64, dtype: DType, element_shape: &Tensor) -> Result<Tensor> {
        match self.0.get(index as usize).ok_or_else(|| error!("the index {index} is outside the list"))? {
            Some(item) => Ok(item.clone()),
            None => Ok(rows_of(&self.stacked(dtype, element_shape)?)?.swap_remove(index as usize)),
        }
    }

    fn stacked(self, dtype: DType, element_shape: &Tensor) -> Result<Tensor> {
        let declared = || {
            let sizes = element_shape.to_i64s()?.into_iter().map(|size| size.try_into().ok());
            sizes
                .collect::<Option<Vec<usize>>>()
                .ok_or_else(|| error!("the shape of the list's items is not known"))
        };
        let shape = self.0.iter().flatten().next().map_or_else(declared, |item| Ok(item.shape().to_vec()))?;
        let zeros = Tensor::full(dtype, &shape, 0.0)?;
        let items: Vec<_> = self.0.into_iter().map(|item| item.unwrap_or_else(|| zeros.clone())).collect();
        if items.is_empty() {
            return Ok(Tensor::full(dtype, &[&[0], &shape[..]].concat(), 0.0)?);
        }
        Ok(Pack { axis: 0 }.eval(&items)?.swap_remove(0))
    }
}

fn rows_of(tensor: &Tensor) -> Result<Vec<Tensor>> {
    Unpack { axis: 0, count: tensor.shape().first().copied().unwrap_or(0) }.eval(std::slice::from_ref(tensor))
}

fn compute(result: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static) -> Planned {
    plan(move |inputs, _| Ok(vec![result(&inputs)?]))
}

/// An op whose last operand is the items' shape, and which `read`s from all items stacked.
fn reading(op: OpRef, read: fn(Tensor, &[Tensor]) -> Result<Vec<Tensor>>) -> Planned {
    let dtype = result_dtype(op, 0)?;
    plan(move |inputs, _| read(List::of(&inputs)?.stacked(dtype, &inputs[inputs.len() - 1])?, &inputs))
}
