//! A sliding sequence of frames or pictures, indexed from the start of the stream and divided into shots.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};

use crate::analysis::scene::{CUT_CONTEXT, DifferenceStats, is_cut};
use crate::filter::stage::TemporalWindow;

/// The relation of an item to the one before it.
#[derive(Clone, Copy)]
pub enum Transition {
    /// It starts a shot.
    Discontinuity,
    /// It continues the shot, without cut detection.
    Continuous,
    Measured(DifferenceStats),
}

impl Transition {
    fn get_stats(self) -> Option<DifferenceStats> {
        if let Self::Measured(stats) = self { Some(stats) } else { None }
    }
}

struct Entry<T> {
    item: T,
    transition: Transition,
    /// The statistics of the transitions before its own, latest first.
    earlier_stats: [Option<DifferenceStats>; CUT_CONTEXT],
    /// The index of its shot's first item, once that is known.
    shot_start: Option<u64>,
    /// Whether it starts a shot even if no cut is detected before it.
    is_split: bool,
    follows_cut: bool,
}

pub struct Timeline<T> {
    entries: VecDeque<Entry<T>>,
    first_index: u64,
    is_closed: bool,
    latest_stats: [Option<DifferenceStats>; CUT_CONTEXT],
    latest_shot_start: u64,
}

impl<T> Timeline<T> {
    pub fn new() -> Self {
        let latest_stats = [None; CUT_CONTEXT];
        Self { entries: VecDeque::new(), first_index: 0, is_closed: false, latest_stats, latest_shot_start: 0 }
    }

    /// One past the newest index.
    pub fn get_end(&self) -> u64 {
        self.first_index + self.entries.len() as u64
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|entry| &entry.item)
    }

    fn get_entry(&self, index: u64) -> Option<&Entry<T>> {
        self.entries.get(index.checked_sub(self.first_index)? as usize)
    }

    pub fn push(&mut self, item: T, transition: Transition) {
        let earlier_stats = self.latest_stats;
        self.entries.push_back(Entry {
            item,
            transition,
            earlier_stats,
            shot_start: None,
            is_split: false,
            follows_cut: false,
        });
        self.latest_stats.rotate_right(1);
        self.latest_stats[0] = transition.get_stats();
        self.assign_shots();
    }

    /// Makes the last item start a shot. No effect unless its transition was measured.
    pub fn split_before_last(&mut self) {
        self.entries.back_mut().into_iter().for_each(|entry| entry.is_split = true);
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.assign_shots();
    }

    /// Cut detection needs the following transition, so only the last two items can lack a shot.
    fn assign_shots(&mut self) {
        for position in self.entries.len().saturating_sub(2)..self.entries.len() {
            let (entry, next) = (&self.entries[position], self.entries.get(position + 1));
            let starts_shot = match entry.transition {
                _ if entry.shot_start.is_some() => continue,
                Transition::Discontinuity => true,
                Transition::Continuous => false,
                Transition::Measured(_) if next.is_none() && !self.is_closed => return,
                Transition::Measured(stats) => {
                    is_cut(entry.earlier_stats, stats, next.and_then(|next| next.transition.get_stats()))
                }
            };
            let entry = &mut self.entries[position];
            if starts_shot || entry.is_split {
                self.latest_shot_start = self.first_index + position as u64;
            }
            entry.shot_start = Some(self.latest_shot_start);
            entry.follows_cut = starts_shot && entry.transition.get_stats().is_some();
        }
    }

    /// `None` until it is known. The end of a closed timeline starts an empty shot.
    pub fn get_shot_start(&self, index: u64) -> Option<u64> {
        if self.is_closed && index == self.get_end() { Some(index) } else { self.get_entry(index)?.shot_start }
    }

    /// Whether a cut was detected just before item `index`.
    pub fn follows_cut(&self, index: u64) -> bool {
        self.get_entry(index).is_some_and(|entry| entry.follows_cut)
    }

    /// The indices that `window` covers in the shot of `anchor`; `None` until the shot is known that far.
    pub fn get_range(&self, anchor: u64, window: TemporalWindow) -> Option<Range<u64>> {
        let shot_start = self.get_entry(anchor)?.shot_start?;
        let mut end = anchor + 1;
        while end < window.get_end(anchor, shot_start) && self.get_shot_start(end)? == shot_start {
            end += 1;
        }
        let start = if window.slides {
            end.saturating_sub(window.length as u64)
        } else {
            anchor.saturating_sub(window.before as u64)
        };
        Some(start.max(shot_start)..end)
    }

    /// A lower bound on the start of [`Self::get_range`] for `anchor` and every later one.
    pub fn get_min_start(&self, anchor: u64, window: TemporalWindow) -> u64 {
        self.get_range(anchor, window).map_or(self.get_earliest_start(anchor, window), |range| range.start)
    }

    /// As [`Self::get_min_start`], but regardless of the items after `anchor`.
    pub fn get_earliest_start(&self, anchor: u64, window: TemporalWindow) -> u64 {
        anchor.saturating_sub(window.get_max_before()).max(self.get_shot_start(anchor).unwrap_or(0))
    }

    pub fn evict_before(&mut self, index: u64) {
        let count = index.saturating_sub(self.first_index);
        self.entries.drain(..count as usize);
        self.first_index += count;
    }
}

impl<T> Index<u64> for Timeline<T> {
    type Output = T;
    fn index(&self, index: u64) -> &T {
        &self.entries[(index - self.first_index) as usize].item
    }
}

impl<T> IndexMut<u64> for Timeline<T> {
    fn index_mut(&mut self, index: u64) -> &mut T {
        &mut self.entries[(index - self.first_index) as usize].item
    }
}
