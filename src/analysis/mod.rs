//! Measurements of the video: motion, then noise and scene changes. None depends on the filter.

pub mod motion;
pub mod noise;
pub mod scene;
