//! Divides a filter task by its pictures' settings, so that a live option changes no earlier frame.

use crate::options::FrameSettings;

/// One run of a filter on a window.
#[derive(Debug, PartialEq)]
pub struct FilterPass {
    pub settings: FrameSettings,
    /// A bit for each member of the window whose residual it contributes to.
    pub member_mask: u32,
    /// The member whose noise model it uses.
    pub noise_member: usize,
}

/// One pass for each distinct value in `settings`, which has an entry for each member of the window.
pub fn plan_passes(settings: &[FrameSettings], anchor: usize, writes_whole_window: bool) -> Vec<FilterPass> {
    let plan_pass = |member: usize| {
        let own = settings[member];
        let member_mask =
            settings.iter().rev().fold(0, |mask, other| mask << 1 | u32::from(other.has_same_residual(&own)));
        // A later member has no noise model yet, so with another sigma it gets nothing from this anchor.
        let noise_member = (0..=anchor).rfind(|&other| settings[other].sigma == own.sigma)?;
        let is_needed =
            if writes_whole_window { member_mask.trailing_zeros() as usize == member } else { member == anchor };
        is_needed.then_some(FilterPass { settings: own, member_mask, noise_member })
    };
    (0..settings.len()).filter_map(plan_pass).collect()
}
