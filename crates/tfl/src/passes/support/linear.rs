//! The ops that weigh their input and add a bias, with channels last.

use super::*;

#[derive(Clone, Copy)]
pub struct Linear {
    pub op: Op,
    /// The position of the bias among the operands.
    pub bias: usize,
    /// The filter's axis that has an index for each channel of the result.
    pub output_axis: usize,
}

pub const FILTER: usize = 1;

impl Linear {
    pub fn of(ir: &Rewriter, op: Op) -> Match<Self> {
        let kinds = [
            (&CONV_2D, 2, 0),
            (&DEPTHWISE_CONV_2D, 2, 3),
            (&FULLY_CONNECTED, 2, 0),
            (&TRANSPOSE_CONV, 3, 0),
            (&CONV_3D, 2, 4),
            (&CONV_3D_TRANSPOSE, 3, 3),
        ];
        let (_, bias, output_axis) = kinds.into_iter().find(|kind| ir.is(op, kind.0)).or_skip()?;
        expect(ir.results(op).len() == 1 && is_float(ir, ir.result(op)))?;
        Ok(Self { op, bias, output_axis })
    }

    /// The linear op that gives `value`, if what its one user does can go into its weights.
    pub fn open_at(ir: &Rewriter, value: Value) -> Match<Self> {
        let linear = Self::of(ir, ir.defining_op(value).or_skip()?)?;
        require(activation_of(ir, linear.op) == Fused::None, "an activation comes first")?;
        require(ir.has_one_use(value), "the layer's result is used elsewhere")?;
        Ok(linear)
    }

    pub fn channels(self, ir: &Rewriter) -> Match<usize> {
        let of_result = ir.ty(ir.result(self.op)).shape().and_then(<[i64]>::last);
        let of_filter =
            ir.op(self.op).operand_type(FILTER).shape().and_then(|shape| shape.get(self.output_axis));
        let mut known = of_result.into_iter().chain(of_filter).filter_map(|&size| usize::try_from(size).ok());
        known.next().or_miss("the number of channels is not known")
    }

    /// `None` if it has none.
    pub fn constant_bias(self, ir: &Rewriter) -> Match<Option<Tensor>> {
        if !ir.op(self.op).has_operand(self.bias) {
            return Ok(None);
        }
        let bias =
            ir.tensor(ir.operand(self.op, self.bias)).ok().or_miss("the bias is not a float constant")?;
        require(bias.shape() == [self.channels(ir)?], "the bias is not a vector of the channels")
            .map(|()| Some(bias))
    }

    /// The filter, if it is a constant that a changed copy of would not make the model much larger.
    pub fn own_filter(self, ir: &Rewriter) -> Match<Tensor> {
        const MAX_COPIED_BYTES: usize = 16 << 10;
        let filter = ir.operand(self.op, FILTER);
        let tensor = ir.tensor(filter).ok().or_miss("the weights are not a float constant")?;
        let is_free =
            ir.has_one_use(filter) || tensor.byte_len() <= MAX_COPIED_BYTES || self.has_only_twins(ir);
        require(is_free, "other layers share the weights").map(|()| tensor)
    }

    /// Whether the layer is called a few times over, each time with the same constant applied to its result.
    /// The changed copies of its weights are then equal, and are stored once.
    fn has_only_twins(self, ir: &Rewriter) -> bool {
        const MAX_TWINS: usize = 16;
        let next = |op| {
            let user = ir.only_user(*ir.results(op).first()?)?;
            Some((ir.def(user), ir.tensor(with_constant(ir, user).ok()?.1).ok()?))
        };
        let own = next(self.op);
        let mut users = ir.users(ir.operand(self.op, FILTER)).enumerate();
        own.is_some() && users.all(|(index, user)| index < MAX_TWINS && next(user) == own)
    }
}
