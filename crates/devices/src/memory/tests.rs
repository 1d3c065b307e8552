//! Runs random programs on a byte array, in the places that the search gives, and checks what each op reads.

use super::placement;
use super::timeline::{Overlap, Timeline};

const UNIT: usize = 16;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

/// Sizes and offsets are in units. Step `n` makes buffer `n`.
enum Step {
    /// Reads its operand until its last write, as a convolution does.
    Layer(Option<usize>),
    Add([usize; 2]),
    Slice(usize, usize),
    Join([usize; 2]),
}

fn random_program(random: &mut Random) -> (Vec<(Step, usize)>, Timeline) {
    let (mut steps, mut timeline) = (vec![(Step::Layer(None), 8)], Timeline::default());
    timeline.add(8 * UNIT as u64, 0);
    for now in 1..24 {
        let [a, b] = [(); 2].map(|()| now - 1 - random.below(now.min(4)));
        let (size_a, size_b) = (steps[a].1, steps[b].1);
        let start = random.below(size_a);
        let (step, size, read) = match random.below(4) {
            0 => (Step::Layer(Some(a)), 1 + random.below(8), [a, a]),
            1 if size_a == size_b => (Step::Add([a, b]), size_a, [a, b]),
            1 => (Step::Add([a, a]), size_a, [a, a]),
            2 => (Step::Slice(a, start), 1 + random.below(size_a - start), [a, a]),
            _ => (Step::Join([a, b]), size_a + size_b, [a, b]),
        };
        timeline.add((size * UNIT) as u64, now);
        read.into_iter().for_each(|buffer| timeline.keep_until(buffer, now));
        match step {
            Step::Layer(_) => {}
            Step::Add(operands) => {
                operands.into_iter().for_each(|own| timeline.allow(Overlap::InPlace, now, own, 0))
            }
            Step::Slice(..) => timeline.allow(Overlap::View, now, a, (start * UNIT) as u64),
            Step::Join(_) => {
                timeline.allow(Overlap::Part, a, now, 0);
                timeline.allow(Overlap::Part, b, now, (size_a * UNIT) as u64);
            }
        }
        steps.push((step, size));
    }
    (steps, timeline)
}

/// The contents of each buffer just after it is made. `places` are in units.
fn run(steps: &[(Step, usize)], places: &[usize]) -> Vec<Vec<u64>> {
    let mut memory =
        vec![0u64; places.iter().zip(steps).map(|(place, (_, size))| place + size).max().unwrap()];
    let mix = |a: u64, b: u64| a.wrapping_mul(31).wrapping_add(b).wrapping_add(1).rotate_left(7);
    let mut contents = Vec::new();
    for (now, (step, size)) in steps.iter().enumerate() {
        for index in 0..*size {
            let element = |buffer: usize, index: usize| memory[places[buffer] + index];
            memory[places[now] + index] = match *step {
                Step::Layer(None) => index as u64,
                Step::Layer(Some(a)) => (0..steps[a].1).map(|own| element(a, own)).fold(index as u64, mix),
                Step::Add([a, b]) => mix(element(a, index), element(b, index)),
                Step::Slice(a, start) => element(a, start + index),
                Step::Join([a, _]) if index < steps[a].1 => element(a, index),
                Step::Join([a, b]) => element(b, index - steps[a].1),
            };
        }
        contents.push(memory[places[now]..][..*size].to_vec());
    }
    contents
}

#[test]
fn shared_bytes_change_no_result() {
    let (mut random, mut smaller) = (Random(1), 0);
    for _ in 0..500 {
        let (steps, timeline) = random_program(&mut random);
        let unshared = placement::as_runtime(&timeline, &vec![None; steps.len()]);
        let shared = placement::search(&timeline);
        let [expected, actual] = [&unshared, &shared].map(|own| {
            run(&steps, &Vec::from_iter(own.offsets.iter().map(|&offset| offset as usize / UNIT)))
        });
        assert_eq!(actual, expected);
        assert!(shared.top <= unshared.top);
        smaller += usize::from(shared.top < unshared.top);
    }
    assert!(smaller > 400, "only {smaller} programs got a smaller arena");
}

#[test]
fn an_operand_that_is_read_later_is_not_replaced() {
    let top_with_last_read = |step| {
        let mut timeline = Timeline::default();
        let (operand, result) = (timeline.add(64, 0), timeline.add(64, 1));
        timeline.keep_until(operand, step);
        timeline.allow(Overlap::InPlace, result, operand, 0);
        placement::search(&timeline).top
    };
    assert_eq!((top_with_last_read(1), top_with_last_read(2)), (64, 128));
}
