//! `export-features WIDTH HEIGHT` filters standard input through [`avdenoise::export_features`].

use std::io::{stdin, stdout};

fn main() -> anyhow::Result<()> {
    let sizes = std::env::args().skip(1).map(|argument| argument.parse()).collect::<Result<Vec<u32>, _>>()?;
    let [width, height] = sizes[..] else { anyhow::bail!("expected the arguments WIDTH HEIGHT, found {sizes:?}") };
    avdenoise::export_features(width, height, stdin().lock(), stdout().lock())
}
