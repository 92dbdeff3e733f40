//! `#[cube]` functions that several kernels call. No launches.

pub mod block;
pub mod dct;
pub mod half;
pub mod lane_group;
