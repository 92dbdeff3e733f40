use crate::analysis::noise::{CellNoise, NoiseModel};

#[test]
fn a_summary_excludes_cells_without_noise() {
    let model = NoiseModel::from_cells(&[0.2, 4.0, 0.2, 5.0, 0.2, 7.0, 0.2].map(CellNoise::new_white));
    assert_eq!([model.reported_variance, model.peak_variance], [25.0, 49.0]);
    assert_eq!([model.variance, model.spectrum[0], model.spectrum[63]].map(f32::round), [30.0; 3]);
}

#[test]
fn a_sigma_of_zero_has_a_finite_summary() {
    let model = NoiseModel::new_white(0.0);
    assert_eq!([model.variance, model.reported_variance, model.peak_variance], [0.0; 3]);
}
