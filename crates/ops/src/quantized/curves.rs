//! Functions of one quantized operand whose kernels do not simply round the exact result.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use litesmith_ir::{Fact, Meaning, Result, ensure, error};
use litesmith_kernels::fixed_point::HardSwish;
use litesmith_kernels::tables::{FloatWidth, Sigmoid, Table};
use litesmith_tensor::Tensor;

use super::Params;
use crate::Unary;

/// From steps of the input to steps of the output.
type Kernel = Box<dyn Fn(i64) -> i64 + Send + Sync>;

pub struct Curve {
    input: Params,
    output: Params,
    kernel: Kernel,
}

impl Curve {
    /// `None` where the kernel stays within a step of the exact result.
    pub fn new(function: Unary, input: Params, output: Params) -> Result<Option<Self>> {
        let [lowest, highest] = output.range().map(|bound| bound as f32);
        let log = move |x: f32| if x > 0.0 { libm::log(x.into()) as f32 } else { lowest };
        let table = |function: &dyn Fn(f32) -> f32| -> Kernel {
            let in_double = |x: f64| f64::from(function(x as f32));
            let table = Table::new(input.range(), output.range(), FloatWidth::Single, in_double);
            Box::new(move |steps| table.look_up(steps as i16).into())
        };
        let sigmoid = Sigmoid::new(input.scale);
        let kernel: Kernel = match (function, input.is_wide()) {
            (Unary::HardSwish, false) => {
                let hard_swish = HardSwish::new(input.scale, output.scale)
                    .ok_or_else(|| error!("its output's scale is too fine for LiteRT's kernel"))?;
                Box::new(move |steps| hard_swish.apply(steps))
            }
            (Unary::Log, false) => {
                Box::new(move |steps| (log(steps as f32 * input.scale) / output.scale).round() as i64)
            }
            (Unary::Logistic, true) => Box::new(move |steps| sigmoid.logistic(steps as i16).into()),
            (Unary::Tanh, true) => Box::new(move |steps| sigmoid.tanh(steps as i16).into()),
            (Unary::Exp, true) => table(&|x| libm::exp(x.into()) as f32),
            (Unary::Log, true) => table(&log),
            (Unary::Rsqrt, true) => table(&|x| if x > 0.0 { 1.0 / x.sqrt() } else { highest }),
            (Unary::Gelu, true) => table(&|x| 0.5 * x * libm::erfcf(-x * FRAC_1_SQRT_2)),
            (Unary::GeluTanh, true) => table(&gelu_by_tanh),
            _ => return Ok(None),
        };
        Ok(Some(Self { input, output, kernel }))
    }
}

fn gelu_by_tanh(x: f32) -> f32 {
    const CUBIC: f32 = 0.044715;
    let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + CUBIC * x * x * x);
    0.5 * x * (1.0 + libm::tanhf(inner))
}

impl Meaning for Curve {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.input.map(&inputs[0], self.output, &self.kernel)
    }
}

/// A function whose kernel fails on a negative input.
pub struct NonNegative {
    pub input: Params,
    pub function: Box<dyn Meaning>,
}

impl Meaning for NonNegative {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.function.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let steps = self.input.steps(&inputs[0])?;
        ensure!(steps.iter().all(|&step| step >= 0), "LiteRT's integer kernel fails on a negative input");
        self.function.eval(inputs)
    }
}
