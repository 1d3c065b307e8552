//! Giving each buffer its offset: as the runtime's planner would, or better.

use std::cmp::Reverse;

use super::occupancy::Occupancy;
use super::sharing::{self, Group, Member};
use super::timeline::{Buffer, Timeline};

/// The search tries no more orders than this, and fewer for large models, to place about so many buffers in all.
const MAX_ORDERS: usize = 600;
const MAX_PLACED_BUFFERS: usize = 100_000;
/// It stops once it is within one part in so many of the bytes that are alive at the peak.
const GOOD_ENOUGH: u64 = 256;
/// It goes on from orders that are worse than the best by up to one part in so many.
const MAX_CLIMB: u64 = 24;
/// How crowded the arena is during a long life is judged at this many steps.
const MAX_SAMPLED_STEPS: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Placement {
    /// For each buffer.
    pub offsets: Vec<u64>,
    /// The end of the buffer that lies highest.
    pub top: u64,
}

/// The runtime keeps the `fixed` offsets. It places the other buffers from the largest down, the later of two equal
/// ones first, each in the lowest gap among those in use at the same time.
pub(crate) fn as_runtime(timeline: &Timeline, fixed: &[Option<u64>]) -> Placement {
    let mut arena = Placer::new(timeline);
    let mut open = Vec::new();
    for (buffer, offset) in fixed.iter().enumerate().rev() {
        match *offset {
            Some(offset) => arena.occupy(buffer, offset),
            None => open.push(buffer),
        }
    }
    open.sort_by_key(|&buffer| Reverse(timeline.buffers[buffer].bytes));
    for buffer in open {
        arena.place(&[Member { buffer, offset: 0 }]);
    }
    arena.placement
}

/// The lowest placement that a short search finds, with buffers sharing bytes where that helps.
pub(crate) fn search(timeline: &Timeline) -> Placement {
    let alternatives = sharing::alternatives(timeline);
    let groupings: Vec<Vec<Group>> =
        alternatives.iter().map(|aliases| sharing::groups(timeline, aliases)).collect();
    let bound = sharing::live_bytes(timeline, &groupings[0]).into_iter().max().unwrap_or(0);
    let mut best = as_runtime(timeline, &vec![None; timeline.buffers.len()]);
    if best.top <= bound {
        return best;
    }
    let orders = groupings.iter().flat_map(|groups| starting_orders(timeline, groups));
    let mut trials: Vec<Trial> = orders.map(|order| Trial::new(timeline, order)).collect();
    // Each stage improves the orders that are left, and keeps the better half of them.
    let stages = trials.len().ilog2() as usize + 1;
    let orders_per_stage = (MAX_PLACED_BUFFERS / timeline.buffers.len()).min(MAX_ORDERS) / stages;
    let mut random = fastrand::Rng::with_seed(0);
    let goal = bound + bound / GOOD_ENOUGH;
    trials.sort_by_key(|trial| trial.placement.top);
    for _ in 0..stages {
        if trials[0].placement.top <= goal {
            break;
        }
        let rounds = orders_per_stage / trials.len();
        trials.iter_mut().for_each(|trial| trial.improve(timeline, rounds, goal, &mut random));
        trials.sort_by_key(|trial| trial.placement.top);
        trials.truncate(trials.len().div_ceil(2));
    }
    if trials[0].placement.top < best.top {
        best = trials.swap_remove(0).placement;
    }
    best
}

/// Groups in the order in which they are placed, each as low as it can be.
struct Trial<'g> {
    order: Vec<&'g Group>,
    placement: Placement,
    /// The position in `order` of the group that set the top.
    highest: usize,
}

impl<'g> Trial<'g> {
    fn new(timeline: &Timeline, order: Vec<&'g Group>) -> Self {
        let (mut arena, mut highest) = (Placer::new(timeline), 0);
        for (position, group) in order.iter().enumerate() {
            let top = arena.placement.top;
            arena.place(group);
            if arena.placement.top > top {
                highest = position;
            }
        }
        Self { order, placement: arena.placement, highest }
    }

    /// Walks through other orders, by moving the highest group ahead or one of its neighbours behind it.
    /// The walk may climb a little, as several groups often have to move before the top does.
    fn improve(&mut self, timeline: &Timeline, rounds: usize, goal: u64, random: &mut fastrand::Rng) {
        let mut current = Self::new(timeline, self.order.clone());
        for _ in 0..rounds {
            let (mut order, highest) = (current.order.clone(), current.highest);
            let lifetime = extent(timeline, order[highest]);
            let below: Vec<usize> =
                (0..highest).filter(|&own| extent(timeline, order[own]).meets(lifetime)).collect();
            let Some(neighbour) = random.choice(below).filter(|_| self.placement.top > goal) else { return };
            match random.bool() {
                true => order[neighbour..=highest].rotate_right(1),
                false => order[neighbour..=highest].rotate_left(1),
            }
            let next = Self::new(timeline, order);
            if next.placement.top < self.placement.top {
                *self = Self { order: next.order.clone(), placement: next.placement.clone(), ..next };
            }
            if next.placement.top
                <= current.placement.top.max(self.placement.top + self.placement.top / MAX_CLIMB)
            {
                current = next;
            }
        }
    }
}

fn starting_orders<'g>(timeline: &Timeline, groups: &'g [Group]) -> [Vec<&'g Group>; 4] {
    let live = sharing::live_bytes(timeline, groups);
    let sorted_by = |priority: &dyn Fn(Buffer) -> (u64, u64)| {
        let mut order: Vec<&Group> = groups.iter().collect();
        order.sort_by_cached_key(|group| Reverse(priority(extent(timeline, group))));
        order
    };
    let crowding = |own: Buffer| {
        let during = &live[own.first..=own.last];
        during.iter().step_by(during.len().div_ceil(MAX_SAMPLED_STEPS)).copied().max().unwrap_or(0)
    };
    let duration = |own: Buffer| (own.last - own.first + 1) as u64;
    [
        sorted_by(&|own| (own.bytes, own.last as u64)),
        sorted_by(&|own| (crowding(own), own.bytes)),
        sorted_by(&|own| (own.bytes.saturating_mul(duration(own)), own.last as u64)),
        // The result of a split stretch then lies below its input, and grows into the rows that have been read.
        sorted_by(&|own| (own.last as u64, own.bytes)),
    ]
}

/// One buffer that covers the whole group.
fn extent(timeline: &Timeline, group: &Group) -> Buffer {
    let members = group.iter().map(|member| timeline.buffers[member.buffer]);
    let cover = |a: Buffer, b: Buffer| Buffer {
        bytes: a.bytes.max(b.bytes),
        first: a.first.min(b.first),
        last: a.last.max(b.last),
    };
    members.reduce(cover).expect("no group is empty")
}

/// The buffers that are placed so far.
struct Placer<'t> {
    buffers: &'t [Buffer],
    placement: Placement,
    occupancy: Occupancy,
}

impl<'t> Placer<'t> {
    fn new(timeline: &'t Timeline) -> Self {
        Self {
            buffers: &timeline.buffers,
            placement: Placement { offsets: vec![0; timeline.buffers.len()], top: 0 },
            occupancy: Occupancy::new(timeline.steps),
        }
    }

    fn occupy(&mut self, buffer: usize, offset: u64) {
        let Buffer { bytes, first, last } = self.buffers[buffer];
        self.occupancy.take(offset..offset + bytes, first..=last);
        self.placement.offsets[buffer] = offset;
        self.placement.top = self.placement.top.max(offset + bytes);
    }

    /// Puts a group at the lowest start at which none of its members meets a placed buffer.
    fn place(&mut self, group: &[Member]) {
        let (mut start, mut satisfied) = (0, 0);
        for member in group.iter().cycle() {
            let Buffer { bytes, first, last } = self.buffers[member.buffer];
            let needed =
                self.occupancy.lowest_gap(bytes, first..=last, start + member.offset) - member.offset;
            satisfied = if needed == start { satisfied + 1 } else { 1 };
            start = needed;
            if satisfied == group.len() {
                break;
            }
        }
        for member in group {
            self.occupy(member.buffer, start + member.offset);
        }
    }
}
