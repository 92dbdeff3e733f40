//! Cases share patch sizes where they can, because each one is a kernel to compile.

use super::reference;
use crate::filter::nlmeans::{NlmeansFactory, PILOT_CONFIG};
use crate::filter::stage::FilterFactory;
use crate::format::Format;
use crate::options::{Channels, NlmeansConfig};
use crate::runtime::DeviceQueue;
use crate::testing::{
    Clip, FilterFixture, assert_close, make_gray_format, make_yuv444_format, open_test_queue, read_buffer,
    upload_values,
};

const HQ: NlmeansConfig = PILOT_CONFIG;
const CLASSIC: NlmeansConfig = NlmeansConfig { h: Some(9.0), patch: 4, ..PILOT_CONFIG };

fn check_against_reference(queue: &mut DeviceQueue, fixture: &FilterFixture, config: NlmeansConfig) {
    let layout = &fixture.layout;
    let factory = NlmeansFactory { config, is_guided: fixture.guides.is_some(), noise_gain: 1.0 };
    let filter = factory.create_stage(queue, layout).unwrap();
    let (input, residual) = (fixture.create_input(), upload_values(queue, &vec![f32::NAN; layout.get_sample_count()]));
    // The second run starts with the first one's sums in memory.
    filter.enqueue_filter(queue, &input, &residual);
    filter.enqueue_filter(queue, &input, &residual);
    let actual = read_buffer::<f32>(queue, &residual);

    let layers: Vec<_> = Clip::iter_layers(&layout.planes).collect();
    let mut expected = vec![0.0; layout.get_sample_count()];
    let shares_weights = |component: u32| match config.channels {
        Channels::Joint => true,
        Channels::Split => component > 0,
        Channels::Separate => false,
    };
    for group in layers.chunk_by(|layer, _| shares_weights(layer.component)) {
        reference::compute_residual(fixture, &config, group, &mut expected);
    }
    for (layer, x, y) in Clip::iter_samples(&layout.planes) {
        let index = layer.get_index(0, 0, x, y) as usize;
        let tolerance = if config.h.is_some() { 1e-3 } else { 0.02 };
        let context = format_args!("{config:?}, {} members, at ({x}, {y}) of {layer:?}", fixture.count);
        assert_close(actual[index], expected[index], tolerance, context);
    }
}

/// Checks a window of `count` pictures without motion or a guide.
fn check_plain(format: Format, count: u32, config: NlmeansConfig) {
    let queue = &mut open_test_queue();
    let fixture = FilterFixture::new(queue, &format, count, count / 2);
    check_against_reference(queue, &fixture, NlmeansConfig { radius: count as usize / 2, ..config });
}

#[test]
fn spatial_at_unaligned_sizes() {
    for (width, height) in [(1, 1), (17, 33), (41, 19), (251, 17)] {
        check_plain(Format::yuv420(width, height), 1, CLASSIC);
        check_plain(Format::yuv420(width, height), 1, HQ);
    }
}

#[test]
fn temporal() {
    for config in [CLASSIC, HQ] {
        check_plain(Format::yuv420(35, 19), 4, config);
        check_plain(make_gray_format(17, 16), 17, config);
    }
}

#[test]
fn centre_pixel_weight() {
    for config in [CLASSIC, HQ] {
        for (centre_is_max, self_weight) in [(true, 2.5), (false, 1.0), (false, 0.3), (false, 0.0)] {
            check_plain(make_gray_format(21, 18), 1, NlmeansConfig { centre_is_max, self_weight, ..config });
        }
    }
}

#[test]
fn channel_modes() {
    for config in [CLASSIC, HQ] {
        check_plain(Format::yuv420(35, 19), 2, NlmeansConfig { channels: Channels::Separate, ..config });
        let joint = NlmeansConfig { channels: Channels::Joint, patch: 3, search: 1, ..config };
        check_plain(make_yuv444_format(19, 17), 3, joint);
    }
}

#[test]
fn patch_sizes() {
    for (patch, search) in [(0, 1), (6, 1), (16, 3)] {
        check_plain(make_gray_format(16, 16), 1, NlmeansConfig { patch, search, ..CLASSIC });
        check_plain(make_gray_format(101, 27), 2, NlmeansConfig { patch, search: search.min(2), ..CLASSIC });
    }
}

#[test]
fn search_sizes() {
    check_plain(make_gray_format(27, 17), 1, NlmeansConfig { search: 0, ..CLASSIC });
    check_plain(make_gray_format(27, 17), 3, NlmeansConfig { search: 0, ..CLASSIC });
    for config in [CLASSIC, HQ] {
        for (search, count) in [(3, 1), (4, 1), (5, 2), (16, 1)] {
            check_plain(make_gray_format(19, 17), count, NlmeansConfig { search, ..config });
        }
    }
}

#[test]
fn neighbours_follow_their_tracks_and_weigh_by_confidence() {
    let queue = &mut open_test_queue();
    for (anchor, search) in [(0, 2), (1, 3), (2, 2)] {
        let fixture = FilterFixture::new(queue, &Format::yuv420(43, 27), 3, anchor).with_tracks(queue, 0, 0);
        check_against_reference(queue, &fixture, NlmeansConfig { radius: 1, search, ..CLASSIC });
        check_against_reference(queue, &fixture, NlmeansConfig { radius: 1, search, ..HQ });
    }
}

#[test]
fn the_pilot_ignores_tracks_left_by_another_picture() {
    let queue = &mut open_test_queue();
    let fixture = FilterFixture::new(queue, &Format::yuv420(43, 27), 1, 0).with_tracks(queue, 5, 2);
    check_against_reference(queue, &fixture, PILOT_CONFIG);
}

#[test]
fn a_guide_is_matched_and_the_original_averaged() {
    let queue = &mut open_test_queue();
    for count in [1, 3] {
        let fixture = FilterFixture::new(queue, &Format::yuv420(37, 21), count, count / 2);
        let fixture = fixture.with_guides(queue).with_tracks(queue, 0, 0);
        check_against_reference(queue, &fixture, CLASSIC);
        check_against_reference(queue, &fixture, HQ);
    }
}

#[test]
fn planes_at_strength_0_get_no_residual() {
    let queue = &mut open_test_queue();
    let mut fixture = FilterFixture::new(queue, &Format::yuv420(21, 17), 1, 0);
    for strength in [[0.0, 1.0], [1.0, 0.0]] {
        fixture.settings.strength = strength;
        check_against_reference(queue, &fixture, CLASSIC);
        check_against_reference(queue, &fixture, HQ);
    }
}
