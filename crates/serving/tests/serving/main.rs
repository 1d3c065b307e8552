//! No pass may reorder two accesses to one resource. `PROGRAMS=5000` tries more programs.

mod program;
mod runtime;

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use litesmith_ir::text::{self, PrintOptions, Source};
use litesmith_ir::{Module, Op, Registry, Session, Step};
use litesmith_serving as serving;
use program::{Program, Random};
use runtime::{observe, producers};

static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| Registry::default().with(litesmith_tf::DIALECTS).with(serving::DIALECTS));

fn seeds() -> impl Iterator<Item = u64> {
    0..std::env::var("PROGRAMS").map_or(50, |count| count.parse().unwrap())
}

fn parse(text: &str) -> Module {
    text::parse(Source::new("program", text), &REGISTRY, Default::default()).unwrap()
}

fn print(module: &Module) -> String {
    text::print(module, &REGISTRY, PrintOptions::default()).unwrap()
}

/// Compares what each program does after each pass with what it did at first. In the end, most must hold `sign`.
fn check(clusters: usize, as_graph: bool, passes: &[Step], sign: &str) {
    let shows_sign = |&seed: &u64| {
        let mut random = Random(seed);
        let text = Program::new(&mut random, clusters).text(as_graph);
        let mut module = parse(&text);
        let expected = observe(&module, &mut random);
        for step in passes {
            let pass = step.about;
            match step.run(&mut module, &mut Session::new(&REGISTRY)) {
                Err(error)
                    if error.message().contains("must run after one of its ops and before another") =>
                {
                    return false;
                }
                outcome => outcome.unwrap_or_else(|error| panic!("seed {seed}, {pass}: {error}\n{text}")),
            }
            for _ in 0..if as_graph { 3 } else { 1 } {
                assert_eq!(
                    observe(&module, &mut random),
                    expected,
                    "seed {seed}, {pass}:\n{text}\n{}",
                    print(&module)
                );
            }
        }
        print(&module).contains(sign)
    };
    let shown = seeds().filter(shows_sign).count();
    assert!(2 * shown > seeds().count(), "only {shown} programs come to hold `{sign}`");
}

#[test]
fn each_step_of_the_bridge_keeps_results() {
    let passes = [
        serving::FORM_CLUSTERS.step(),
        serving::LIFT_RESOURCES.step(),
        serving::SINK_CONSTANTS.step(),
        serving::OUTLINE_CLUSTERS.step(),
    ];
    check(2, false, &passes, "tf_device.cluster_func");
}

#[test]
fn islands_may_run_in_any_order() {
    check(0, true, &[serving::BREAK_UP_ISLANDS.step()], "wraps");
}

#[test]
fn the_bridge_keeps_a_graphs_results() {
    check(
        2,
        true,
        &[serving::BREAK_UP_ISLANDS.step(), serving::BRIDGE.with(serving::Bridge { local_cores: 1 })],
        "tf.TPUExecute",
    );
}

#[test]
fn the_cpu_gives_the_same_results() {
    check(2, false, &[serving::TO_CPU.step()], "tf.VarHandleOp");
}

#[test]
fn hoisting_keeps_results() {
    check(
        0,
        false,
        &[serving::LOWER_SAVED_MODEL.with(serving::LowerSavedModel { hoists: true, fetches_singly: false })],
        "tf._TfrtGetResource",
    );
}

#[test]
fn chains_order_the_accesses_to_each_variable() {
    for seed in seeds() {
        let program = Program::new(&mut Random(seed), 0);
        let mut module = parse(&program.text(false));
        serving::LOWER.step().run(&mut module, &mut Session::new(&REGISTRY)).unwrap();
        let printed = print(&module);
        assert_eq!(print(&parse(&printed)), printed);

        let ops = module.walk(module.function("main").unwrap());
        let mut awaited = HashMap::<Op, HashSet<Op>>::new();
        for &op in &ops {
            let direct = producers(&module, op);
            awaited.insert(
                op,
                direct.iter().flat_map(|other| &awaited[other]).chain(&direct).copied().collect(),
            );
        }
        let takes_effect = |op| {
            !module.def(op).name.contains("merge")
                && module.results(op).first().is_some_and(|&chain| module.ty(chain).is_dialect("tfrt.chain"))
        };
        let ops_of = |name: &str| {
            Vec::from_iter(
                ops.iter()
                    .copied()
                    .filter(|&op| takes_effect(op) && module.location(op).layer().as_deref() == Some(name)),
            )
        };
        for (index, first) in program.accesses.iter().enumerate() {
            let done = *ops_of(&first.name).last().unwrap();
            assert!(
                awaited[ops.last().unwrap()].contains(&done),
                "seed {seed}: the call may end before {}",
                first.name
            );
            for second in
                program.accesses[index + 1..].iter().filter(|second| second.variable == first.variable)
            {
                let is_ordered = awaited[&ops_of(&second.name)[0]].contains(&done);
                assert!(
                    is_ordered || !first.writes && !second.writes,
                    "seed {seed}: {} and {} may swap\n{printed}",
                    first.name,
                    second.name
                );
            }
        }
    }
}
