//! Samples patches of the difference between a source frame and its output frame.
//!
//! The frames are compared, instead of reading the filter's residual, so that the result includes the effects of
//! `keep`, bypass, skipped constant runs and fields.

use anyhow::Result;
use cubecl::prelude::*;

use crate::format::Format;
use crate::picture::{ComponentLayout, DeviceFrame, R2_STEP_X, R2_STEP_Y, SampleWidths, get_r2_phase, read_raw};
use crate::runtime::{Buffer, DeviceQueue, Read, Readback, Write, launch, parameters};

/// The width and the height of a patch.
pub const PATCH_SIZE: u32 = 16;
const MAX_COLUMNS: u32 = 12;
const MAX_ROWS: u32 = 8;

/// In 8-bit units.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Sample {
    pub residual: f32,
    /// The output's first component at this position.
    pub brightness: f32,
}

/// Rows of samples.
pub type Patch = [[Sample; PATCH_SIZE as usize]; PATCH_SIZE as usize];

/// The readbacks of each colour component's patches.
pub struct ResidualPatches(Vec<Readback>);

impl ResidualPatches {
    pub fn enqueue_sample(
        queue: &mut DeviceQueue,
        source: &DeviceFrame,
        output: &DeviceFrame,
        grid_phase: u64,
    ) -> Result<Self> {
        let format = &output.format;
        let widths =
            SampleWidths { is_source_wide: source.format.depth > 8, is_output_wide: format.depth > 8, is_rgb: false };
        let sample_component = |component| {
            let grid = PatchGrid::new(format, component, grid_phase);
            let samples = queue.acquire_buffer((grid.columns * grid.rows) as usize * size_of::<Patch>())?;
            let (source_plane, source_reader) = LevelReader::from_frame(source, component, format);
            let (output_plane, output_reader) = LevelReader::from_frame(output, component, format);
            let (luma_plane, luma_reader) = LevelReader::from_frame(output, 0, format);
            launch!(
                queue,
                SampleGrain,
                [grid.columns * PATCH_SIZE, grid.rows * PATCH_SIZE, 1],
                sample_residual {
                    source_plane: Read(&source_plane),
                    output_plane: Read(&output_plane),
                    luma_plane: Read(&luma_plane),
                    samples: Write(&samples),
                    source_reader,
                    output_reader,
                    luma_reader,
                    grid,
                },
                widths
            );
            queue.enqueue_readback(&samples)
        };
        (0..format.get_component_count()).map(sample_component).collect::<Result<_>>().map(Self)
    }

    /// The batch of [`Self::enqueue_sample`] must have completed.
    pub fn get_components<'a>(&'a self, queue: &DeviceQueue) -> impl Iterator<Item = &'a [Patch]> {
        self.0.iter().map(|readback| bytemuck::cast_slice(queue.get_readback_data(readback)))
    }
}

parameters! {
    /// Reads one component's codes in 8-bit units.
    struct LevelReader {
        layout: ComponentLayout,
        scale: f32,
        offset: f32,
    }
}

impl LevelReader {
    /// Also returns the component's plane. Levels are those of the codes after conversion to `output`.
    fn from_frame(frame: &DeviceFrame, component: usize, output: &Format) -> (Buffer, Self) {
        let (plane, layout) = frame.get_component(component);
        let scale = frame.format.get_code_scale(component, output) / (1 << (output.depth - 8)) as f32;
        (plane, Self { layout, scale, offset: -scale * frame.format.get_zero_code(component) })
    }
}

#[cube]
impl LevelReader {
    fn read_level(&self, plane: &[u32], x: u32, y: u32, #[comptime] is_wide: bool) -> f32 {
        f32::cast_from(read_raw(plane, self.layout.get_index(0, x, y), is_wide) >> self.layout.shift) * self.scale
            + self.offset
    }
}

parameters! {
    /// A grid of patches over one component.
    struct PatchGrid {
        width: u32,
        height: u32,
        /// Its subsampling.
        shift_x: u32,
        shift_y: u32,
        columns: u32,
        rows: u32,
        /// The distance between patches, and the position of the first.
        step_x: u32,
        step_y: u32,
        left: u32,
        top: u32,
    }
}

impl PatchGrid {
    /// The grid moves with `grid_phase`, so that a shot is covered evenly.
    fn new(format: &Format, component: usize, grid_phase: u64) -> Self {
        let ((width, height), (shift_x, shift_y)) = match component {
            0 => ((format.width, format.height), (0, 0)),
            _ => (format.get_chroma_size(), format.chroma_shift),
        };
        let place_patches = |size: u32, max_count: u32, r2_step: u32| {
            let count = (size / PATCH_SIZE).clamp(1, max_count);
            let step = size / count;
            let position_count = u64::from(step.saturating_sub(PATCH_SIZE) + 1);
            (count, step, (get_r2_phase(grid_phase, r2_step) * position_count / 65536) as u32)
        };
        let ((columns, step_x, left), (rows, step_y, top)) =
            (place_patches(width, MAX_COLUMNS, R2_STEP_X), place_patches(height, MAX_ROWS, R2_STEP_Y));
        Self { width, height, shift_x, shift_y, columns, rows, step_x, step_y, left, top }
    }
}

/// Each lane writes one [`Sample`].
#[cube]
fn sample_residual(
    source_plane: &[u32],
    output_plane: &[u32],
    luma_plane: &[u32],
    samples: &mut [f32],
    source_reader: LevelReader,
    output_reader: LevelReader,
    luma_reader: LevelReader,
    grid: PatchGrid,
    #[comptime] widths: SampleWidths,
) {
    let (column, row) = (ABSOLUTE_POS_X / PATCH_SIZE, CUBE_POS_Y / PATCH_SIZE);
    let (patch_x, patch_y) = (ABSOLUTE_POS_X % PATCH_SIZE, CUBE_POS_Y % PATCH_SIZE);
    if column < grid.columns {
        let x = (grid.left + column * grid.step_x + patch_x) % grid.width;
        let y = (grid.top + row * grid.step_y + patch_y) % grid.height;
        let index = ((((row * grid.columns + column) * PATCH_SIZE + patch_y) * PATCH_SIZE + patch_x) * 2) as usize;
        let is_wide = comptime![widths.is_output_wide];
        samples[index] = source_reader.read_level(source_plane, x, y, comptime![widths.is_source_wide])
            - output_reader.read_level(output_plane, x, y, is_wide);
        samples[index + 1] = luma_reader.read_level(luma_plane, x << grid.shift_x, y << grid.shift_y, is_wide);
    }
}
