//! The list of stages for a configuration.

use super::bilateral::BilateralFilter;
use super::collab::{ShrinkageFactory, TemporalMergeFactory};
use super::nlmeans::{NlmeansFactory, PILOT_CONFIG};
use super::stage::FilterFactory;
use crate::options::{Config, FilterConfig, GuideConfig};
use crate::picture::get_noise_gain;

pub struct FilterChain {
    /// A spatial stage that makes the guide of each frame, before motion estimation.
    pub prefilter: Option<Box<dyn FilterFactory>>,
    /// Replaces the frame's strength in the prefilter.
    pub prefilter_strength: f32,
    /// Each stage's output is the next one's guide. The last one's residual makes the output frame.
    pub filters: Vec<Box<dyn FilterFactory>>,
}

impl FilterChain {
    pub fn from_config(config: &Config) -> Self {
        let noise_gain = get_noise_gain(&config.output);
        let (prefilter, prefilter_strength): (Option<Box<dyn FilterFactory>>, _) = match config.guide {
            None | Some(GuideConfig::Reference) => (None, 1.0),
            Some(GuideConfig::Bilateral { spatial_sigma, range_sigma }) => {
                let range_sigma = range_sigma.map(|sigma| sigma * noise_gain);
                (Some(Box::new(BilateralFilter { spatial_sigma, range_sigma })), 1.0)
            }
            Some(GuideConfig::Pilot { strength }) => {
                (Some(Box::new(NlmeansFactory { config: PILOT_CONFIG, is_guided: false, noise_gain })), strength)
            }
        };
        let mut filters: Vec<Box<dyn FilterFactory>> = Vec::new();
        match config.filter {
            FilterConfig::Collab(collab) => {
                filters.push(Box::new(ShrinkageFactory(collab)));
                if let Some(frame_count) = collab.merge_frame_count {
                    filters.push(Box::new(TemporalMergeFactory { frame_count }));
                }
            }
            FilterConfig::Nlmeans(nlmeans) => {
                let is_guided = config.guide.is_some();
                filters.push(Box::new(NlmeansFactory { config: nlmeans, is_guided, noise_gain }));
            }
        }
        Self { prefilter, prefilter_strength, filters }
    }
}
