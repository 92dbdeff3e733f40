//! Any bytes are read as Y4M without a panic, and a header that is written describes the format that it was made for.

use crate::y4m::{FrameBuffer, Y4mReader};
use crate::{Format, MAX_SIZE, PlaneLayout};

/// Larger frames would only slow the fuzzer, whose inputs are too short to fill them.
const MAX_FRAME_BYTES: usize = 1 << 16;

struct Planes(Vec<(Vec<u8>, PlaneLayout)>);

impl FrameBuffer for Planes {
    fn get_plane(&mut self, index: usize) -> (&mut [u8], PlaneLayout) {
        let (bytes, layout) = &mut self.0[index];
        (bytes, *layout)
    }
}

pub fn check_y4m(data: &[u8]) {
    let Ok(mut reader) = Y4mReader::open(data, "input".into()) else { return };
    let format = reader.header.format;
    assert!([format.width, format.height].iter().all(|size| (1..=MAX_SIZE).contains(size)));
    for output in [format, Format { depth: 16, ..format }] {
        let Ok(line) = reader.header.format_line(&output) else {
            assert!(output != format && format.alpha);
            continue;
        };
        assert_eq!(Y4mReader::open(line.as_bytes(), "output".into()).unwrap().header.format, output);
    }

    let layouts = format.planes();
    if layouts.iter().map(|layout| layout.stride * layout.rows).sum::<usize>() <= MAX_FRAME_BYTES {
        let mut planes =
            Planes(layouts.into_iter().map(|layout| (vec![0; layout.stride * layout.rows], layout)).collect());
        while let Ok(Some(line)) = reader.read(&mut planes) {
            assert!(line.starts_with(b"FRAME") && line.ends_with(b"\n"));
            reader.header.is_interlaced(&line);
        }
    }
    assert!(reader.frames_read <= reader.estimate_frame_count(data.len() as u64));
}
