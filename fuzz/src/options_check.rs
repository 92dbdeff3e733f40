//! Any `key=value:key=value` text is either refused as an argument, or gives a configuration within its limits.

use crate::options::{Config, FilterConfig, FrameSettings, Options};
use crate::{ErrorKind, Format, Model, SampleType};

pub fn check_options(text: &str) {
    let mut options = Options::default();
    for (key, value) in text.split(':').filter_map(|option| option.split_once('=')) {
        if let Err(error) = options.set(key, value) {
            assert_eq!(ErrorKind::of(&error), ErrorKind::Argument);
            assert!(error.to_string().contains(key));
        }
    }
    let FrameSettings { strength, sigma, keep } = FrameSettings::from_options(&options);
    assert!(strength.iter().chain(&sigma).all(|value| (0.0..=100.0).contains(value)) && (0.0..=1.0).contains(&keep));

    let yuv = Format::yuv420(64, 48);
    let float = Format { model: Model::Gray, sample_type: SampleType::Float, depth: 32, ..yuv };
    for format in [yuv, Format { depth: 10, ..yuv }, float] {
        match Config::new(&options, &format) {
            Ok(config) => {
                assert!(config.output.depth >= format.depth);
                match config.filter {
                    FilterConfig::Collab(collab) => assert!([1, 2, 4, 8, 16].contains(&collab.frame_count)),
                    FilterConfig::Nlmeans(nlmeans) => {
                        assert!(nlmeans.radius <= 8 && nlmeans.h.is_none_or(f32::is_normal))
                    }
                }
            }
            Err(error) => assert_eq!(ErrorKind::of(&error), ErrorKind::Argument),
        }
    }
}
