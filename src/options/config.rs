//! Options with the preset and every `auto` resolved.

use std::path::PathBuf;

use anyhow::Result;

use super::choices::{Algorithm, CentreWeight, Channels, DeviceKind, Dither, FieldMode, Prefilter, Preset};
use super::option_set::Options;
use super::table::OptionValues;
use crate::error::require;
use crate::format::{Format, Model};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterConfig {
    Collab(CollabConfig),
    Nlmeans(NlmeansConfig),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CollabConfig {
    /// The number of frames that a group spans: 1, 2, 4, 8 or 16.
    pub frame_count: usize,
    /// Block grids per frame, each at its own offset.
    pub grid_count: usize,
    /// Whether spatial matches replace failed tracks as well as missing frames.
    pub replaces_failed_tracks: bool,
    /// The window length of the temporal merge stage, if there is one.
    pub merge_frame_count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NlmeansConfig {
    /// The fixed `h` of classic NL-means; `None` where weights depend on the noise model.
    pub h: Option<f32>,
    pub radius: usize,
    pub search: u32,
    pub patch: u32,
    pub self_weight: f32,
    pub centre_is_max: bool,
    pub channels: Channels,
}

/// The source of the guide: a less noisy picture that block matching and motion estimation read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GuideConfig {
    /// A second clip, supplied by the caller.
    Reference,
    /// Without a `range_sigma`, it is derived from the noise model.
    Bilateral { spatial_sigma: f32, range_sigma: Option<f32> },
    /// A light pass of NL-means.
    Pilot { strength: f32 },
}

/// The options that can differ from frame to frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FrameSettings {
    /// For luma and for chroma.
    pub strength: [f32; 2],
    pub sigma: Option<f32>,
    pub keep: f32,
}

impl FrameSettings {
    pub fn from_options(options: &Options) -> Self {
        let OptionValues { strength, luma, chroma, sigma, keep, .. } = options.values;
        Self { strength: [strength * luma, strength * chroma], sigma: sigma.0, keep }
    }

    pub fn get_component_strength(&self, component: usize) -> f32 {
        self.strength[component.min(1)]
    }

    /// Whether both give a picture the same residual. `keep` only scales it on output.
    pub fn has_same_residual(&self, other: &Self) -> bool {
        (self.strength, self.sigma) == (other.strength, other.sigma)
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    pub filter: FilterConfig,
    pub follows_motion: bool,
    pub quarter_resolution_flow: bool,
    /// Whether filtering a frame takes less time than the readback of its analysis.
    pub needs_deep_queue: bool,
    pub guide: Option<GuideConfig>,
    pub output: Format,
    pub dither: bool,
    pub first_frame: u64,
    /// `None` uses each frame's flag, and with a noise model also its content.
    pub interlaced: Option<bool>,
    pub device: DeviceKind,
    pub device_index: Option<usize>,
    #[cfg_attr(not(feature = "grain"), expect(dead_code))]
    pub grain_table: Option<PathBuf>,
}

/// The values that a preset selects; the names are those of [`CollabConfig`] and [`Config`].
struct PresetValues {
    collab_radius: usize,
    grid_count: usize,
    replaces_failed_tracks: bool,
    has_merge_stage: bool,
    nlmeans_radius: usize,
    quarter_resolution_flow: bool,
    needs_deep_queue: bool,
}

impl PresetValues {
    fn from_preset(preset: Preset) -> Self {
        let medium = Self {
            collab_radius: 4,
            grid_count: 1,
            replaces_failed_tracks: true,
            has_merge_stage: false,
            nlmeans_radius: 2,
            quarter_resolution_flow: false,
            needs_deep_queue: false,
        };
        let fast = Self {
            replaces_failed_tracks: false,
            nlmeans_radius: 1,
            quarter_resolution_flow: true,
            needs_deep_queue: true,
            ..medium
        };
        let slow = Self { has_merge_stage: true, nlmeans_radius: 4, ..medium };
        match preset {
            Preset::Veryfast => Self { collab_radius: 2, nlmeans_radius: 0, ..fast },
            Preset::Fast => fast,
            Preset::Medium => medium,
            Preset::Slow => slow,
            Preset::Veryslow => Self { collab_radius: 8, grid_count: 2, nlmeans_radius: 8, ..slow },
        }
    }
}

fn resolve_filter(values: &OptionValues, preset: &PresetValues) -> FilterConfig {
    let make_nlmeans = |h| NlmeansConfig {
        h,
        radius: values.radius.0.unwrap_or(preset.nlmeans_radius),
        search: values.search,
        patch: values.patch,
        self_weight: values.self_weight,
        centre_is_max: values.centre == CentreWeight::Max,
        channels: values.channels,
    };
    match values.algo {
        Algorithm::Collab => {
            let radius = values.radius.0.unwrap_or(preset.collab_radius);
            FilterConfig::Collab(CollabConfig {
                frame_count: (2 * radius).next_power_of_two(),
                grid_count: preset.grid_count,
                replaces_failed_tracks: preset.replaces_failed_tracks,
                merge_frame_count: (preset.has_merge_stage && radius > 0).then_some(2 * radius + 1),
            })
        }
        Algorithm::NlmeansHq => FilterConfig::Nlmeans(make_nlmeans(None)),
        Algorithm::Nlmeans => FilterConfig::Nlmeans(make_nlmeans(Some(values.h))),
    }
}

fn resolve_guide(values: &OptionValues) -> Result<Option<GuideConfig>> {
    let prefilter = match values.prefilter {
        Prefilter::None => None,
        Prefilter::Bilateral => Some(GuideConfig::Bilateral {
            spatial_sigma: values.bilateral_s,
            range_sigma: (values.bilateral_r > 0.0).then_some(values.bilateral_r),
        }),
        Prefilter::Nlmeans => Some(GuideConfig::Pilot { strength: values.pilot_strength }),
    };
    let reference = (values.reference == 1).then_some(GuideConfig::Reference);
    let has_both = prefilter.is_some() && reference.is_some();
    require!(!has_both, Argument, "ref=1 and prefilter both choose the picture to match on; give only one");
    Ok(prefilter.or(reference))
}

impl Config {
    pub fn new(options: &Options, format: &Format) -> Result<Self> {
        format.validate()?;
        let (values, preset) = (&options.values, PresetValues::from_preset(options.values.preset));
        let filter = resolve_filter(values, &preset);
        let is_joint = matches!(filter, FilterConfig::Nlmeans(NlmeansConfig { channels: Channels::Joint, .. }));
        let is_valid = !is_joint || format.model != Model::Yuv || format.chroma_shift == (0, 0);
        require!(is_valid, Argument, "channels=joint needs planes of one size (4:4:4 or RGB); use split or separate");
        let device: &str = values.device.into();
        let is_valid = options.cuda.is_none() || matches!(values.device, DeviceKind::Auto | DeviceKind::Cuda);
        require!(is_valid, Argument, "CUDA frames can't be filtered on device={device}; it must be auto or cuda");
        let grain_table = Some(values.grain_table.clone()).filter(|path| !path.as_os_str().is_empty());
        let is_valid = grain_table.is_none() || !format.is_float();
        require!(is_valid, Argument, "grain_table needs integer samples, as AV1 does; convert the float video first");
        let is_valid = grain_table.is_none() || cfg!(feature = "grain");
        require!(is_valid, Argument, "grain_table is not enabled in this build of the library");
        Ok(Self {
            filter,
            follows_motion: values.motion.0.map_or(values.algo != Algorithm::Nlmeans, |motion| motion == 1),
            quarter_resolution_flow: preset.quarter_resolution_flow,
            needs_deep_queue: preset.needs_deep_queue,
            guide: resolve_guide(values)?,
            output: format.with_output_depth((values.depth != 0).then_some(values.depth))?,
            dither: values.dither == Dither::Auto && !format.is_float(),
            first_frame: values.first_frame,
            interlaced: match values.fields {
                FieldMode::Auto => None,
                FieldMode::Progressive => Some(false),
                FieldMode::Interlaced => Some(true),
            },
            device: values.device,
            device_index: values.gpu.0,
            grain_table,
        })
    }

    /// Whether pictures may be scaled to cancel flicker and to fill their range. A guide would not be scaled with
    /// them, and a fixed `h` refers to the source's levels.
    pub fn scales_pictures(&self) -> bool {
        self.models_noise() && self.guide.is_none()
    }

    /// Whether the filter's strength comes from a noise model.
    pub fn models_noise(&self) -> bool {
        !matches!(self.filter, FilterConfig::Nlmeans(NlmeansConfig { h: Some(_), .. }))
    }
}
