//! Partitions a batch's launches into groups that need pipeline barriers only between them.

use std::sync::Arc;

use crate::runtime::launch::Binding;
use crate::runtime::{KernelLaunch, Section};

/// Launches that may run concurrently.
pub type LaunchGroup<'a> = Vec<&'a KernelLaunch>;

#[derive(Default)]
pub struct BarrierSchedule<'a> {
    pub main_groups: Vec<LaunchGroup<'a>>,
    pub async_groups: Vec<LaunchGroup<'a>>,
    /// Whether `async_groups` depend on `main_groups`, and not only on earlier batches.
    pub async_follows_main: bool,
}

fn has_hazard(first: &Binding, second: &Binding) -> bool {
    let (a, b) = (&first.buffer, &second.buffer);
    let overlaps = Arc::ptr_eq(&a.memory, &b.memory) && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
    overlaps && (first.is_written || second.is_written)
}

fn append_launches<'a>(groups: &mut Vec<LaunchGroup<'a>>, launches: &'a [KernelLaunch]) {
    for launch in launches {
        let conflicts = |earlier: &&KernelLaunch| {
            earlier.arguments.bindings.iter().any(|a| launch.arguments.bindings.iter().any(|b| has_hazard(a, b)))
        };
        match groups.last_mut() {
            Some(last) if !last.iter().any(conflicts) => last.push(launch),
            _ => groups.push(vec![launch]),
        }
    }
}

impl<'a> BarrierSchedule<'a> {
    pub fn from_sections(sections: &'a [Section]) -> Self {
        let mut schedule = Self::default();
        for section in sections {
            match section {
                Section::Serial(launches) => append_launches(&mut schedule.main_groups, launches),
                Section::Concurrent(sequences) => {
                    let [mut groups, second_groups] = sequences.each_ref().map(|launches| {
                        let mut groups = Vec::new();
                        append_launches(&mut groups, launches);
                        groups
                    });
                    groups.resize(groups.len().max(second_groups.len()), LaunchGroup::new());
                    groups.iter_mut().zip(second_groups).for_each(|(group, second)| group.extend(second));
                    schedule.main_groups.extend(groups);
                }
                Section::Async(launches) => {
                    schedule.async_follows_main = !schedule.main_groups.is_empty();
                    append_launches(&mut schedule.async_groups, launches);
                }
            }
        }
        schedule
    }
}
