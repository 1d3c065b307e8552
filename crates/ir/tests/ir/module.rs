use litesmith_ir::dialects::builtin::UNREALIZED_CONVERSION_CAST as CAST;
use litesmith_ir::rewrite::{Driver, Match, Rewriter};
use litesmith_ir::{
    Attrs, Location, Module, Op, Place, Registry, Session, Type, Value, attrs, rewrites, verify,
};

static REGISTRY: std::sync::LazyLock<Registry> = std::sync::LazyLock::new(Registry::default);

fn cast(module: &mut Module, input: Value, place: Place) -> Op {
    Rewriter::new(module, place, Location::UNKNOWN).add_op(&CAST, &[input], &[Type::int(32)], Attrs::new())
}

/// A function that passes its argument through `len` ops.
fn chain(len: usize) -> (Module, Op) {
    let mut module = Module::new();
    let (function, body) = module.add_function("main", &[Type::int(32)]);
    let last = (0..len).fold(module.arguments(body)[0], |value, _| {
        let op = cast(&mut module, value, Place::End(body));
        module.result(op)
    });
    module.finish_function(function, &[last]);
    (module, function)
}

#[test]
fn order_holds_through_many_insertions_at_one_place() {
    let (mut module, function) = chain(2);
    let (first, body) = (module.walk(function)[0], module.body(function).unwrap());
    let input = module.arguments(body)[0];
    for _ in 0..300 {
        for place in [Place::After(first), Place::Before(first), Place::Start(body)] {
            cast(&mut module, input, place);
        }
    }
    let ops = module.walk(function);
    assert_eq!(ops.len(), 903);
    assert!(ops.is_sorted_by(|&a, &b| module.is_before(a, b)));
}

#[test]
fn use_lists_follow_replacement_and_erasure() {
    let (mut module, function) = chain(3);
    let [first, second, third, _] = module.walk(function)[..] else { panic!("three ops and a return") };
    module.replace_op(second, &[module.result(first)]);
    assert_eq!(module.only_user(module.result(first)), Some(third));
    assert!(!module.is_used(module.result(second)));
    verify::module(&module).unwrap();
}

#[test]
fn a_use_before_its_definition_is_refused() {
    let (mut module, function) = chain(2);
    let ops = module.walk(function);
    module.insert(ops[0], Place::After(ops[1]));
    assert!(verify::module(&module).unwrap_err().message().contains("not defined before this use"));
}

#[test]
fn a_deep_graph_is_rewritten_without_recursion() {
    fn bypass(ir: &mut Rewriter, op: Op) -> Match {
        ir.replace(op, ir.operand(op, 0))
    }
    let (mut module, function) = chain(100_000);
    Driver::new(&[const { rewrites![bypass: [CAST]] }])
        .run(&mut module, &mut Session::new(&REGISTRY))
        .unwrap();
    assert_eq!(module.walk(function).len(), 1);
}

#[test]
fn a_rewrite_that_never_ends_is_named() {
    fn rebuild(ir: &mut Rewriter, op: Op) -> Match {
        ir.replace_with(op, &CAST, &[ir.operand(op, 0)], attrs![])
    }
    let (mut module, _) = chain(1);
    let outcome =
        Driver::new(&[const { rewrites![rebuild: [CAST]] }]).run(&mut module, &mut Session::new(&REGISTRY));
    assert!(outcome.unwrap_err().message().contains("--disable rebuild"));
}

#[test]
fn an_op_that_dies_after_a_clean_up_is_erased_by_the_next() {
    let (mut module, function) = chain(2);
    let clean_up = |module: &mut Module| {
        Driver::new(&[]).run(module, &mut Session::new(&REGISTRY)).unwrap();
        module.walk(function)
    };
    let [first, _, end] = clean_up(&mut module)[..] else { panic!("two ops and a return") };
    module.set_operand(end, 0, module.result(first));
    assert_eq!(clean_up(&mut module), [first, end]);
}
