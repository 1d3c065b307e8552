//! Choosing the aliases that are safe together. Buffers that they connect form a group, which is placed as one.

use smallvec::{SmallVec, smallvec};

use super::timeline::{Alias, Overlap, Timeline};

/// Merging compares all members with each other, so a very long chain of ops in place starts afresh now and then.
const MAX_MEMBERS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub buffer: usize,
    /// From the start of the group.
    pub offset: u64,
}

/// Sorted by offset. A group spans no more than its largest member.
pub(crate) type Group = SmallVec<[Member; 1]>;

/// The buffer that first held some data, and where in it.
type Origin = (usize, u64);

/// Each buffer is in exactly one of the groups.
pub(crate) fn groups(timeline: &Timeline, aliases: &[Alias]) -> Vec<Group> {
    let mut sharing = Sharing::new(timeline);
    // A concatenation in place saves a whole tensor, so its aliases go first where two exclude each other.
    let (parts, others): (Vec<Alias>, Vec<Alias>) =
        aliases.iter().partition(|own| own.overlap == Overlap::Part);
    parts.into_iter().chain(others).for_each(|alias| sharing.merge_if_safe(alias));
    let mut groups = sharing.groups;
    groups.retain(|group| !group.is_empty());
    groups.iter_mut().for_each(|group| group.sort_by_key(|member| member.offset));
    groups
}

/// Sets of aliases to try, the first being all of them. An alias saves bytes, but it also ties two buffers' places
/// together, which can cost more. That is so mostly for a slice that waits for a concatenation.
pub(crate) fn alternatives(timeline: &Timeline) -> Vec<Vec<Alias>> {
    let Timeline { buffers, aliases, .. } = timeline;
    let (mut sources, mut is_part) = (vec![None; buffers.len()], vec![false; buffers.len()]);
    for alias in aliases {
        match alias.overlap {
            Overlap::View => sources[alias.inner] = Some(buffers[alias.outer]),
            Overlap::Part => is_part[alias.inner] = true,
            Overlap::InPlace => {}
        }
    }
    let is_joined_view = |alias: &Alias| alias.overlap == Overlap::View && is_part[alias.inner];
    // These are the rows that are kept for the next tile.
    let is_remnant = |alias: &Alias| {
        let is_source_busy =
            sources[alias.inner].is_some_and(|source| source.last > buffers[alias.inner].first);
        is_part[alias.inner] && is_source_busy
    };
    let without = |is_dropped: &dyn Fn(&Alias) -> bool| -> Vec<Alias> {
        aliases.iter().copied().filter(|alias| !is_dropped(alias)).collect()
    };
    let mut sets = vec![
        aliases.clone(),
        without(&is_remnant),
        without(&|alias| is_remnant(alias) || is_joined_view(alias)),
        without(&|alias| alias.overlap == Overlap::Part),
    ];
    sets.dedup();
    sets
}

/// The bytes in use at each step, those that a group's members share counted once. No placement needs less.
pub(crate) fn live_bytes(timeline: &Timeline, groups: &[Group]) -> Vec<u64> {
    let mut changes = vec![0i64; timeline.steps + 1];
    for group in groups {
        let lifetimes = group.iter().map(|member| timeline.buffers[member.buffer]);
        let mut events: SmallVec<[usize; 16]> = lifetimes.flat_map(|own| [own.first, own.last + 1]).collect();
        events.sort_unstable();
        events.dedup();
        let mut before = 0;
        for step in events {
            let covered = covered_bytes(timeline, group, step).cast_signed();
            changes[step] += covered - before;
            before = covered;
        }
    }
    let mut total = 0;
    let running = changes[..timeline.steps].iter().map(|change| {
        total += change;
        total.cast_unsigned()
    });
    running.collect()
}

fn covered_bytes(timeline: &Timeline, group: &Group, step: usize) -> u64 {
    let (mut covered, mut reached) = (0, 0);
    for member in group {
        let buffer = timeline.buffers[member.buffer];
        let end = member.offset + buffer.bytes;
        if buffer.is_alive_at(step) && end > reached {
            covered += end - member.offset.max(reached);
            reached = end;
        }
    }
    covered
}

struct Sharing<'t> {
    timeline: &'t Timeline,
    origins: Vec<Origin>,
    /// A group that was merged into another is left empty.
    groups: Vec<Group>,
    spans: Vec<u64>,
    /// The group of each buffer, and its offset there.
    places: Vec<(usize, u64)>,
}

impl<'t> Sharing<'t> {
    fn new(timeline: &'t Timeline) -> Self {
        let buffers = 0..timeline.buffers.len();
        let alone: Vec<(usize, u64)> = buffers.clone().map(|buffer| (buffer, 0)).collect();
        let mut origins = alone.clone();
        for view in timeline.aliases.iter().filter(|alias| alias.overlap == Overlap::View) {
            let (source, offset) = origins[view.outer];
            origins[view.inner] = (source, offset + view.offset);
        }
        Self {
            timeline,
            origins,
            groups: buffers.map(|buffer| smallvec![Member { buffer, offset: 0 }]).collect(),
            spans: timeline.buffers.iter().map(|buffer| buffer.bytes).collect(),
            places: alone,
        }
    }

    fn merge_if_safe(&mut self, alias: Alias) {
        let (inner, outer) = (self.timeline.buffers[alias.inner], self.timeline.buffers[alias.outer]);
        let ((inner_group, inner_offset), (outer_group, outer_offset)) =
            (self.places[alias.inner], self.places[alias.outer]);
        let is_read_later = alias.overlap == Overlap::InPlace && outer.last > inner.first;
        let members = self.groups[inner_group].len() + self.groups[outer_group].len();
        if inner_group == outer_group || is_read_later || members > MAX_MEMBERS {
            return;
        }
        // One group has to fit within the other. Groups that overlap in part would creep through the arena.
        let wanted_offset = outer_offset + alias.offset;
        let fits = |guest: usize, host: usize, shift: u64| shift + self.spans[guest] <= self.spans[host];
        let inner_shift = wanted_offset.checked_sub(inner_offset);
        let outer_shift = inner_offset.checked_sub(wanted_offset);
        let (guest, host, shift) = match (inner_shift, outer_shift) {
            (Some(shift), _) if fits(inner_group, outer_group, shift) => (inner_group, outer_group, shift),
            (_, Some(shift)) if fits(outer_group, inner_group, shift) => (outer_group, inner_group, shift),
            _ => return,
        };
        let shifted = |member: &Member| Member { offset: member.offset + shift, ..*member };
        let moved: Group = self.groups[guest].iter().map(shifted).collect();
        let is_harmless =
            |&new: &Member| self.groups[host].iter().all(|&old| self.can_coexist(new, old, alias));
        if !moved.iter().all(is_harmless) {
            return;
        }
        for member in &moved {
            self.places[member.buffer] = (host, member.offset);
        }
        self.groups[guest].clear();
        self.groups[host].extend(moved);
    }

    fn can_coexist(&self, a: Member, b: Member, alias: Alias) -> bool {
        let (first, second) = (self.timeline.buffers[a.buffer], self.timeline.buffers[b.buffer]);
        let is_apart = a.offset + first.bytes <= b.offset || b.offset + second.bytes <= a.offset;
        if is_apart || !first.meets(second) {
            return true;
        }
        let is_aliased_pair =
            [(a.buffer, b.buffer), (b.buffer, a.buffer)].contains(&(alias.inner, alias.outer));
        let ((source_a, start_a), (source_b, start_b)) = (self.origins[a.buffer], self.origins[b.buffer]);
        let holds_same_data = source_a == source_b && a.offset + start_b == b.offset + start_a;
        is_aliased_pair || holds_same_data
    }
}
