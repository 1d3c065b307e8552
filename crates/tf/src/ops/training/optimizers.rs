//! The steps of optimizers. Each is a rule on values, which serves its dense op and its sparse one.

use litesmith_ir::rewrite::{Match, OrMiss};

use crate::ops::TENSOR_SCATTER_UPDATE;
use crate::ops::prelude::*;

const SETTINGS: &[AttrSpec] = &[
    unread("use_locking"),
    flag("use_nesterov", false),
    flag("update_slots", true),
    flag("multiply_linear_by_lr", false),
];

/// From the operands of the dense op, with each variable's contents in its place, to the new contents.
type Rule = for<'g> fn(&[Expr<'g>]) -> Results<'g>;

macro_rules! step {
    ($name:ident($($input:ident),+), $rule:expr) => {
        tf!($name($($input),+)).attrs(SETTINGS).effect(Effect::Writes).formula(|f| expand(f, |g| apply(g, $rule)))
    };
}

rows! {
    GRADIENT_DESCENT = step!(ResourceApplyGradientDescent(var, alpha, grad), gradient_descent);
    MOMENTUM = step!(ResourceApplyMomentum(var, accum, lr, grad, momentum), momentum);
    SPARSE_MOMENTUM = step!(ResourceSparseApplyMomentum(var, accum, lr, grad, indices, momentum), momentum);
    KERAS_MOMENTUM = step!(ResourceApplyKerasMomentum(var, accum, lr, grad, momentum), keras_momentum);
    SPARSE_KERAS_MOMENTUM = step!(ResourceSparseApplyKerasMomentum(var, accum, lr, grad, indices, momentum), keras_momentum);
    ADAM = step!(ResourceApplyAdam(var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad), adam);
    AMSGRAD = step!(ResourceApplyAdamWithAmsgrad(var, m, v, vhat, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad), amsgrad);
    ADAMAX = step!(ResourceApplyAdaMax(var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad), adamax);
    ADADELTA = step!(ResourceApplyAdadelta(var, accum, accum_update, lr, rho, epsilon, grad), adadelta);
    SPARSE_ADADELTA = step!(ResourceSparseApplyAdadelta(var, accum, accum_update, lr, rho, epsilon, grad, indices), adadelta);
    ADAGRAD = step!(ResourceApplyAdagrad(var, accum, lr, grad), adagrad);
    SPARSE_ADAGRAD = step!(ResourceSparseApplyAdagrad(var, accum, lr, grad, indices), adagrad);
    ADAGRAD_V2 = step!(ResourceApplyAdagradV2(var, accum, lr, epsilon, grad), adagrad);
    SPARSE_ADAGRAD_V2 = step!(ResourceSparseApplyAdagradV2(var, accum, lr, epsilon, grad, indices), adagrad);
    DUAL_AVERAGING = step!(ResourceApplyAdagradDA(var, sums, squares, grad, lr, l1, l2, global_step), dual_averaging);
    SPARSE_DUAL_AVERAGING =
        step!(ResourceSparseApplyAdagradDA(var, sums, squares, grad, indices, lr, l1, l2, global_step), dual_averaging);
    RMS_PROP = step!(ResourceApplyRMSProp(var, ms, mom, lr, rho, momentum, epsilon, grad), rms_prop);
    SPARSE_RMS_PROP = step!(ResourceSparseApplyRMSProp(var, ms, mom, lr, rho, momentum, epsilon, grad, indices), rms_prop);
    CENTERED_RMS_PROP = step!(ResourceApplyCenteredRMSProp(var, mg, ms, mom, lr, rho, momentum, epsilon, grad), centered_rms_prop);
    SPARSE_CENTERED_RMS_PROP =
        step!(ResourceSparseApplyCenteredRMSProp(var, mg, ms, mom, lr, rho, momentum, epsilon, grad, indices), centered_rms_prop);
    FTRL = step!(ResourceApplyFtrl(var, accum, linear, grad, lr, l1, l2, lr_power), ftrl);
    SPARSE_FTRL = step!(ResourceSparseApplyFtrl(var, accum, linear, grad, indices, lr, l1, l2, lr_power), ftrl);
    FTRL_V2 = step!(ResourceApplyFtrlV2(var, accum, linear, grad, lr, l1, l2, l2_shrinkage, lr_power), ftrl);
    SPARSE_FTRL_V2 = step!(ResourceSparseApplyFtrlV2(var, accum, linear, grad, indices, lr, l1, l2, l2_shrinkage, lr_power), ftrl);
    PROXIMAL_DESCENT = step!(ResourceApplyProximalGradientDescent(var, alpha, l1, l2, grad), proximal_descent);
    SPARSE_PROXIMAL_DESCENT = step!(ResourceSparseApplyProximalGradientDescent(var, alpha, l1, l2, grad, indices), proximal_descent);
    PROXIMAL_ADAGRAD = step!(ResourceApplyProximalAdagrad(var, accum, lr, l1, l2, grad), proximal_adagrad);
    SPARSE_PROXIMAL_ADAGRAD = step!(ResourceSparseApplyProximalAdagrad(var, accum, lr, l1, l2, grad, indices), proximal_adagrad);
    ADD_SIGN = step!(ResourceApplyAddSign(var, m, lr, alpha, sign_decay, beta, grad), add_sign);
    POWER_SIGN = step!(ResourceApplyPowerSign(var, m, lr, logbase, sign_decay, beta, grad), power_sign);
}

fn apply<'g>(g: &'g Graph<'g>, rule: Rule) -> Results<'g> {
    let position = |name| g.read(|op| op.def().operands.iter().position(|port| port.name == name));
    let mut operands = g.all_operands();
    let indices = position("indices").map(|at| operands.remove(at));
    let grad_position = position("grad").or_skip()?;
    let dtype = operands[grad_position].dtype();
    let variables: Vec<Expr> = operands.iter().copied().take_while(|operand| operand.is_variable()).collect();
    for (operand, variable) in operands.iter_mut().zip(&variables) {
        *operand = variable.read(dtype);
    }
    let contents = match indices {
        None => rule(&operands)?,
        Some(indices) => {
            Sparse { rule, operands, variables: variables.len(), grad_position }.apply(indices)?
        }
    };
    variables.iter().zip(contents).for_each(|(variable, new)| variable.assign(new));
    Ok(Vec::new())
}

/// A step on some rows of the variables, with a row of the gradient for each.
struct Sparse<'g> {
    rule: Rule,
    operands: Vec<Expr<'g>>,
    /// How many of the operands are variables.
    variables: usize,
    grad_position: usize,
}

impl<'g> Sparse<'g> {
    fn apply(&self, indices: Expr<'g>) -> Results<'g> {
        let (contents, grad) = (&self.operands[..self.variables], self.operands[self.grad_position]);
        if indices.is_unique() {
            return self.on_rows(contents, indices, grad);
        }
        // A row that is named twice takes two steps, one after the other.
        indices.g.for_each(indices.size(), contents, |turn, contents| {
            let turn = turn.with_axis(0);
            self.on_rows(contents, indices.take(turn), grad.take(turn))
        })
    }

    fn on_rows(&self, contents: &[Expr<'g>], indices: Expr<'g>, grad: Expr<'g>) -> Results<'g> {
        let mut operands = self.operands.clone();
        operands[self.grad_position] = grad;
        for (operand, whole) in operands.iter_mut().zip(contents) {
            *operand = whole.take(indices);
        }
        let column = indices.with_axis(1);
        let write = |(&whole, rows)| indices.g.op(&TENSOR_SCATTER_UPDATE, &[whole, column, rows]);
        Ok(contents.iter().zip((self.rule)(&operands)?).map(write).collect())
    }
}

fn named<'g, const N: usize>(operands: &[Expr<'g>]) -> Match<[Expr<'g>; N]> {
    operands.try_into().ok().or_skip()
}

/// A moving average, after it has seen `new`.
fn averaged<'g>(old: Expr<'g>, new: Expr<'g>, decay: Expr<'g>) -> Expr<'g> {
    old + (new - old) * (1.0 - decay)
}

/// `x`, moved toward zero by `amount`, but not past it.
fn shrunk<'g>(x: Expr<'g>, amount: Expr<'g>) -> Expr<'g> {
    x.sign() * (x.abs() - amount).max(0.0)
}

fn gradient_descent<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, rate, grad] = named(operands)?;
    Ok(vec![var - grad * rate])
}

fn momentum<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, velocity, rate, grad, momentum] = named(operands)?;
    let velocity = velocity * momentum + grad;
    let direction = if var.g.flag("use_nesterov")? { grad + velocity * momentum } else { velocity };
    Ok(vec![var - direction * rate, velocity])
}

/// Its velocity includes the learning rate.
fn keras_momentum<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, velocity, rate, grad, momentum] = named(operands)?;
    let descent = grad * rate;
    let velocity = velocity * momentum - descent;
    let step = if var.g.flag("use_nesterov")? { velocity * momentum - descent } else { velocity };
    Ok(vec![var + step, velocity])
}

/// The learning rate, corrected for averages that start at zero.
fn adam_rate<'g>(rate: Expr<'g>, beta1_power: Expr<'g>, beta2_power: Expr<'g>) -> Expr<'g> {
    rate * (1.0 - beta2_power).sqrt() / (1.0 - beta1_power)
}

fn adam<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, mean, square, beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad] = named(operands)?;
    let (mean, square) = (averaged(mean, grad, beta1), averaged(square, grad.square(), beta2));
    let direction = if var.g.flag("use_nesterov")? { averaged(mean, grad, beta1) } else { mean };
    let step = direction * adam_rate(rate, beta1_power, beta2_power) / (square.sqrt() + epsilon);
    Ok(vec![var - step, mean, square])
}

fn amsgrad<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, mean, square, peak, beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad] =
        named(operands)?;
    let (mean, square) = (averaged(mean, grad, beta1), averaged(square, grad.square(), beta2));
    let peak = peak.max(square);
    let step = mean * adam_rate(rate, beta1_power, beta2_power) / (peak.sqrt() + epsilon);
    Ok(vec![var - step, mean, square, peak])
}

fn adamax<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, mean, peak, beta1_power, rate, beta1, beta2, epsilon, grad] = named(operands)?;
    let (mean, peak) = (averaged(mean, grad, beta1), (peak * beta2).max(grad.abs()));
    Ok(vec![var - mean / (peak + epsilon) * (rate / (1.0 - beta1_power)), mean, peak])
}

fn adadelta<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, grad_square, step_square, rate, decay, epsilon, grad] = named(operands)?;
    let grad_square = averaged(grad_square, grad.square(), decay);
    let step = (step_square + epsilon).sqrt() * (grad_square + epsilon).rsqrt() * grad;
    Ok(vec![var - step * rate, grad_square, averaged(step_square, step.square(), decay)])
}

/// The second version has an epsilon.
fn adagrad<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let &[var, mut squares, rate, ref epsilon @ .., grad] = operands else { return None.or_skip() };
    if var.g.flag("update_slots")? {
        squares = squares + grad.square();
    }
    let divisor = epsilon.iter().fold(squares.sqrt(), |root, &epsilon| root + epsilon);
    Ok(vec![var - grad * rate / divisor, squares])
}

fn dual_averaging<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [_, sums, squares, grad, rate, l1, l2, steps] = named(operands)?;
    let (sums, squares, steps) = (sums + grad, squares + grad.square(), steps.cast(grad.dtype()));
    let var = shrunk(sums, steps * l1) * -rate / (squares.sqrt() + l2 * steps * rate);
    Ok(vec![var, sums, squares])
}

fn rms_prop<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, square, velocity, rate, decay, momentum, epsilon, grad] = named(operands)?;
    let square = averaged(square, grad.square(), decay);
    let velocity = velocity * momentum + grad * rate / (square + epsilon).sqrt();
    Ok(vec![var - velocity, square, velocity])
}

fn centered_rms_prop<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, mean, square, velocity, rate, decay, momentum, epsilon, grad] = named(operands)?;
    let (mean, square) = (averaged(mean, grad, decay), averaged(square, grad.square(), decay));
    let velocity = velocity * momentum + grad * rate / (square - mean.square() + epsilon).sqrt();
    Ok(vec![var - velocity, mean, square, velocity])
}

/// The second version has a shrinkage.
fn ftrl<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let &[var, squares, linear, grad, rate, l1, l2, ref shrinkage @ .., power] = operands else {
        return None.or_skip();
    };
    let new_squares = squares + grad.square();
    let (old_scale, new_scale) = (squares.pow(-power), new_squares.pow(-power));
    let grad = shrinkage.iter().fold(grad, |grad, &shrinkage| grad + var * (shrinkage * 2.0));
    let (linear, l1, quadratic) = match var.g.flag("multiply_linear_by_lr")? {
        true => {
            (linear + grad * rate - (new_scale - old_scale) * var, l1 * rate, new_scale + l2 * rate * 2.0)
        }
        false => (linear + grad - (new_scale - old_scale) / rate * var, l1, new_scale / rate + l2 * 2.0),
    };
    let var = (-shrunk(linear, l1) / quadratic).when(linear.abs().gt(l1), 0.0);
    Ok(vec![var, new_squares, linear])
}

fn proximal_descent<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, rate, l1, l2, grad] = named(operands)?;
    Ok(vec![shrunk(var - grad * rate, rate * l1) / (rate * l2 + 1.0)])
}

fn proximal_adagrad<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, squares, rate, l1, l2, grad] = named(operands)?;
    let squares = squares + grad.square();
    Ok([proximal_descent(&[var, rate * squares.rsqrt(), l1, l2, grad])?, vec![squares]].concat())
}

fn add_sign<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, mean, rate, base, sign_decay, beta, grad] = named(operands)?;
    let mean = averaged(mean, grad, beta);
    Ok(vec![var - rate * (base + sign_decay * grad.sign() * mean.sign()) * grad, mean])
}

fn power_sign<'g>(operands: &[Expr<'g>]) -> Results<'g> {
    let [var, mean, rate, log_base, sign_decay, beta, grad] = named(operands)?;
    let mean = averaged(mean, grad, beta);
    Ok(vec![var - rate * (log_base * sign_decay * grad.sign() * mean.sign()).exp() * grad, mean])
}
